"""The one format in which every env reaches the learner: for each group, arrays shaped [env, agent, ...]."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from gymnasium import spaces

from touchline.base.errors import RunError
from touchline.envs.format.infos import Info, InfoChannel
from touchline.envs.format.masks import without_legal_action
from touchline.envs.format.spaces import Leaves, choice_counts

SOLO = "agent"  # the name of a Gymnasium env's one group, and of its one agent
_CACHE_LINE = 64
_LARGEST = float(np.finfo(np.float32).max)  # networks compute in float32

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
class Layout:
    groups: Groups
    is_team: bool = (
        False  # observations and actions are then dicts by agent, however few agents there are
    )
    state_space: spaces.Space | None = None
    joined_agents: tuple[str, ...] = field(default=(), kw_only=True, compare=False)


@dataclass(frozen=True)
class Needs:
    """What is asked of the envs, beyond observations and rewards."""

    masks: bool = True
    # A team's global state: the env's own if it has one, or always all agents' observations.
    state: Literal["state", "observations"] | None = None
    share_policy: bool | Literal["all"] = True
    info_keys: tuple[str, ...] = ()  # entries of an episode's last info to report with its score


@dataclass(frozen=True)
class Episode:
    """A scored episode: the env's raw rewards, and on Atari a whole game with its length in frames.

    A team's reward is the mean of its agents' returns.
    """

    env: int
    reward: float
    length: int
    success: bool | None = None
    by_role: dict[str, float] | None = None  # where agents have several roles, which may be opposed
    extras: dict[str, str] | None = (
        None  # the entries of its last info that were asked for, as text
    )
    info: Info | None = None  # its last, if the pool's `InfoChannel` was asked for that
    logged: dict[str, float] | None = None


@dataclass
class Report:
    """What a step gives besides the arrays."""

    episodes: list[Episode] = field(default_factory=list)
    infos: list[dict[str, Any]] = field(default_factory=list)  # for each env, as `Pool` shows them
    step_infos: list[Info | None] = field(default_factory=list)  # for the `InfoChannel`

    def extend(self, other: "Report") -> None:
        self.episodes += other.episodes
        self.infos += other.infos
        self.step_infos += other.step_infos


class GroupArrays:
    """One group's arrays, each [env, agent, ...]. The next step overwrites them.

    `observations`, `alive` and `action_masks` describe what the agents act on next. Where an episode ended, that
    is already the new episode, and `last_observations` holds the end of the old one. `terminated` or `truncated`
    is set in an agent's last step, which may come before its env's.
    """

    def __init__(self, group: Group, n_envs: int, allocate: Allocate = np.zeros) -> None:
        self.group = group
        rows = (n_envs, len(group.agents))
        leaves = Leaves(group.observation_space).spaces
        self.observations = {
            key: allocate(rows + leaf.shape, leaf.dtype) for key, leaf in leaves.items()
        }
        self.last_observations = {
            key: allocate(rows + leaf.shape, leaf.dtype) for key, leaf in leaves.items()
        }
        self.actions = allocate(rows + (group.action_space.shape or ()), group.action_space.dtype)
        self.rewards = allocate(rows, np.float64)
        self.terminated = allocate(rows, np.bool_)
        self.truncated = allocate(rows, np.bool_)
        self.alive = allocate(rows, np.bool_)
        options = sum(choice_counts(group.action_space))
        self.action_masks = allocate((*rows, options), np.bool_) if group.masked else None
        self.last_action_masks = (
            allocate((*rows, options), np.bool_) if group.masked else None
        )  # not for teams

    def check(self, when: str) -> None:
        """Stop on anything that would poison learning, naming the env and agent."""
        for fault, bad in self._faults():
            env, agent = np.argwhere(bad)[0][:2]
            raise RunError(f"Env {env}, agent '{self.group.agents[agent]}', {when}: {fault}.")

    def _faults(self) -> Iterator[tuple[str, np.ndarray]]:
        yield from _unusable("the reward", self.rewards)
        yield from _not_finite(self.observations, self.last_observations)
        if self.action_masks is not None:
            stuck = without_legal_action(self.action_masks, self.group.action_space) & self.alive
            if stuck.any():
                yield "the action mask leaves no legal action", stuck

    def lasting(self) -> dict[str, np.ndarray]:
        """The arrays that are still needed once a step has been taken in."""
        masks = {} if self.action_masks is None else {"action_masks": self.action_masks}
        return {
            "alive": self.alive,
            **masks,
            **{f"observations.{k}": v for k, v in self.observations.items()},
        }


class StepArrays(dict[str, GroupArrays]):
    """Each group's arrays by its name, and a team's own, which are [env, ...].

    `ended` marks the envs that have just been reset. `last_state` is written whenever an agent takes its last step.
    """

    def __init__(self, layout: Layout, n_envs: int, allocate: Allocate = np.zeros) -> None:
        super().__init__(
            {name: GroupArrays(group, n_envs, allocate) for name, group in layout.groups.items()}
        )
        leaves = {} if layout.state_space is None else Leaves(layout.state_space).spaces
        self.layout = layout
        self.n_envs = n_envs
        self.state = {
            key: allocate((n_envs, *leaf.shape), leaf.dtype) for key, leaf in leaves.items()
        }
        self.last_state = {
            key: allocate((n_envs, *leaf.shape), leaf.dtype) for key, leaf in leaves.items()
        }
        self.ended = allocate((n_envs,), np.bool_)
        self.busy = allocate(
            (n_envs,), np.bool_
        )  # in the middle of a step, which tells whom to blame for a crash
        self.infos = InfoChannel()  # not shared: the pool fills it from the slices' reports

    def slots(self) -> dict[str, tuple[GroupArrays, int]]:
        """Each agent's arrays, and its index on their agent axis."""
        return {
            agent: (arrays, slot)
            for arrays in self.values()
            for slot, agent in enumerate(arrays.group.agents)
        }

    def check(self, when: str) -> None:
        for arrays in self.values():
            arrays.check(when)
        for fault, bad in _not_finite(self.state, self.last_state):
            raise RunError(f"Env {np.argwhere(bad)[0][0]}, {when}: in the global state, {fault}.")

    def cut(self, envs: list[int], before: dict[str, np.ndarray]) -> None:
        """Go back to the `lasting` arrays `before` in envs that are lost, and end their episodes there.

        The step that they cannot take then reads as a truncation with no reward.
        """
        for name, array in self.lasting().items():
            array[envs] = before[name][envs]
        self.ended[envs], self.busy[envs] = True, False
        pairs = [(self.last_state[key], state) for key, state in self.state.items()]
        for group in self.values():
            group.rewards[envs], group.terminated[envs], group.truncated[envs] = (
                0,
                False,
                group.alive[envs],
            )
            pairs += [
                (group.last_observations[key], seen) for key, seen in group.observations.items()
            ]
            if group.last_action_masks is not None and group.action_masks is not None:
                pairs.append((group.last_action_masks, group.action_masks))
        for last, current in pairs:
            last[envs] = current[envs]

    def lasting(self) -> dict[str, np.ndarray]:
        own = {f"state.{key}": array for key, array in self.state.items()}
        return own | {
            f"{name}/{key}": array
            for name, group in self.items()
            for key, array in group.lasting().items()
        }


def _not_finite(*flat_dicts: dict[str, np.ndarray]) -> Iterator[tuple[str, np.ndarray]]:
    for flat in flat_dicts:
        for key, array in flat.items():
            if array.dtype.kind == "f":
                yield from _unusable(f"'{key}'", array)


def _unusable(name: str, array: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
    usable = np.abs(array) <= _LARGEST if array.itemsize > 4 else np.isfinite(array)
    if np.count_nonzero(usable) < array.size:
        value = array[~usable][0]
        fault = f"{value:g}, which is too large for float32" if np.isfinite(value) else "not finite"
        yield f"{name} is {fault}", ~usable


def lay_out(layout: Layout, n_envs: int, memory: Any) -> StepArrays:
    """The arrays as views of `memory`. Every process that maps the same memory sees the same arrays."""
    offset = 0

    def allocate(shape: tuple[int, ...], dtype: Any) -> np.ndarray:
        nonlocal offset
        array = np.ndarray(shape, dtype, memory, offset)
        offset += _padded(array.nbytes)
        return array

    return StepArrays(layout, n_envs, allocate)


def bytes_needed(layout: Layout, n_envs: int) -> int:
    sizes = []

    def measure(shape: tuple[int, ...], dtype: Any) -> np.ndarray:
        sizes.append(_padded(math.prod(shape) * np.dtype(dtype).itemsize))
        return np.empty(0)

    StepArrays(layout, n_envs, measure)
    return sum(sizes)


def _padded(size: int) -> int:
    return math.ceil(size / _CACHE_LINE) * _CACHE_LINE
