"""What a central critic sees: the env's own state, or all agents' observations."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv

from touchline.envs.spaces import Leaves, is_byte_image

_NUMBERS = "numbers"


class OwnState:
    def __init__(self, env: ParallelEnv) -> None:
        self._env = env
        example, declared = env.state(), getattr(env, "state_space", None)
        self.space = declared if isinstance(declared, spaces.Space) else spaces.Box(-np.inf, np.inf, np.shape(example))
        self.leaves = Leaves(self.space)

    def read(self, observations: Mapping[Any, Any]) -> Any:
        state = self._env.state()
        self.leaves.check(state, "The env's state()")  # each time, as it may shrink when an agent leaves
        return state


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
        self.space: spaces.Space = spaces.Dict([*numbers, *self._images.items()]) if self._images else numbers[0][1]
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
                    numbers[place] = np.asarray(spaces.flatten(leaves.spaces[key], np.asarray(part)))
        return parts if self._images else numbers


def global_state(env: ParallelEnv, agents: Mapping[Any, Leaves], wanted: str) -> OwnState | JoinedObservations:
    """The env must have been reset."""
    if wanted == "state" and callable(env.unwrapped.state):  # many envs have their own use for that name
        try:
            return OwnState(env)
        except NotImplementedError:  # how PettingZoo says that there is none
            pass
    return JoinedObservations(agents)
