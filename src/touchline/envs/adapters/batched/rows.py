"""A batch's rows of the pool's arrays."""

from dataclasses import replace
from typing import Any

import numpy as np
from gymnasium import spaces

from touchline.envs.adapters.batched.protocol import Batch, Seen
from touchline.envs.format.grouping import group_agents
from touchline.envs.format.masks import require_maskable
from touchline.envs.format.spaces import Leaves
from touchline.envs.format.step_format import SOLO, Layout, Needs, StepArrays
from touchline.envs.format.tensors import is_tensor, on_host, placed_like


def layout_of(batch: Batch, first: Seen, needs: Needs) -> Layout:
    """Return the layout of a batch's envs. A team's state is its agents' observations, joined."""
    if not batch.is_team:
        group = replace(batch.agents[SOLO], masked=first.masks is not None)
        if group.masked:
            require_maskable(group.action_space)
        return Layout({SOLO: group})
    groups = group_agents(batch.agents, needs.share_policy, needs.sides)
    if not needs.state:
        return Layout(groups, is_team=True)
    size = sum(spaces.flatdim(single.observation_space) for single in batch.agents.values())
    state_space = spaces.Box(-np.inf, np.inf, (size,), np.float32)
    return Layout(groups, True, state_space, joined_agents=tuple(batch.agents))


def first_tensor(seen: Seen) -> Any:
    """Return one of the observations that have been left on a GPU, or None if none has."""
    parts = (part for arrays in seen.observations.values() for part in arrays.values())
    return next(filter(is_tensor, parts), None)


class Rows:
    """Reads and writes the rows of some envs. Every index here counts from the first of them."""

    def __init__(self, arrays: StepArrays, rows: range, agents: list[str]) -> None:
        self._arrays = arrays
        self._first = rows.start
        self._span = slice(rows.start, rows.stop)
        slots = arrays.slots()
        self._slots = {agent: slots[agent] for agent in agents}

    def actions(self) -> dict[str, np.ndarray]:
        """Return views of each agent's actions [env, ...]."""
        slots = self._slots.items()
        return {agent: group.actions[self._span, slot] for agent, (group, slot) in slots}

    def unpacked(self, actions: dict[str, np.ndarray]) -> dict[str, Any]:
        """Return `actions` with any of a Dict or Tuple nested as the envs take them."""
        slots = self._slots.items()
        return {agent: group.action_format.unpack(actions[agent]) for agent, (group, _) in slots}

    def lasting(self) -> dict[str, np.ndarray]:
        """Return a copy of these rows of the arrays that outlast a step."""
        arrays = self._arrays.lasting().items()
        return {name: on_host(array[self._span]).copy() for name, array in arrays}

    def write_outcome(
        self, rewards: np.ndarray, terminated: np.ndarray, truncated: np.ndarray
    ) -> None:
        """Write the rewards [env, agent] and the flags [env] of a step."""
        span = self._span
        for agent, (group, slot) in enumerate(self._slots.values()):
            group.rewards[span, slot] = rewards[:, agent]
            group.terminated[span, slot] = terminated
            group.truncated[span, slot] = truncated
        if self._arrays.layout.is_team:
            self._arrays.ended[span] = terminated | truncated

    def write_seen(self, seen: Seen, envs: np.ndarray | None = None) -> None:
        """Write what the agents act on next, in every env or in `envs`."""
        at = self._span if envs is None else self._first + envs
        for agent, (group, slot) in self._slots.items():
            group.alive[at, slot] = True
            for key, array in seen.observations[agent].items():
                target = group.observations[key]
                target[at, slot] = placed_like(array, target)
            if group.action_masks is not None:
                # An env need not give a mask with its last observation. Elsewhere the pool's check
                # reports one that leaves no legal action.
                group.action_masks[at, slot] = False if seen.masks is None else seen.masks
        for state in self._arrays.state.values():  # there is none unless a critic needs it
            parts = [array for agent in self._slots for array in seen.observations[agent].values()]
            start = 0
            for part in parts:
                flat = placed_like(part.reshape(len(part), -1), state)
                state[at, start : start + flat.shape[1]] = flat
                start += flat.shape[1]

    def keep_as_last(self, envs: np.ndarray) -> None:
        """Copy what was just written for these envs to the arrays of an episode's end."""
        at = self._first + envs
        for group in self._arrays.values():
            for key, array in group.observations.items():
                group.last_observations[key][at] = array[at]
            if group.action_masks is not None and group.last_action_masks is not None:
                masks = group.action_masks[at]
                is_unused = group.terminated[at] | ~masks.any(axis=-1)
                group.last_action_masks[at] = masks | is_unused[..., None]
        for key, state in self._arrays.state.items():
            self._arrays.last_state[key][at] = state[at]

    def write_absence(self, envs: np.ndarray) -> None:
        """Mark the agents of these envs as absent from the next step."""
        for group in self._arrays.values():
            group.alive[self._first + envs] = False
            if group.action_masks is not None:
                group.action_masks[self._first + envs] = True

    def end_absence(self) -> None:
        """Terminate the step of each absent agent, so that no value or memory carries over it."""
        for group in self._arrays.values():
            group.terminated[self._span] |= ~group.alive[self._span]

    def ending(self, env: int) -> dict[str, Any]:
        """Return a copy of an env's last observation and state, under `Pool`'s keys for them."""
        row = self._first + env
        by_agent = {}
        for agent, (group, slot) in self._slots.items():
            flat = {key: array[row, slot].copy() for key, array in group.last_observations.items()}
            by_agent[agent] = Leaves(group.group.observation_space).join(flat)
        ending = {"final_obs": by_agent if self._arrays.layout.is_team else by_agent[SOLO]}
        for state in self._arrays.last_state.values():
            ending["final_shared_observation"] = state[row].copy()
        return ending
