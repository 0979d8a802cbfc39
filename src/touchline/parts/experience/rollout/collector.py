"""Acts with an actor-critic, and turns each of its rollouts into samples with advantages."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from touchline.parts.experience.exploration import HeldDraws
from touchline.parts.experience.feed import Feed, Outcome
from touchline.parts.experience.normalisers import ValueScale
from touchline.parts.experience.rollout.late_rewards import LateRewards
from touchline.parts.experience.rollout.returns import (
    explained_variance,
    generalised_advantages,
    standardised,
)
from touchline.parts.experience.rollout.samples import Samples, as_samples
from touchline.parts.experience.rollout.steps import Rollout
from touchline.parts.networks.view import MEMORY, Tensors, View, view_in
from touchline.parts.ranks import as_a_shard, current_ranks
from touchline.parts.settings.learning import CollectorSettings
from touchline.parts.state import Composite


class Collector(Composite):
    """Does the acting and recording of PPO and A2C, for a feed whose network is an `ActorCritic`.

    `acting` is the algorithm's method of that name, which may speed up a forward pass. A network
    without `act`, whose outputs depend on the actions that it draws, always acts by its `decide`.
    """

    def __init__(
        self,
        settings: CollectorSettings,
        feed: Feed,
        generator: np.random.Generator,
        acting: Callable[[Any], Any],
    ) -> None:
        network: Any = feed.policy.network
        self._settings = settings
        self._feed = feed
        self._generator = generator
        self._policy = feed.policy
        self._network = network
        self._distribution = network.distribution
        self.rollout = self._make_rollout()

        # A shared encoder's work gives the value for free, and a recurrent critic must keep up.
        # Otherwise it is much quicker to value a whole rollout at once.
        self._values_while_acting = network.is_recurrent or bool(list(network.encoder.parameters()))
        self._must_decide = not hasattr(network, "act")
        if not self._must_decide:
            self._forward = acting(network.forward if self._values_while_acting else network.act)
        self._decide = acting(network.decide)
        self._decide_natively = self._decide.followed_by(self._with_actions_for_env)
        self._can_decide = self._distribution.has_traced_sample

        noise = self._distribution.state_noise
        rows = len(feed.present)
        self._draws = None if noise is None else HeldDraws(noise, rows, settings.sde_sample_freq)
        self._late = LateRewards(feed.n_envs) if feed.may_pay_late else None
        super().__init__(
            rollout=self.rollout, generator=generator, draws=self._draws, late=self._late
        )

    def act(self) -> None:
        """Draw an action for each row of the feed's view, and submit them."""
        feed = self._feed
        is_native = feed.is_native and self._can_decide
        if not (is_native or self._must_decide):
            self._act_eagerly()
            return
        if self._draws is None:
            draws = self._distribution.draw(len(feed.present), self._generator)
        else:
            draws = self._draws(self._generator).numpy()
        if is_native:
            decided = self._decide_natively.on(feed, draws)
            for_env = decided.pop("for_env")
        else:
            decided = self._decide.on(feed, draws)
            for_env = self._distribution.to_env(decided["actions"])
        memory = {}
        if self._network.is_recurrent:
            names = [name for name in decided if name.startswith(MEMORY)]
            memory = {n.removeprefix(MEMORY): torch.from_numpy(decided.pop(n)) for n in names}
        decided["present"] = feed.present
        decided["valued"] = feed.valued
        self.rollout.add_columns(feed.columns, decided)
        feed.submit(for_env, memory)

    def _with_actions_for_env(self, decided: Tensors) -> Tensors:
        return decided | {"for_env": self._distribution.traced_to_env(decided["actions"])}

    @torch.inference_mode()
    def _act_eagerly(self) -> None:
        """Sample in NumPy, as on so few numbers torch's calls would take several times as long."""
        feed = self._feed
        view = self._policy.on_device(feed.view)
        values = None
        if self._values_while_acting:
            outputs, values, memory = self._forward(view)
        else:
            outputs, memory = self._forward(view)
        if self._draws is None:
            actions = self._distribution.sample(outputs.cpu().numpy(), self._generator)
        else:
            actions = self._distribution.perturbed(outputs, self._draws(self._generator))
        self.rollout.add(
            view, actions, present=feed.present, valued=feed.valued, outputs=outputs, values=values
        )
        feed.submit(self._distribution.to_env(actions), memory)

    def record(self, outcome: Outcome) -> None:
        """Add a step's outcome, with the value of each observation that a truncation ended on."""
        last_values = np.zeros(len(outcome.rewards), np.float32)
        if outcome.last_envs is not None and outcome.last_view is not None:
            by_env = last_values.reshape(self._feed.n_envs, -1)
            by_env[outcome.last_envs] = self._values(outcome.last_view).reshape(-1, by_env.shape[1])
        self.rollout.record(outcome, last_values=last_values)

    @property
    def is_full(self) -> bool:
        """Whether the rollout has its `n_steps`."""
        return self.rollout.is_full

    def take(
        self, chunk_length: int, standardise: bool, value_scale: ValueScale | None
    ) -> tuple[Samples, dict[str, float]]:
        """Return the rollout as samples, and how well the critic foresaw it.

        If the run's ranks exchange rollouts, the samples are those of all.

        Args:
            chunk_length: the most steps in a sample; 1 unless the network is recurrent.
            standardise: whether to standardise the advantages over the whole rollout.
            value_scale: the units of the critic that will learn, which these returns update.
        """
        ranks = current_ranks()
        steps = self.rollout.take().columns
        if self._draws is not None:
            self._draws.release()
        with torch.no_grad():
            self._add_log_probs_and_values(steps)
            for name in ("rewards", "terminated", "truncated", "present", "valued"):
                steps[name] = steps[name].cpu()
            values = self._as_returns(steps["values"].numpy(force=True))
            last_values = self._as_returns(steps.pop("last_values").numpy(force=True))
            parts = [steps, *self._settle_late_rewards(steps, values, last_values)]
            metrics = self._add_advantages(steps, values, last_values)

        if value_scale is not None:
            returns = [part["returns"][part["valued"]].numpy() for part in parts]
            value_scale.update_on_all_ranks(np.concatenate(returns))
        for part in parts:
            if value_scale is not None:
                targets = value_scale.to_predictions(part["returns"].numpy())
                part["returns"] = torch.from_numpy(targets)
            part["present"] = part["present"].float()
            part["valued"] = part["valued"].float()
        if standardise:
            with as_a_shard(ranks.count, lambda sums: torch.from_numpy(ranks.total(sums.numpy()))):
                _standardise_together(parts)
        samples = self._as_samples(parts, chunk_length)
        return Samples(ranks.joined(samples.columns)) if ranks.joins_rollouts else samples, metrics

    def trimmed(self, order: Iterable[Tensor], samples: Samples) -> Iterable[Tensor]:
        """Return each minibatch's indices in `order`, less any that only cost time."""
        return order

    def load_state_dict(self, state: dict[str, Any]) -> None:
        nothing_held = LateRewards(self._feed.n_envs).state_dict()  # the first release held none
        super().load_state_dict({"late": nothing_held} | state)

    def _make_rollout(self) -> Rollout:
        return Rollout(self._feed, self._settings.n_steps)

    def _add_log_probs_and_values(self, steps: Tensors) -> None:
        if not self._values_while_acting:
            steps["values"] = self._values_of(steps)
        outputs = steps.pop("outputs").flatten(0, 1)
        actions = steps["actions"].flatten(0, 1)
        log_probs, _ = self._distribution.log_prob_and_entropy(outputs, actions)
        steps["log_probs"] = log_probs.view(steps["present"].shape)

    def _add_advantages(
        self, steps: Tensors, values: np.ndarray, last_values: np.ndarray
    ) -> dict[str, float]:
        """Add `advantages` and `returns`. Both arrays are [time, value], in units of returns."""
        upcoming = self._as_returns(self._values(self._feed.view))
        advantages = self._advantages(steps, values, last_values, upcoming)
        returns = advantages + values
        team = self._network.team
        steps["advantages"] = torch.from_numpy(advantages.repeat(team.size // team.values, 1))
        steps["returns"] = torch.from_numpy(returns)
        valued = steps["valued"].numpy()
        return {"explained_variance": explained_variance(values[valued], returns[valued])}

    def _advantages(
        self, steps: Tensors, values: np.ndarray, last_values: np.ndarray, upcoming: np.ndarray
    ) -> np.ndarray:
        """Return GAE [time, value]. `upcoming` [value] is for the view after the rollout."""
        truncated = steps["truncated"].numpy()
        next_values = np.where(truncated, last_values, np.concatenate([values[1:], upcoming[None]]))
        return generalised_advantages(
            steps["rewards"].numpy(),
            values,
            next_values,
            steps["terminated"].numpy(),
            truncated,
            self._settings.gamma,
            self._settings.gae_lambda,
        )

    def _settle_late_rewards(
        self, steps: Tensors, values: np.ndarray, last_values: np.ndarray
    ) -> list[Tensors]:
        """Return any steps of earlier rollouts whose rewards are now whole, as [1, row, ...]."""
        if self._late is None:
            return []
        bootstrap = self._settings.gamma * last_values * steps["truncated"].numpy()
        released = self._late.settle(steps, values, bootstrap, self._feed.departed)
        if released is None:
            return []
        released["values"] = self._values_of(released)  # the critic has moved on since
        expected = self._as_returns(released["values"].numpy())
        released["advantages"] = released["returns"] - torch.from_numpy(expected)
        return [released]

    def _as_samples(self, parts: list[Tensors], chunk_length: int) -> Samples:
        device = self._policy.device
        steps, *released = ({name: each.to(device) for name, each in p.items()} for p in parts)
        del steps["terminated"], steps["truncated"]
        samples = as_samples(steps, self._feed.n_envs, chunk_length)
        if self._late is not None and released:
            samples = self._late.join(samples, released[0], self._settings.n_steps, chunk_length)
        return Samples(samples)

    def _as_returns(self, predictions: np.ndarray) -> np.ndarray:
        """Read the acting critic's predictions in the units that it learned them in."""
        scale = self._policy.value_scale
        return predictions if scale is None else scale.to_returns(predictions)

    def _values_of(self, steps: Tensors) -> Tensor:
        """Return the values [time, value] of columns [time, row, ...], whose steps stand alone."""
        view = view_in({name: column.flatten(0, 1) for name, column in steps.items()})
        return torch.from_numpy(self._values(view)).view(steps["valued"].shape)

    @torch.no_grad()
    def _values(self, view: View) -> np.ndarray:
        return self._network.value(self._policy.on_device(view))[0].cpu().numpy()


def _standardise_together(parts: list[Tensors]) -> None:
    advantages = torch.cat([part["advantages"].flatten() for part in parts])
    present = torch.cat([part["present"].flatten() for part in parts])
    scores = standardised(advantages, present).split([part["present"].numel() for part in parts])
    for part, own in zip(parts, scores, strict=True):
        part["advantages"] = own.view_as(part["present"])
