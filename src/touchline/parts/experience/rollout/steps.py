"""The steps that an on-policy algorithm has collected since it last learned."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from touchline.base.errors import InputError, RunError
from touchline.parts.experience.batch import NEXT, Batch
from touchline.parts.experience.feed import Feed, Outcome
from touchline.parts.networks.view import Tensors, View


class Steps(Batch):
    """A whole rollout, which `on_rollout` gets. Every column is [time, row, ...], on the device.

    A row is one agent in one env, so with one agent it is an env. `observations`,
    `next_observations` and `view` are as in any `Batch`.

    Attributes:
        rewards: [time, row], after any normalising and sharing; [time, env] if a team has one
            value. Change them in place, or assign new ones.
        terminated: the same shape; the episode ended, and nothing is bootstrapped.
        truncated: the same shape; the episode was cut short.
        actions: as the algorithm holds them. PPO's and A2C's are [time, row, size], with choices
            counted from zero and Box actions unclipped. PQN's are [time, row].
        present: [time, row], false where an agent was absent, as from a team or while a vector env
            resets. PQN has no such column.
        group: the name of the group of agents, in `on_rollout`.
    """

    rewards: Tensor
    terminated: Tensor
    truncated: Tensor
    actions: Tensor
    present: Tensor
    group: str

    def flattened(self) -> Batch:
        """Return the same steps as a batch [time x row, ...], for a network or an updater.

        A team's one reward is repeated for its agents. A central critic's state and memory are
        left out, as they have no rows of their own.
        """
        rows = self.actions.shape[1]
        columns = {}
        for name, column in self.columns.items():
            if column.shape[1] == rows:
                columns[name] = column.flatten(0, 1)
            elif "/" not in name:
                columns[name] = column.repeat_interleave(rows // column.shape[1], 1).flatten(0, 1)
        return Batch(columns)

    def _require_fit(self, name: str, column: Tensor) -> None:
        fitting = {self.actions.shape[:2], self.rewards.shape}
        if column.shape[:2] not in fitting:
            raise InputError(
                f"'{name}' must begin with the rollout's axes of time and rows, "
                f"{tuple(self.actions.shape[:2])}, and is shaped {tuple(column.shape)}."
            )


class Rollout:
    """Gathers `n_steps` steps of a feed. It keeps what it is given, which must then not change."""

    def __init__(self, feed: Feed, n_steps: int) -> None:
        feed.has_rollout = True
        self._feed = feed
        self._n_steps = n_steps
        self._columns: dict[str, list[Any]] = defaultdict(list)

    @property
    def is_full(self) -> bool:
        """Whether `n_steps` outcomes have been recorded."""
        return len(self._columns.get("rewards", ())) == self._n_steps

    def add(self, view: View, actions: Tensor | np.ndarray, **others: Any) -> None:
        """Add what was seen and done in one step, each [row, ...]. None is left out."""
        self._append({**view.columns(), "actions": actions, **others})

    def add_columns(self, view: Mapping[str, Any], others: Mapping[str, Any]) -> None:
        """Do what `add` does, given a view's columns, and the actions among the others."""
        columns = self._columns
        for name, entry in (*view.items(), *others.items()):
            columns[name].append(entry)

    def record(self, outcome: Outcome, **others: Any) -> None:
        """Add what that step brought, and any other entries [row, ...] that are known only now."""
        columns = self._columns
        columns["rewards"].append(outcome.rewards)
        columns["terminated"].append(outcome.terminated)
        columns["truncated"].append(outcome.truncated)
        self._append(others)
        if outcome.next_observations is not None:
            self._append(View(outcome.next_observations).columns(NEXT))

    def take(self) -> Steps:
        """Return the steps, after any `on_rollout` has seen them. The rollout is then empty."""
        feed = self._feed
        columns = {name: each.to(feed.policy.device) for name, each in self._empty().items()}
        steps = Steps(columns)
        if feed.rollout_hooks:
            self._show_to_hooks(steps)
        if feed.keeps_next_observations:
            return steps
        return Steps({n: each for n, each in steps.columns.items() if not _is_next_observation(n)})

    def state_dict(self) -> Tensors:
        """Return each column so far, as [time, row, ...]."""
        return {name: _stacked(entries) for name, entries in self._columns.items()}

    def load_state_dict(self, state: Tensors) -> None:
        """Go on from what `state_dict` returned."""
        self._columns.clear()
        keeps_next = self._feed.keeps_next_observations or self._feed.rollout_hooks
        for name, column in state.items():
            if keeps_next or not _is_next_observation(name):
                self._columns[name] = list(column)

    def _empty(self) -> Tensors:
        """Return the columns [time, row, ...] of a full rollout, and begin the next."""
        columns = self.state_dict()
        self._columns.clear()
        return _with_whole_next_observations(columns)

    def _show_to_hooks(self, steps: Steps) -> None:
        vars(steps)["group"] = self._feed.name
        can_be_paid = torch.ones_like(steps.terminated)
        if self._feed.may_pay_late and "present" in steps:
            # A bonus for an absent agent would be taken for a late reward of its last step.
            can_be_paid = steps.present | (steps.rewards != 0)
        for hook in self._feed.rollout_hooks:
            hook(steps)
            steps.add(rewards=steps.rewards.where(can_be_paid, 0))  # without any gradient
            if made_later := {"advantages", "returns", "log_probs"} & steps.columns.keys():
                raise InputError(
                    f"on_rollout comes before '{made_later.pop()}' is computed, which would "
                    "replace yours. Give your column another name, and read that in the loss."
                )
            if not steps.rewards.isfinite().all():
                name = getattr(hook, "__qualname__", "on_rollout")
                raise RunError(f"{name} has left a reward that is not finite.")

    def _append(self, entries: Mapping[str, Any]) -> None:
        for name, entry in entries.items():
            if entry is not None:
                self._columns[name].append(entry)


def _is_next_observation(name: str) -> bool:
    return name.startswith(f"{NEXT}observations/")


def _stacked(entries: list[Any]) -> Tensor:
    if not isinstance(entries[-1], Tensor):
        # In torch's own memory: matrix products round by alignment, and NumPy's alignment varies.
        return torch.from_numpy(np.array(entries)).clone()
    device = entries[-1].device
    # Steps from around a resume may lie on another device.
    return torch.stack([entry if entry.device == device else entry.to(device) for entry in entries])


def _with_whole_next_observations(columns: Tensors) -> Tensors:
    """A run resumed with a new hook kept none before. For those steps the following view serves."""
    for name in filter(_is_next_observation, columns):
        observations = columns[name.removeprefix(NEXT)]
        missing = len(observations) - len(columns[name])
        if missing:
            columns[name] = torch.cat([observations[1 : missing + 1], columns[name]])
    return columns
