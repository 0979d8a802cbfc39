"""The one format in which every env reaches the learner: for each group, arrays shaped [env, agent, ...]."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from gymnasium import spaces

from touchline.envs.spaces import Leaves, choice_counts
from touchline.errors import RunError

SOLO = "agent"  # the name of a Gymnasium env's one group, and of its one agent
_CACHE_LINE = 64

Allocate = Callable[[tuple[int, ...], Any], np.ndarray]


@dataclass(frozen=True)
class Group:
    """Agents that share spaces and weights."""

    agents: tuple[str, ...]
    observation_space: spaces.Space
    action_space: spaces.Space
    masked: bool = False


Groups = dict[str, Group]


@dataclass(frozen=True)
class Episode:
    """A scored episode: the env's raw rewards, and on Atari a whole game with its length in frames."""

    env: int
    reward: float
    length: int
    success: bool | None = None


@dataclass
class Report:
    """What a step gives besides the arrays."""

    episodes: list[Episode] = field(default_factory=list)
    infos: list[dict[str, Any]] = field(default_factory=list)  # one for each env, if they were asked for


class GroupArrays:
    """One group's arrays, each [env, agent, ...]. The next step overwrites them.

    `observations`, `alive` and `action_masks` describe what the agents act on next. Where an episode ended, that
    is already the new episode, and `last_observations` holds the end of the old one.
    """

    def __init__(self, group: Group, n_envs: int, allocate: Allocate = np.zeros) -> None:
        self.group = group
        rows = (n_envs, len(group.agents))
        leaves = Leaves(group.observation_space).spaces
        self.observations = {key: allocate(rows + leaf.shape, leaf.dtype) for key, leaf in leaves.items()}
        self.last_observations = {key: allocate(rows + leaf.shape, leaf.dtype) for key, leaf in leaves.items()}
        self.actions = allocate(rows + (group.action_space.shape or ()), group.action_space.dtype)
        self.rewards = allocate(rows, np.float64)
        self.terminated = allocate(rows, np.bool_)
        self.truncated = allocate(rows, np.bool_)
        self.alive = allocate(rows, np.bool_)
        options = sum(choice_counts(group.action_space))
        self.action_masks = allocate((*rows, options), np.bool_) if group.masked else None

    def check(self, when: str) -> None:
        """Stop on anything that would poison learning, naming the env and agent."""
        for fault, bad in self._faults():
            env, agent = np.argwhere(bad)[0][:2]
            raise RunError(f"Env {env}, agent '{self.group.agents[agent]}', {when}: {fault}.")

    def _faults(self) -> Iterator[tuple[str, np.ndarray]]:
        if not math.isfinite(self.rewards.sum()):
            yield "the reward is not finite", ~np.isfinite(self.rewards)
        for observations in (self.observations, self.last_observations):
            for key, array in observations.items():
                if array.dtype.kind == "f" and np.count_nonzero(np.isfinite(array)) < array.size:
                    yield f"'{key}' is not finite", ~np.isfinite(array)
        if self.action_masks is not None:
            stuck = without_legal_action(self.action_masks, self.group.action_space) & self.alive
            if stuck.any():
                yield "the action mask leaves no legal action", stuck

    def state_dict(self) -> dict[str, Any]:
        return {name: array.copy() for name, array in self._lasting().items()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for name, array in self._lasting().items():
            array[:] = state[name]

    def _lasting(self) -> dict[str, np.ndarray]:
        masks = {} if self.action_masks is None else {"action_masks": self.action_masks}
        return {"alive": self.alive, **masks, **{f"observations.{k}": v for k, v in self.observations.items()}}


def without_legal_action(masks: np.ndarray, space: spaces.Space) -> np.ndarray:
    """Masks [..., options] -> [...], true where some choice of the action has no legal option."""
    starts = np.cumsum([0, *choice_counts(space)[:-1]])
    return np.asarray(~np.logical_or.reduceat(masks, starts, axis=-1).all(axis=-1))


def lay_out(groups: Groups, n_envs: int, memory: Any) -> dict[str, GroupArrays]:
    """The groups' arrays as views of `memory`. Every process that maps the same memory sees the same arrays."""
    offset = 0

    def allocate(shape: tuple[int, ...], dtype: Any) -> np.ndarray:
        nonlocal offset
        array = np.ndarray(shape, dtype, memory, offset)
        offset += _padded(array.nbytes)
        return array

    return {name: GroupArrays(group, n_envs, allocate) for name, group in groups.items()}


def bytes_needed(groups: Groups, n_envs: int) -> int:
    sizes = []

    def measure(shape: tuple[int, ...], dtype: Any) -> np.ndarray:
        sizes.append(_padded(math.prod(shape) * np.dtype(dtype).itemsize))
        return np.empty(0)

    for group in groups.values():
        GroupArrays(group, n_envs, measure)
    return sum(sizes)


def _padded(size: int) -> int:
    return math.ceil(size / _CACHE_LINE) * _CACHE_LINE
