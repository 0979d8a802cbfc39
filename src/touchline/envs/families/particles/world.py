"""The physics that the particle tasks share. Every array has a leading env axis."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np
from gymnasium import spaces

from touchline.base.errors import InputError

_SECONDS_A_STEP = 0.1
_DAMPING = 0.25
_THRUST = 5.0
_MOVES = np.array([[0.0, 0], [-1, 0], [1, 0], [0, -1], [0, 1]])  # stay, left, right, down, up


class Abilities(NamedTuple):
    """What an agent can do."""

    moves: bool
    n_words: int  # how many words it can say; 0 if it is mute

    @property
    def choices(self) -> list[int]:
        """The sizes of the parts of its action: first a move, and then a word."""
        sizes = [len(_MOVES)] if self.moves else []
        if self.n_words:
            sizes.append(self.n_words)
        return sizes


class Task(ABC):
    """Agents and landmarks on a plane. A subclass says what agents see and what they earn."""

    radius = 0.05  # of an agent
    palette: ClassVar[np.ndarray] = np.full((1, 3), 0.25)  # the landmarks' colours, [colour, RGB]

    def __init__(
        self,
        n_envs: int,
        agents: dict[str, Abilities],
        n_landmarks: int,
        max_cycles: int,
        continuous_actions: bool,
    ) -> None:
        self.max_cycles = checked_count("max_cycles", max_cycles)
        self.agents = tuple(agents)
        self.silenced = False
        self._abilities = list(agents.values())
        self._n_actions = [math.prod(each.choices) for each in self._abilities]
        self._is_continuous = checked_switch("continuous_actions", continuous_actions)

        n_words = max(each.n_words for each in self._abilities)
        n_speakers = sum(each.n_words > 0 for each in self._abilities)
        self.positions = np.zeros((n_envs, len(agents), 2))
        self.velocities = np.zeros((n_envs, len(agents), 2))
        self.landmarks = np.zeros((n_envs, n_landmarks, 2))
        self.messages = np.zeros((n_envs, len(agents), n_words))
        self.goals = np.zeros((n_envs, n_speakers), np.int64)  # the landmark that each knows of

    @abstractmethod
    def observe(self) -> Sequence[np.ndarray]:
        """Return each agent's float32 observations, [env, size]."""

    @abstractmethod
    def rewards(self) -> np.ndarray:
        """Return the rewards for where things are, [env, agent]."""

    def arrays(self) -> dict[str, np.ndarray]:
        """Return, by name, the arrays that hold the state. They are not copies."""
        return {
            "positions": self.positions,
            "velocities": self.velocities,
            "landmarks": self.landmarks,
            "messages": self.messages,
            "goals": self.goals,
        }

    def observation_spaces(self) -> list[spaces.Space]:
        """Return each agent's observation space."""
        return [spaces.Box(-np.inf, np.inf, each.shape[1:]) for each in self.observe()]

    def state_space(self) -> spaces.Space:
        """Return the space of the global state, which is all observations joined."""
        size = sum(each.shape[1] for each in self.observe())
        return spaces.Box(-np.inf, np.inf, (size,))

    def action_spaces(self) -> list[spaces.Space]:
        """Return each agent's action space."""
        if self._is_continuous:
            return [spaces.Box(0, 1, (sum(each.choices),)) for each in self._abilities]
        return [spaces.Discrete(n_actions) for n_actions in self._n_actions]

    def reset(self, env: int, generator: np.random.Generator) -> None:
        """Start an episode in one env. The draws are in mpe2's order, so seeds mean the same."""
        for speaker in range(self.goals.shape[1]):
            self.goals[env, speaker] = generator.integers(self.landmarks.shape[1])
        self.positions[env] = generator.uniform(-1, 1, self.positions.shape[1:])
        self.landmarks[env] = generator.uniform(-1, 1, self.landmarks.shape[1:])
        self.velocities[env] = 0
        self.messages[env] = 0

    def step(self, actions: Sequence[np.ndarray]) -> None:
        """Step every env on each agent's actions, [env] or [env, size].

        Positions move before velocities, so an action shows in them a step later.
        """
        decode = self._decode_continuous if self._is_continuous else self._decode_discrete
        forces = self._contact_forces()
        for agent, action in enumerate(actions):
            direction, message = decode(agent, action)
            if direction is not None:
                forces[:, agent] += _THRUST * direction
            if message is not None and not self.silenced:
                self.messages[:, agent] = message
        self.positions += self.velocities * _SECONDS_A_STEP
        self.velocities *= 1 - _DAMPING
        self.velocities += forces * _SECONDS_A_STEP

    def _decode_continuous(self, agent: int, action: np.ndarray) -> tuple[Any, Any]:
        """Split actions [env, size] into directions [env, 2] and messages [env, word], or None."""
        moves, n_words = self._abilities[agent]
        action = action.clip(0, 1)
        direction = None
        if moves:
            right_and_up = action[:, 2:5:2]
            left_and_down = action[:, 1:4:2]
            direction = (right_and_up - left_and_down).astype(float)
        message = action[:, -n_words:] if n_words else None
        return direction, message

    def _decode_discrete(self, agent: int, action: np.ndarray) -> tuple[Any, Any]:
        """Split actions [env] into directions [env, 2] and messages [env, word], or None."""
        moves, n_words = self._abilities[agent]
        if action.min() < 0 or action.max() >= self._n_actions[agent]:
            raise InputError(f"{self.agents[agent]} has no action {action.tolist()}.")
        word = action
        direction = None
        if moves:
            word, move = np.divmod(action, len(_MOVES))
            direction = _MOVES[move]
        message = word[:, None] == np.arange(n_words) if n_words else None
        return direction, message

    def _contact_forces(self) -> np.ndarray:
        """Return a new array of the forces with which agents push each other, [env, agent, 2]."""
        return np.zeros_like(self.positions)

    def _offsets_to(self, places: np.ndarray) -> np.ndarray:
        """Return the offsets [env, agent, place, 2] from each agent to places [env, place, 2]."""
        return places[:, None] - self.positions[:, :, None]

    def _landmarks_seen(self) -> np.ndarray:
        """Return the landmarks' offsets from each agent, [env, agent, 2 x landmarks]."""
        return self._offsets_to(self.landmarks).reshape(*self.positions.shape[:2], -1)

    def _goal_places(self) -> np.ndarray:
        """Return where each speaker's goal is, [env, speaker, 2]."""
        return np.take_along_axis(self.landmarks, self.goals[..., None], 1)


def checked_count(name: str, value: Any) -> int:
    """Return a user's argument if it is a whole number of 1 or more, and refuse it if not."""
    if type(value) is not int or value < 1:
        raise InputError(f"{name} must be a whole number, 1 or more, not {value!r}.")
    return value


def checked_switch(name: str, value: Any) -> bool:
    """Return a user's argument if it is true or false, and refuse it if not."""
    if value not in (True, False):
        raise InputError(f"{name} must be true or false, not {value!r}.")
    return bool(value)
