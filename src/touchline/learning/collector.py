"""Collects an actor-critic's rollouts, and turns each into samples with advantages."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from touchline.base.fields import Count, NonNegative, Positive, Proportion
from touchline.learning.actor_critic import ActorCritic
from touchline.learning.distributions import StateDependent
from touchline.learning.feed import Feed, Outcome
from touchline.learning.late_rewards import LateRewards, unsettled_steps
from touchline.learning.normalisers import ValueScale
from touchline.learning.pipeline import Tensors
from touchline.learning.policy import Policy
from touchline.learning.returns import explained_variance, generalised_advantages, standardised
from touchline.learning.rollout import Rollout, as_samples, chunk_shape
from touchline.learning.schedules import Schedule, Weight
from touchline.learning.sde import HeldDraws, SdeSettings
from touchline.learning.state import Parts
from touchline.learning.view import View, view_in


class RolloutSettings(SdeSettings):
    learning_rate: Schedule = 3e-4  # a number or a schedule
    n_steps: Count = 2048  # steps of each env in a rollout
    gamma: Proportion = 0.99  # the discount
    gae_lambda: Proportion = 0.95  # GAE's lambda
    ent_coef: Weight = 0.0  # the weight of the entropy, which may be a schedule
    vf_coef: NonNegative = 0.5  # the weight of the value loss
    max_grad_norm: Positive = 0.5  # the limit on the gradient's norm


def _standardise_together(parts: list[Tensors]) -> None:
    """Replace the advantages of sets of columns [time, row] by their standard scores over all sets."""
    advantages, present = (
        torch.cat([part[name].flatten() for part in parts]) for name in ("advantages", "present")
    )
    scores = standardised(advantages, present).split([part["present"].numel() for part in parts])
    for part, own in zip(parts, scores, strict=True):
        part["advantages"] = own.view_as(part["present"])


class Collector(Parts):
    def __init__(
        self,
        settings: RolloutSettings,
        policy: Policy,
        feed: Feed,
        n_envs: int,
        seed: int,
        acting: Callable[..., Any],
    ) -> None:
        """`acting` may speed up the function that it is given, with the policy."""
        assert isinstance(policy.network, ActorCritic)
        self._settings, self._policy, self._feed, self._n_envs = settings, policy, feed, n_envs
        self._network = network = policy.network
        self._distribution = network.distribution
        # A shared encoder's work gives the value for free, and a recurrent critic must keep up. Otherwise a whole
        # rollout at once is much quicker.
        self._values_while_acting = network.is_recurrent or bool(list(network.encoder.parameters()))
        self._forward = acting(
            policy, network.forward if self._values_while_acting else network.act
        )
        self.rollout, self.generator = Rollout(), np.random.default_rng(seed)
        self._draws = None
        if isinstance(self._distribution, StateDependent):
            self._draws = HeldDraws(
                self._distribution.noise, n_envs * network.team.size, settings.sde_sample_freq
            )
        self._late = LateRewards(n_envs) if feed.may_pay_late else None
        super().__init__(
            rollout=self.rollout, generator=self.generator, draws=self._draws, late=self._late
        )

    def load_state_dict(self, state: dict[str, Any]) -> None:
        nothing_held = LateRewards(self._n_envs).state_dict()  # older checkpoints have no such part
        super().load_state_dict({"late": nothing_held} | state)

    @torch.inference_mode()
    def act(self) -> None:
        feed = self._feed
        view = self._policy.on_device(feed.view)
        if self._values_while_acting:
            outputs, values, memory = self._forward(view)
        else:
            (outputs, memory), values = self._forward(view), None
        if self._draws is None:
            actions = self._distribution.sample(outputs.cpu().numpy(), self.generator)
        else:
            actions = self._distribution.perturbed(outputs, self._draws(self.generator))  # type: ignore[operator]
        counted = {"present": feed.present, "valued": feed.valued}
        self.rollout.add(
            {**view.columns(), **counted, "outputs": outputs, "values": values, "actions": actions}
        )
        feed.submit(self._distribution.to_env(actions), memory)

    def record(self, outcome: Outcome) -> None:
        rewards, terminated, truncated, last_envs, last_view = outcome
        last_values = np.zeros(len(rewards), np.float32)
        if last_envs is not None and last_view is not None:
            last_values.reshape(self._n_envs, -1)[last_envs] = self._values(last_view).reshape(
                len(last_envs), -1
            )
        self.rollout.add(
            {
                "rewards": rewards,
                "terminated": terminated,
                "truncated": truncated,
                "last_values": last_values,
            }
        )

    @property
    def is_full(self) -> bool:
        return self.rollout.length("rewards") == self._settings.n_steps

    @torch.no_grad()
    def take(
        self, chunk_length: int, standardise: bool, learner_scale: ValueScale | None = None
    ) -> tuple[Tensors, dict[str, float]]:
        """The rollout as the columns [sample, row, ...] that a loss reads, and how well the critic foresaw it.

        `learner_scale` gives the units of the returns, if the network that learns is not the one that acts.
        """
        steps = self.rollout.take()
        if self._draws is not None:
            self._draws.release()
        outcomes = [
            steps.pop(name).numpy()
            for name in ("rewards", "terminated", "truncated", "last_values")
        ]
        if not self._values_while_acting:
            steps["values"] = self._values_of(steps)
        chosen = (
            steps[name].flatten(0, 1).to(self._policy.device) for name in ("outputs", "actions")
        )
        log_probs, _ = self._distribution.log_prob_and_entropy(*chosen)
        steps["log_probs"] = log_probs.view(steps["present"].shape)
        del steps["outputs"]

        values = self._in_rewards(steps["values"].cpu().numpy())
        released = None
        if self._late is not None:
            released = self._settle(self._late, steps, values, outcomes)
        advantages = self._advantages(values, *outcomes)
        returns, valued = advantages + values, steps["valued"].numpy()
        report = {"explained_variance": explained_variance(values[valued], returns[valued])}
        steps["returns"] = torch.from_numpy(returns)
        team = self._network.team
        steps["advantages"] = torch.from_numpy(advantages.repeat(team.size // team.values, 1))

        parts = [steps] if released is None else [steps, released]
        if (scale := learner_scale or self._policy.value_scale) is not None:
            scale.update(
                np.concatenate([part["returns"][part["valued"]].numpy() for part in parts])
            )
            for part in parts:
                part["returns"] = torch.from_numpy(scale.to_predictions(part["returns"].numpy()))
        for part in parts:
            part |= {name: part[name].float() for name in ("present", "valued")}
        if standardise:
            _standardise_together(parts)
        return self._as_samples(steps, released, chunk_length), report

    def _advantages(
        self,
        values: np.ndarray,
        rewards: np.ndarray,
        terminated: np.ndarray,
        truncated: np.ndarray,
        last_values: np.ndarray,
    ) -> np.ndarray:
        """All are [time, row]. `last_values` are in the critic's units, and the rest in those of rewards."""
        settings = self._settings
        upcoming = self._in_rewards(self._values(self._feed.view))
        following = np.concatenate([values[1:], upcoming[None]])
        following = np.where(truncated, self._in_rewards(last_values), following)
        return generalised_advantages(
            rewards, values, following, terminated, truncated, settings.gamma, settings.gae_lambda
        )

    def _settle(
        self, late: LateRewards, steps: Tensors, values: np.ndarray, outcomes: list[np.ndarray]
    ) -> Tensors | None:
        """Credit late rewards, and hold the steps that may get more; `steps` and `outcomes` change in place.

        Returns the steps of earlier rollouts whose rewards are now whole, as columns [1, row, ...].
        """
        rewards, terminated, truncated, last_values = outcomes
        present, departed = steps["present"].numpy(), self._feed.departed
        late.credit(rewards, present)
        released = late.release(present, departed, steps)
        unsettled = unsettled_steps(present, departed)
        bootstrap = self._settings.gamma * self._in_rewards(last_values) * truncated
        late.hold(steps, rewards + bootstrap, unsettled)
        if released is None:
            return None
        # A withheld step is taken to be worth its value, from which the steps before it bootstrap.
        rewards[unsettled] = values[unsettled]
        terminated[unsettled] = True
        steps["present"] = steps["valued"] = torch.from_numpy(present & ~unsettled)
        released["values"] = self._values_of(released)  # the critic has moved on since
        released["advantages"] = released["returns"] - torch.from_numpy(
            self._in_rewards(released["values"].numpy())
        )
        return released

    def _as_samples(self, steps: Tensors, released: Tensors | None, chunk_length: int) -> Tensors:
        """Each released step is a sample of its own, padded to the length of a chunk."""
        device = self._policy.device
        samples = as_samples(
            {name: column.to(device) for name, column in steps.items()}, self._n_envs, chunk_length
        )
        if released is None:
            return samples
        _, length = chunk_shape(self._settings.n_steps, chunk_length)
        padded = {
            name: torch.cat([column, column.new_zeros(length - 1, *column.shape[1:])]).to(device)
            for name, column in released.items()
        }
        extra = as_samples(padded, len(self._feed.departed), length)
        return {name: torch.cat([column, extra[name]]) for name, column in samples.items()}

    def _in_rewards(self, predictions: np.ndarray) -> np.ndarray:
        scale = self._policy.value_scale
        return predictions if scale is None else scale.to_returns(predictions)

    def _values_of(self, steps: Tensors) -> Tensor:
        """The values [time, row] of columns [time, row, ...], each of whose steps stands alone."""
        view = view_in({name: column.flatten(0, 1) for name, column in steps.items()})
        return torch.from_numpy(self._values(view)).view(steps["valued"].shape)

    @torch.no_grad()
    def _values(self, view: View) -> np.ndarray:
        """In the critic's own units."""
        return self._network.value(self._policy.on_device(view))[0].cpu().numpy()
