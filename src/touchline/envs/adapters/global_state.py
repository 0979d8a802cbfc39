"""What a central critic sees: the env's own state, or all agents' observations."""

import logging
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv

from touchline.envs.format.spaces import Leaves, choice_counts, is_byte_image
from touchline.envs.format.step_format import Layout

_NUMBERS = "numbers"

logger = logging.getLogger("touchline")


@dataclass(frozen=True)
class OwnStateLayout(Layout):
    """The layout of a team whose global state is the env's own `state()`."""

    escapes_wrappers: bool = False  # they shrink what the agents see, and leave the state as it is


class OwnState:
    def __init__(self, env: ParallelEnv) -> None:
        self._env = env
        example, declared = env.state(), getattr(env, "state_space", None)
        self.space = (
            declared
            if isinstance(declared, spaces.Space)
            else spaces.Box(-np.inf, np.inf, np.shape(example))
        )
        self.leaves = Leaves(self.space)

    def read(self, observations: Mapping[Any, Any]) -> Any:
        state = self._env.state()
        self.leaves.check(
            state, "The env's state()"
        )  # each time, as it may shrink when an agent leaves
        return state

    def escapes_wrappers(self) -> bool:
        """Whether wrappers make an agent's observation smaller, and leave the state's shape alone."""
        env, raw = self._env, self._env.unwrapped
        kept = set(env.possible_agents).intersection(getattr(raw, "possible_agents", ()))
        try:
            is_shrunk = any(
                _size(env.observation_space(agent)) < _size(raw.observation_space(agent))
                for agent in kept
            )
            return is_shrunk and np.shape(raw.state()) == self.space.shape
        except (
            NotImplementedError,
            ValueError,
        ):  # only the wrappers give a state or a usable space
            return False


class JoinedObservations:
    """One vector of floats, in the order of `possible_agents`, with zeros for the absent. Images stay apart."""

    def __init__(self, agents: Mapping[Any, Leaves]) -> None:
        self._agents = agents
        self._places: dict[tuple[Any, str], slice | str] = {}
        self._images: dict[str, Any] = {}
        self._size = 0
        for agent, leaves in agents.items():
            for key, leaf in leaves.spaces.items():
                if is_byte_image(leaf):
                    self._places[agent, key] = name = f"{agent}.{key}"
                    self._images[name] = leaf
                else:
                    self._places[agent, key] = slice(self._size, self._size + spaces.flatdim(leaf))
                    self._size += spaces.flatdim(leaf)
        numbers = [(_NUMBERS, spaces.Box(-np.inf, np.inf, (self._size,)))] if self._size else []
        self.space: spaces.Space = (
            spaces.Dict([*numbers, *self._images.items()]) if self._images else numbers[0][1]
        )
        self.leaves = Leaves(self.space)

    def read(self, observations: Mapping[Any, Any]) -> Any:
        numbers = np.zeros(self._size, np.float32)
        parts: dict[str, Any] = {_NUMBERS: numbers, **dict.fromkeys(self._images, 0)}
        for agent, observation in observations.items():
            leaves = self._agents[agent]
            for key, part in leaves.split(observation).items():
                if isinstance(place := self._places[agent, key], str):
                    parts[place] = part
                else:
                    numbers[place] = _flattened(leaves.spaces[key], np.asarray(part))
        return parts if self._images else numbers


def _flattened(space: Any, value: np.ndarray) -> np.ndarray:
    """As Gymnasium's `flatten`, which fails on choices of some integer types."""
    if not (counts := choice_counts(space)):
        return value.ravel()
    chosen = (value.astype(space.dtype) - space.start).ravel().astype(np.int64)
    one_hot = np.zeros(sum(counts), np.float32)
    one_hot[np.cumsum([0, *counts[:-1]]) + chosen] = 1
    return one_hot


def global_state(
    env: ParallelEnv, agents: Mapping[Any, Leaves], wanted: str
) -> OwnState | JoinedObservations:
    """The env must have been reset."""
    if wanted == "state" and callable(
        env.unwrapped.state
    ):  # many envs have their own use for that name
        try:
            return OwnState(env)
        except NotImplementedError:  # how PettingZoo says that there is none
            pass
    return JoinedObservations(agents)


def critic_sees(layout: Layout) -> str:
    """What a team's critic is given, in words for the opening lines of a run."""
    if layout.state_space is None:
        return "each agent's own observation"
    source = (
        "the env's state()" if isinstance(layout, OwnStateLayout) else "all agents' observations"
    )
    leaves = Leaves(layout.state_space).spaces.values()
    if len(leaves) == 1 and len(shape := next(iter(leaves)).shape) > 1:
        return f"{source}, {'x'.join(map(str, shape))}"
    return f"{source}, {_size(layout.state_space):,} numbers"


def warn_of_unwrapped_state(layout: Layout) -> None:
    if isinstance(layout, OwnStateLayout) and layout.escapes_wrappers:
        logger.warning(
            "The wrappers shrink the agents' observations but not what the critic sees: %s. "
            "Set critic_input: observations for a critic that follows them, or use ippo.",
            critic_sees(layout),
        )


def _size(space: spaces.Space) -> int:
    return sum(math.prod(leaf.shape) for leaf in Leaves(space).spaces.values())
