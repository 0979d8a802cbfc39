"""The one format in which every env reaches the learner: arrays [env, agent, ...] for each group.

A `Layout` says what the envs have, and `Needs` what is asked of them. A step fills `StepArrays`,
and returns a `Report`.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from gymnasium import spaces

from touchline.base.errors import RunError
from touchline.envs.format.actions import ActionFormat
from touchline.envs.format.bad_numbers import find_bad_number, float_arrays
from touchline.envs.format.infos import Info, InfoChannel
from touchline.envs.format.masks import without_legal_action
from touchline.envs.format.sides import Sides, role_of
from touchline.envs.format.spaces import Leaves, choice_counts
from touchline.envs.format.tensors import blank_on_device, placed_like

SOLO = "agent"  # the name of a Gymnasium env's one group, and of its one agent
_CACHE_LINE = 64

Allocate = Callable[[tuple[int, ...], Any], np.ndarray]  # from a shape and a dtype to zeros


@dataclass(frozen=True)
class Group:
    """Agents that share spaces and weights.

    Attributes:
        masked: Whether they have action masks.
        declared_sides: The side of each agent, if the setting `teams` declares any.
        takes_turns: Whether the env is turn-based. One agent is then `alive` in a step, and the
            others wait, with their episodes going on.
    """

    agents: tuple[str, ...]
    observation_space: spaces.Space
    action_space: spaces.Space
    masked: bool = False
    declared_sides: tuple[str, ...] = ()
    takes_turns: bool = False

    @property
    def sides(self) -> tuple[str, ...]:
        """The side of each agent. Unless sides are declared, that is its role."""
        return self.declared_sides or tuple(map(role_of, self.agents))


Groups = dict[str, Group]


@dataclass(frozen=True)
class Layout:
    """The agents and spaces of an env.

    Attributes:
        groups: Each group, by its name.
        is_team: Whether observations and actions are dicts by agent, however few agents there are.
        state_space: The space of a team's global state, if one was asked for.
        joined_agents: The agents whose observations make up that state, in order. It is empty
            if the state is the env's own, or there is none.
    """

    groups: Groups
    is_team: bool = False
    state_space: spaces.Space | None = None
    joined_agents: tuple[str, ...] = field(default=(), kw_only=True, compare=False)

    @property
    def takes_turns(self) -> bool:
        """Whether the env is turn-based."""
        return any(group.takes_turns for group in self.groups.values())

    @property
    def sides(self) -> dict[str, tuple[str, ...]]:
        """The agents of each side."""
        sides: dict[str, tuple[str, ...]] = {}
        for group in self.groups.values():
            for agent, side in zip(group.agents, group.sides, strict=True):
                sides[side] = (*sides.get(side, ()), agent)
        return sides


@dataclass(frozen=True)
class Needs:
    """What is asked of the envs, beyond observations and rewards.

    Attributes:
        masks: Whether to use action masks, where the env has them.
        state: A team's global state. "state" is the env's own if it has one, and "observations"
            is always all agents' observations.
        share_policy: Which agents form a group, as `group_agents` takes it.
        info_keys: The entries of an episode's last info that its `extras` must hold.
        allows_absence: Whether a single agent may be absent from a step, as a team's agents may.
        sides: Who is on which side, and which sides keep their policies to themselves.
        takes_tensors: Whether a batch's observations may stay on a GPU, as tensors.
    """

    masks: bool = True
    state: Literal["state", "observations"] | None = None
    share_policy: bool | Literal["all"] = True
    info_keys: tuple[str, ...] = ()
    allows_absence: bool = False
    sides: Sides = field(default_factory=Sides)
    takes_tensors: bool = False


@dataclass(frozen=True)
class Episode:
    """A scored episode. On Atari it is a whole game.

    Attributes:
        env: The index of the env that played it.
        reward: The sum of the env's raw rewards. A team's is the mean of its agents' returns.
        length: Its steps, or on Atari its frames.
        success: The `is_success` of its last info, if there was one.
        by_role: The mean return of each role, where there are several, as they may be opposed.
        extras: The entries of its last info that `Needs.info_keys` names, as text.
        info: Its last info, if that was asked for. A team's has an info for each agent.
        logged: The numbers that the setting `log_info` names. A run's observers fill this.
        by_side: The mean return of each side, where there are several.
        wins: Whether each of a team's sides won. It is None if nothing tells: the env gave no
            `is_success`, and there is one side, or all sides' returns are equal.
        opponents: The agents that had other players, and count in none of these.
    """

    env: int
    reward: float
    length: int
    success: bool | None = None
    by_role: dict[str, float] | None = None
    extras: dict[str, str] | None = None
    info: Info | None = None
    logged: dict[str, float] | None = None
    by_side: dict[str, float] | None = None
    wins: dict[str, bool] | None = None
    opponents: list[str] | None = None

    def was_won_by(self, side: str) -> bool:
        """Say whether the side won. It did not if it was absent, or if there is no result."""
        return bool(self.wins and self.wins.get(side))


@dataclass
class Report:
    """What a step gives besides the arrays. The lists of infos are empty unless they are asked for.

    Attributes:
        episodes: The scored episodes that the step ended.
        infos: Each env's info as `Pool` shows it, which after an ending is that of the reset.
        step_infos: Each env's info of the step itself, for `InfoChannel.latest`.
    """

    episodes: list[Episode] = field(default_factory=list)
    infos: list[Info] = field(default_factory=list)
    step_infos: list[Info | None] = field(default_factory=list)

    def extend(self, other: "Report") -> None:
        """Add the report of the envs that come next."""
        self.episodes += other.episodes
        self.infos += other.infos
        self.step_infos += other.step_infos


class GroupArrays:
    """One group's arrays, which the next step overwrites.

    Attributes:
        observations: [env, agent, ...] by key. What the agents act on next. Where an episode has
            ended, that is already the new episode.
        last_observations: [env, agent, ...] by key. The end of an episode, where one has ended.
        actions: [env, agent, ...]. The caller writes these before a step.
        action_format: How an action lies in `actions`, where a Dict or Tuple one is packed.
        rewards: [env, agent].
        terminated: [env, agent]. Set in an agent's last step, which may come before its env's.
        truncated: [env, agent]. Likewise. Where both are set, the agent has terminated.
        alive: [env, agent]. Whether the agent acts next.
        action_masks: [env, agent, option] for `observations`, or None if the group is not masked.
        last_action_masks: The same for `last_observations`. A team's is blank if it gave none.
    """

    def __init__(self, group: Group, n_envs: int, allocate: Allocate = np.zeros) -> None:
        self.group = group
        rows = (n_envs, len(group.agents))
        self.observations = _allocate_leaves(group.observation_space, rows, allocate)
        self.last_observations = _allocate_leaves(group.observation_space, rows, allocate)
        self.action_format = ActionFormat(group.action_space)
        self.actions = allocate(rows + self.action_format.shape, self.action_format.dtype)
        self.rewards = allocate(rows, np.float64)
        self.terminated = allocate(rows, np.bool_)
        self.truncated = allocate(rows, np.bool_)
        self.alive = allocate(rows, np.bool_)
        self.action_masks: np.ndarray | None = None
        self.last_action_masks: np.ndarray | None = None
        if group.masked:
            options = sum(choice_counts(group.action_space))
            self.action_masks = allocate((*rows, options), np.bool_)
            self.last_action_masks = allocate((*rows, options), np.bool_)
        self.list_floats()

    def list_floats(self) -> None:
        """Note the arrays that `check` looks through."""
        self._floats = [
            ("the reward", self.rewards),
            *float_arrays(self.observations, self.last_observations),
        ]

    def check(self, when: str) -> None:
        """Raise `RunError` on anything that would poison learning, naming the env and agent."""
        bad = find_bad_number(self._floats)
        if bad is not None:
            raise self._error(bad.fault, bad.position[0], bad.position[1], when)
        if self.action_masks is not None:
            stuck = without_legal_action(self.action_masks, self.group.action_space) & self.alive
            if stuck.any():
                env, slot = np.argwhere(stuck)[0]
                raise self._error("the action mask leaves no legal action", env, slot, when)

    def lasting(self) -> dict[str, np.ndarray]:
        """Return, by name, the arrays that are still needed once a step has been taken in."""
        arrays = {"alive": self.alive}
        if self.action_masks is not None:
            arrays["action_masks"] = self.action_masks
        for key, array in self.observations.items():
            arrays[f"observations.{key}"] = array
        return arrays

    def truncate(self, envs: list[int]) -> None:
        """Write a step in which the agents of `envs` stay where they are, unpaid and truncated."""
        self.rewards[envs] = 0
        self.terminated[envs] = False
        self.truncated[envs] = self.alive[envs]
        for key, array in self.observations.items():
            self.last_observations[key][envs] = array[envs]
        if self.action_masks is not None and self.last_action_masks is not None:
            self.last_action_masks[envs] = self.action_masks[envs]

    def _error(self, fault: str, env: int, slot: int, when: str) -> RunError:
        return RunError(f"Env {env}, agent '{self.group.agents[slot]}', {when}: {fault}.")


class StepArrays(dict[str, GroupArrays]):
    """Each group's arrays by its name, and the arrays that belong to an env as a whole.

    Attributes:
        state: [env, ...] by key. A team's global state, which is empty unless it is needed.
        last_state: [env, ...] by key. It is written whenever an agent takes its last step.
        ended: [env]. Marks the teams' envs that have just been reset.
        busy: [env]. Marks an env in the middle of a step, which tells whom to blame for a crash.
        infos: The channel for infos. It is not shared: the pool fills it from the slices' reports.
    """

    def __init__(self, layout: Layout, n_envs: int, allocate: Allocate = np.zeros) -> None:
        super().__init__()
        self.layout = layout
        self.n_envs = n_envs
        for name, group in layout.groups.items():
            self[name] = GroupArrays(group, n_envs, allocate)
        self.state = _allocate_leaves(layout.state_space, (n_envs,), allocate)
        self.last_state = _allocate_leaves(layout.state_space, (n_envs,), allocate)
        self.ended = allocate((n_envs,), np.bool_)
        self.busy = allocate((n_envs,), np.bool_)
        self.infos = InfoChannel()
        self._floats = float_arrays(self.state, self.last_state)

    def move_observations_to(self, example: Any) -> None:
        """Replace the arrays of observations and states by tensors on the example's device."""
        flat_dicts = [self.state, self.last_state]
        for group in self.values():
            flat_dicts += [group.observations, group.last_observations]
        for flat in flat_dicts:
            flat.update({key: blank_on_device(array, example) for key, array in flat.items()})
        for group in self.values():
            group.list_floats()
        self._floats = float_arrays(self.state, self.last_state)

    def slots(self) -> dict[str, tuple[GroupArrays, int]]:
        """Return each agent's arrays, and its index on their agent axis."""
        slots = {}
        for arrays in self.values():
            for slot, agent in enumerate(arrays.group.agents):
                slots[agent] = (arrays, slot)
        return slots

    def check(self, when: str) -> None:
        """Raise `RunError` on anything that would poison learning. `when` is as in "at step 8"."""
        for arrays in self.values():
            arrays.check(when)
        bad = find_bad_number(self._floats)
        if bad is not None:
            raise RunError(f"Env {bad.position[0]}, {when}: in the global state, {bad.fault}.")

    def lasting(self) -> dict[str, np.ndarray]:
        """Return, by name, the arrays that are still needed once a step has been taken in."""
        arrays = {f"state.{key}": array for key, array in self.state.items()}
        for name, group in self.items():
            for key, array in group.lasting().items():
                arrays[f"{name}/{key}"] = array
        return arrays

    def cut(self, envs: list[int], before: dict[str, np.ndarray]) -> None:
        """End the episodes of envs that are lost, at the point of the `lasting` arrays `before`.

        The step that they cannot take then reads as a truncation with no reward.
        """
        for name, array in self.lasting().items():
            array[envs] = placed_like(before[name][envs], array)
        self.ended[envs] = True
        self.busy[envs] = False
        for key, array in self.state.items():
            self.last_state[key][envs] = array[envs]
        for group in self.values():
            group.truncate(envs)


def lay_out(layout: Layout, n_envs: int, memory: Any) -> StepArrays:
    """Make the arrays as views of `memory`, so that every process that maps it shares them."""
    offset = 0

    def allocate(shape: tuple[int, ...], dtype: Any) -> np.ndarray:
        nonlocal offset
        array = np.ndarray(shape, dtype, memory, offset)
        offset += _pad(array.nbytes)
        return array

    return StepArrays(layout, n_envs, allocate)


def bytes_needed(layout: Layout, n_envs: int) -> int:
    """Return the size of the memory that `lay_out` needs, without allocating it."""
    sizes = []

    def measure(shape: tuple[int, ...], dtype: Any) -> np.ndarray:
        sizes.append(_pad(math.prod(shape) * np.dtype(dtype).itemsize))
        return np.empty(0)

    StepArrays(layout, n_envs, measure)
    return sum(sizes)


def _allocate_leaves(
    space: spaces.Space | None, rows: tuple[int, ...], allocate: Allocate
) -> dict[str, np.ndarray]:
    if space is None:
        return {}
    leaves = Leaves(space).spaces
    return {key: allocate(rows + leaf.shape, leaf.dtype) for key, leaf in leaves.items()}


def _pad(size: int) -> int:
    return math.ceil(size / _CACHE_LINE) * _CACHE_LINE
