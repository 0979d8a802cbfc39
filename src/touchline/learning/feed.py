"""One group's arrays in a pool, as a policy sees them. A row is one agent in one env."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from touchline.envs.step_format import GroupArrays
from touchline.learning.normalisers import RewardScaler
from touchline.learning.pipeline import Pipeline, Tensors


class Outcome(NamedTuple):
    """What a step brought. Arrays are [row], and the receiver's to keep."""

    rewards: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray  # only where not also terminated
    last_observations: Tensors | None  # of the truncated rows, if there are any


def _as_rows(array: np.ndarray) -> np.ndarray:
    """A view [env, agent, ...] -> [row, ...]."""
    return array.reshape(-1, *array.shape[2:])


class Feed:
    """Holds what the agents act on next: `observations`, `action_masks` and `present`, replaced at each step."""

    observations: Tensors
    action_masks: Tensor | None
    present: np.ndarray

    def __init__(
        self, arrays: GroupArrays, pipeline: Pipeline, *, learning: bool, scaler: RewardScaler | None = None
    ) -> None:
        self._pipeline = pipeline
        self._learning = learning
        self._scaler = scaler
        self._raw = {key: _as_rows(array) for key, array in arrays.observations.items()}
        self._raw_last = {key: _as_rows(array) for key, array in arrays.last_observations.items()}
        self._masks = None if arrays.action_masks is None else _as_rows(arrays.action_masks)
        self._actions, self._rewards, self._terminated, self._truncated, self._alive = map(
            _as_rows, (arrays.actions, arrays.rewards, arrays.terminated, arrays.truncated, arrays.alive)
        )
        self._observe(None, None)

    def submit(self, actions: np.ndarray) -> None:
        """Set the actions [row, ...] for the pool's next step."""
        self._actions[:] = actions

    def advance(self) -> Outcome:
        """Take in the step that the pool has just made."""
        terminated = self._terminated.copy()
        truncated = self._truncated & ~terminated
        ended = terminated | truncated
        rewards = self._rewards if self._scaler is None else self._scaler(self._rewards, ended, self.present)
        earlier = self.observations
        self._observe(earlier, ended)
        last = None
        if self._learning and np.count_nonzero(truncated):
            rows = np.flatnonzero(truncated)
            stacks = {key: stack[torch.from_numpy(rows)] for key, stack in earlier.items()}
            last = self._pipeline.forward({key: array[rows] for key, array in self._raw_last.items()}, stacks)
        return Outcome(rewards.astype(np.float32), terminated, truncated, last)

    def state_dict(self) -> dict[str, Any]:
        return {"observations": self.observations, "scaler": self._scaler and self._scaler.state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """The pool must have been restored first."""
        self._read_flags()
        self.observations = dict(state["observations"])
        if self._scaler is not None:
            self._scaler.load_state_dict(state["scaler"])

    def _observe(self, stacks: Tensors | None, starts: np.ndarray | None) -> None:
        self._read_flags()
        if self._learning:
            self._pipeline.update(self._raw, self.present)
        self.observations = self._pipeline.forward(self._raw, stacks, starts)

    def _read_flags(self) -> None:
        self.present = self._alive.copy()
        self.action_masks = None if self._masks is None else torch.from_numpy(self._masks.copy())
