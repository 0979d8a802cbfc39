"""What a central critic sees: the env's own state, or all agents' observations."""

import logging
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv

from touchline.envs.format.spaces import Leaves, choice_counts, choice_starts, is_byte_image
from touchline.envs.format.step_format import Groups, Layout

_NUMBERS = "numbers"  # the key of the joined vector, in a state that has images too

logger = logging.getLogger("touchline")


@dataclass(frozen=True)
class OwnStateLayout(Layout):
    """The layout of a team whose global state is the env's own `state()`.

    Attributes:
        escapes_wrappers: Whether wrappers shrink what the agents see, and leave the state as it is.
    """

    escapes_wrappers: bool = False


class OwnState:
    """Reads the global state from the env's `state()`."""

    def __init__(self, env: ParallelEnv) -> None:
        self._env = env
        example = env.state()
        space = getattr(env, "state_space", None)
        if not isinstance(space, spaces.Space):
            space = spaces.Box(-np.inf, np.inf, np.shape(example))
        self.space: spaces.Space = space
        self.leaves = Leaves(space)

    def read(self, observations: Mapping[Any, Any]) -> Any:
        """Return the state. It is checked each time, as it may shrink when an agent leaves."""
        state = self._env.state()
        self.leaves.check(state, "The env's state()")
        return state

    def team_layout(self, groups: Groups) -> Layout:
        """Return the layout of a team with these groups and this state."""
        return OwnStateLayout(groups, True, self.space, self._escapes_wrappers())

    def _escapes_wrappers(self) -> bool:
        """Say whether wrappers shrink an agent's observation, and leave the state's shape alone."""
        env = self._env
        raw = env.unwrapped
        common = set(env.possible_agents).intersection(getattr(raw, "possible_agents", ()))
        try:
            is_shrunk = any(
                _size(env.observation_space(agent)) < _size(raw.observation_space(agent))
                for agent in common
            )
            return is_shrunk and np.shape(raw.state()) == self.space.shape
        except (NotImplementedError, ValueError):
            return False  # only the wrappers give a state or a usable space


class JoinedObservations:
    """Joins the agents' observations, in the order of `agents`, into one vector of floats.

    Choices are one-hot, and an absent agent's part is zeros. Images stay apart: with any, the
    state is a dict of the vector and of each image.
    """

    def __init__(self, agents: Mapping[Any, Leaves]) -> None:
        self._agents = agents
        # For each agent and key, the part of the vector, or the name of the image.
        self._places: dict[tuple[Any, str], slice | str] = {}
        self._images: dict[str, Any] = {}
        self._size = 0
        for agent, leaves in agents.items():
            for key, leaf in leaves.spaces.items():
                self._add(agent, key, leaf)
        self.space = self._make_space()
        self.leaves = Leaves(self.space)

    def read(self, observations: Mapping[Any, Any]) -> Any:
        """Return the state, given the observation of each agent that is present."""
        numbers = np.zeros(self._size, np.float32)
        images = dict.fromkeys(self._images, 0)
        for agent, observation in observations.items():
            leaves = self._agents[agent]
            for key, part in leaves.split(observation).items():
                place = self._places[agent, key]
                if isinstance(place, str):
                    images[place] = part
                else:
                    numbers[place] = _flatten(leaves.spaces[key], np.asarray(part))
        return {_NUMBERS: numbers, **images} if images else numbers

    def read_batch(
        self,
        observations: Mapping[Any, Mapping[str, np.ndarray]],
        present: Mapping[Any, np.ndarray],
    ) -> dict[str, np.ndarray]:
        """Return many envs' states by key, from each agent's arrays [env, ...] and flags [env]."""
        n_envs = len(next(iter(present.values())))
        numbers = np.zeros((n_envs, self._size), np.float32)
        images = {}
        for (agent, key), place in self._places.items():
            part = observations[agent][key]
            leaf = self._agents[agent].spaces[key]
            if isinstance(place, str):
                images[place] = part  # an absent agent's is blank already
            elif choice_counts(leaf):
                for env in np.flatnonzero(present[agent]):
                    numbers[env, place] = _flatten(leaf, np.asarray(part[env]))
            else:
                numbers[:, place] = part.reshape(n_envs, -1)
        return self.leaves.split({_NUMBERS: numbers, **images} if images else numbers)

    def team_layout(self, groups: Groups) -> Layout:
        """Return the layout of a team with these groups and this state."""
        return Layout(groups, True, self.space, joined_agents=tuple(map(str, self._agents)))

    def _add(self, agent: Any, key: str, leaf: spaces.Space) -> None:
        if is_byte_image(leaf):
            name = f"{agent}.{key}"
            self._places[agent, key] = name
            self._images[name] = leaf
        else:
            start = self._size
            self._size += spaces.flatdim(leaf)
            self._places[agent, key] = slice(start, self._size)

    def _make_space(self) -> spaces.Space:
        vector = spaces.Box(-np.inf, np.inf, (self._size,))
        if not self._images:
            return vector
        parts = list(self._images.items())
        if self._size:
            parts.insert(0, (_NUMBERS, vector))
        return spaces.Dict(parts)


GlobalState = OwnState | JoinedObservations


def choose_global_state(env: ParallelEnv, agents: Mapping[Any, Leaves], wanted: str) -> GlobalState:
    """Return the reader of the state that `Needs.state` asks for. The env must have been reset."""
    # Many envs have their own use for the name `state`, so it counts only if it is a method.
    if wanted == "state" and callable(env.unwrapped.state):
        try:
            return OwnState(env)
        except NotImplementedError:  # this is how PettingZoo says that there is none
            pass
    return JoinedObservations(agents)


def critic_sees(layout: Layout) -> str:
    """Say what a team's critic is given, in words for the opening lines of a run."""
    if layout.state_space is None:
        return "each agent's own observation"
    is_own = isinstance(layout, OwnStateLayout) and not layout.joined_agents
    source = "the env's state()" if is_own else "all agents' observations"
    shapes = [leaf.shape for leaf in Leaves(layout.state_space).spaces.values()]
    if len(shapes) == 1 and len(shapes[0]) > 1:
        return f"{source}, {'x'.join(map(str, shapes[0]))}"
    return f"{source}, {_size(layout.state_space):,} numbers"


def warn_of_unwrapped_state(layout: Layout) -> None:
    """Log a warning if wrappers shrink what the agents see, but not what the critic sees."""
    if isinstance(layout, OwnStateLayout) and layout.escapes_wrappers and not layout.joined_agents:
        logger.warning(
            "The wrappers shrink the agents' observations but not what the critic sees: %s. "
            "Set critic_input: observations for a critic that follows them, or use ippo.",
            critic_sees(layout),
        )


def _flatten(space: Any, value: np.ndarray) -> np.ndarray:
    """Do as Gymnasium's `flatten`, which fails on choices of some integer types."""
    counts = choice_counts(space)
    if not counts:
        return value.ravel()
    chosen = (value.astype(space.dtype) - space.start).ravel().astype(np.int64)
    one_hot = np.zeros(sum(counts), np.float32)
    one_hot[chosen + choice_starts(space)] = 1
    return one_hot


def _size(space: spaces.Space) -> int:
    return sum(math.prod(leaf.shape) for leaf in Leaves(space).spaces.values())
