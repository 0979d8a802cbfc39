"""Collects an actor-critic's rollouts, and turns each into samples with advantages."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from touchline.learning.actor_critic import ActorCritic
from touchline.learning.distributions import StateDependent
from touchline.learning.feed import Feed, Outcome
from touchline.learning.fields import Count, NonNegative, Positive, Proportion
from touchline.learning.normalisers import ValueScale
from touchline.learning.pipeline import Tensors
from touchline.learning.policy import Policy
from touchline.learning.returns import explained_variance, generalised_advantages, standardised
from touchline.learning.rollout import Rollout, as_samples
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


class Collector(Parts):
    def __init__(
        self, settings: RolloutSettings, policy: Policy, feed: Feed, n_envs: int, seed: int, acting: Callable[..., Any]
    ) -> None:
        """`acting` may speed up the function that it is given, with the policy."""
        assert isinstance(policy.network, ActorCritic)
        self._settings, self._policy, self._feed, self._n_envs = settings, policy, feed, n_envs
        self._network = network = policy.network
        self._distribution = network.distribution
        # A shared encoder's work gives the value for free, and a recurrent critic must keep up. Otherwise a whole
        # rollout at once is much quicker.
        self._values_while_acting = network.is_recurrent or bool(list(network.encoder.parameters()))
        self._forward = acting(policy, network.forward if self._values_while_acting else network.act)
        self.rollout, self.generator = Rollout(), np.random.default_rng(seed)
        self._draws = None
        if isinstance(self._distribution, StateDependent):
            self._draws = HeldDraws(self._distribution.noise, n_envs * network.team.size, settings.sde_sample_freq)
        super().__init__(rollout=self.rollout, generator=self.generator, draws=self._draws)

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
        self.rollout.add({**view.columns(), **counted, "outputs": outputs, "values": values, "actions": actions})
        feed.submit(self._distribution.to_env(actions), memory)

    def record(self, outcome: Outcome) -> None:
        rewards, terminated, truncated, last_envs, last_view = outcome
        last_values = np.zeros(len(rewards), np.float32)
        if last_envs is not None and last_view is not None:
            last_values.reshape(self._n_envs, -1)[last_envs] = self._values(last_view).reshape(len(last_envs), -1)
        self.rollout.add(
            {"rewards": rewards, "terminated": terminated, "truncated": truncated, "last_values": last_values}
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
        settings, scale, steps = self._settings, self._policy.value_scale, self.rollout.take()
        if self._draws is not None:
            self._draws.release()
        rewards, terminated, truncated, last_values = (
            steps.pop(name).numpy() for name in ("rewards", "terminated", "truncated", "last_values")
        )
        if not self._values_while_acting:
            view = view_in({name: column.flatten(0, 1) for name, column in steps.items()})
            steps["values"] = torch.from_numpy(self._values(view)).view(rewards.shape)
        values, valued = steps["values"].cpu().numpy(), steps["valued"].numpy()
        following = np.where(truncated, last_values, np.concatenate([values[1:], self._values(self._feed.view)[None]]))
        if scale is not None:
            values, following = scale.to_returns(values), scale.to_returns(following)
        advantages = generalised_advantages(
            rewards, values, following, terminated, truncated, settings.gamma, settings.gae_lambda
        )
        returns = advantages + values
        report = {"explained_variance": explained_variance(values[valued], returns[valued])}
        if (scale := learner_scale or scale) is not None:
            scale.update(returns[valued])
            returns = scale.to_predictions(returns)

        team = self._network.team
        steps["advantages"] = torch.from_numpy(advantages.repeat(team.size // team.values, 1))
        steps |= {"returns": torch.from_numpy(returns), **{name: steps[name].float() for name in ("present", "valued")}}
        if standardise:
            steps["advantages"] = standardised(steps["advantages"], steps["present"])
        steps = {name: column.to(self._policy.device) for name, column in steps.items()}
        chosen = steps.pop("outputs").flatten(0, 1), steps["actions"].flatten(0, 1)
        steps["log_probs"] = self._distribution.log_prob_and_entropy(*chosen)[0].view_as(steps["present"])
        return as_samples(steps, self._n_envs, chunk_length), report

    @torch.no_grad()
    def _values(self, view: View) -> np.ndarray:
        """In the critic's own units."""
        return self._network.value(self._policy.on_device(view))[0].cpu().numpy()
