"""The tasks' physics, observations and rewards. Every array has a leading env axis."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
from gymnasium import spaces

from touchline.base.errors import InputError
from touchline.base.memory_limit import require_memory

_SECONDS = 0.1
_DAMPING = 0.25
_THRUST = 5.0
_MOVES = np.array([[0.0, 0], [-1, 0], [1, 0], [0, -1], [0, 1]])
_CONTACT_FORCE, _CONTACT_MARGIN = 100.0, 1e-3


class Task(ABC):
    radius = 0.05  # of an agent
    palette: ClassVar[np.ndarray] = np.full((1, 3), 0.25)  # the landmarks' colours

    def __init__(
        self,
        n_envs: int,
        agents: dict[str, tuple[bool, int]],
        landmarks: int,
        max_cycles: int,
        continuous: bool,
    ) -> None:
        """`agents` says of each whether it moves, and how many words it can say."""
        self.max_cycles = _whole("max_cycles", max_cycles)
        self.agents = tuple(agents)
        self.abilities = list(agents.values())
        self._continuous = _switch("continuous_actions", continuous)
        self.positions, self.velocities = np.zeros((2, n_envs, len(agents), 2))
        self.landmarks = np.zeros((n_envs, landmarks, 2))
        self.messages = np.zeros((n_envs, len(agents), max(words for _, words in self.abilities)))
        self.goals = np.zeros(
            (n_envs, sum(words > 0 for _, words in self.abilities)), np.int64
        )  # one a speaker
        self.silenced = False

    @abstractmethod
    def observe(self) -> Sequence[np.ndarray]:
        """For each agent, [env, size]."""

    @abstractmethod
    def rewards(self) -> np.ndarray:
        """[env, agent]."""

    def arrays(self) -> dict[str, np.ndarray]:
        return {
            name: getattr(self, name)
            for name in ("positions", "velocities", "landmarks", "messages", "goals")
        }

    def observation_spaces(self) -> list[spaces.Space]:
        return [spaces.Box(-np.inf, np.inf, view.shape[1:]) for view in self.observe()]

    def state_space(self) -> spaces.Space:
        return spaces.Box(-np.inf, np.inf, (sum(view.shape[1] for view in self.observe()),))

    def action_spaces(self) -> list[spaces.Space]:
        sizes = [[len(_MOVES)] * moves + [words] * (words > 0) for moves, words in self.abilities]
        return [
            spaces.Box(0, 1, (sum(s),)) if self._continuous else spaces.Discrete(math.prod(s))
            for s in sizes
        ]

    def reset(self, env: int, generator: np.random.Generator) -> None:
        """Draws in mpe2's order, so a seed gives the same episodes as there."""
        for speaker in range(self.goals.shape[1]):
            self.goals[env, speaker] = generator.integers(self.landmarks.shape[1])
        self.positions[env] = generator.uniform(-1, 1, self.positions.shape[1:])
        self.landmarks[env] = generator.uniform(-1, 1, self.landmarks.shape[1:])
        self.velocities[env] = self.messages[env] = 0

    def step(self, actions: Sequence[np.ndarray]) -> None:
        """Takes each agent's actions, [env, ...]. Positions move first, so an action shows a step later."""
        forces = self._contact_forces()
        for agent, ((moves, words), action) in enumerate(zip(self.abilities, actions, strict=True)):
            if self._continuous:
                action = action.clip(0, 1)
                if moves:
                    forces[:, agent] += _THRUST * (action[:, 2:5:2] - action[:, 1:4:2]).astype(
                        float
                    )
                said = action[:, action.shape[1] - words :]
            else:
                if action.min() < 0 or action.max() >= len(_MOVES) ** moves * max(words, 1):
                    raise InputError(f"{self.agents[agent]} has no action {action.tolist()}.")
                if moves:
                    action, move = np.divmod(action, len(_MOVES))
                    forces[:, agent] += _THRUST * _MOVES[move]
                said = action[:, None] == np.arange(words)
            if words and not self.silenced:
                self.messages[:, agent] = said
        self.positions += self.velocities * _SECONDS
        self.velocities *= 1 - _DAMPING
        self.velocities += forces * _SECONDS

    def _contact_forces(self) -> np.ndarray:
        return np.zeros_like(self.positions)

    def _towards(self, places: np.ndarray) -> np.ndarray:
        """[env, place, 2] -> from each agent, [env, agent, place, 2]."""
        return places[:, None] - self.positions[:, :, None]

    def _landmarks_seen(self) -> np.ndarray:
        return self._towards(self.landmarks).reshape(*self.positions.shape[:2], -1)

    def _goal_places(self) -> np.ndarray:
        return np.take_along_axis(self.landmarks, self.goals[..., None], 1)


class Spread(Task):
    """N agents are to cover N landmarks without touching each other."""

    radius = 0.15

    def __init__(
        self,
        n_envs: int,
        N: int = 3,
        local_ratio: float = 0.5,
        max_cycles: int = 25,
        continuous_actions: bool = False,
    ) -> None:
        needed = 6 * 8 * _whole("N", N) ** 2 * n_envs  # each agent sees 6N float64s
        require_memory(needed, f"A team of {N:,} agents", "Lower N or n_envs.")
        agents = {f"agent_{index}": (True, 0) for index in range(N)}
        super().__init__(n_envs, agents, N, max_cycles, continuous_actions)
        self._local_ratio = _proportion(local_ratio)
        self._is_other = ~np.eye(N, dtype=bool)

    def observe(self) -> Sequence[np.ndarray]:
        others = self._towards(self.positions)[:, self._is_other].reshape(
            *self.positions.shape[:2], -1
        )
        unused_messages = np.zeros_like(others)
        parts = [self.velocities, self.positions, self._landmarks_seen(), others, unused_messages]
        return list(np.concatenate(parts, 2, dtype=np.float32).swapaxes(0, 1))

    def rewards(self) -> np.ndarray:
        uncovered = _length(self._towards(self.landmarks)).min(1).sum(1, keepdims=True)
        touching = (
            (_length(self._towards(self.positions)) < 2 * self.radius) & self._is_other
        ).sum(2)
        return -(1 - self._local_ratio) * uncovered - self._local_ratio * touching

    def _contact_forces(self) -> np.ndarray:
        offsets = self._towards(self.positions)
        distances = _length(offsets)
        overlap = np.logaddexp(0, (2 * self.radius - distances) / _CONTACT_MARGIN) * _CONTACT_MARGIN
        return -(
            offsets * (_CONTACT_FORCE * overlap / np.maximum(distances, 1e-12))[..., None]
        ).sum(2)


class Reference(Task):
    """Each of two agents knows only where the other is to go."""

    palette = 0.25 + 0.5 * np.eye(3)

    def __init__(
        self,
        n_envs: int,
        local_ratio: float = 0.5,
        max_cycles: int = 25,
        continuous_actions: bool = False,
        silenced: bool = False,
    ) -> None:
        super().__init__(
            n_envs,
            {"agent_0": (True, 10), "agent_1": (True, 10)},
            3,
            max_cycles,
            continuous_actions,
        )
        self._local_ratio, self.silenced = _proportion(local_ratio), _switch("silenced", silenced)

    def observe(self) -> Sequence[np.ndarray]:
        parts = [
            self.velocities,
            self._landmarks_seen(),
            self.palette[self.goals],
            self.messages[:, ::-1],
        ]
        return list(np.concatenate(parts, 2, dtype=np.float32).swapaxes(0, 1))

    def rewards(self) -> np.ndarray:
        own = -_length(self.positions[:, ::-1] - self._goal_places())
        return (1 - self._local_ratio) * own.mean(1, keepdims=True) + self._local_ratio * own


class SpeakerListener(Task):
    """A speaker that cannot move knows where a mute listener is to go."""

    radius = 0.075
    palette = 0.15 + 0.5 * np.eye(3)

    def __init__(
        self,
        n_envs: int,
        max_cycles: int = 25,
        continuous_actions: bool = False,
        silenced: bool = False,
    ) -> None:
        super().__init__(
            n_envs,
            {"speaker_0": (False, 3), "listener_0": (True, 0)},
            3,
            max_cycles,
            continuous_actions,
        )
        self.silenced = _switch("silenced", silenced)

    def observe(self) -> Sequence[np.ndarray]:
        heard = [self.velocities[:, 1], self._landmarks_seen()[:, 1], self.messages[:, 0]]
        return [
            self.palette[self.goals[:, 0]].astype(np.float32),
            np.concatenate(heard, 1, dtype=np.float32),
        ]

    def rewards(self) -> np.ndarray:
        return -np.square(self.positions[:, 1:] - self._goal_places()).sum(2).repeat(2, 1)


TASKS: dict[str, Any] = {
    "simple_spread": Spread,
    "simple_reference": Reference,
    "simple_speaker_listener": SpeakerListener,
}


def _length(vectors: np.ndarray) -> np.ndarray:
    return np.sqrt(np.square(vectors[..., 0]) + np.square(vectors[..., 1]))


def _whole(name: str, value: Any) -> int:
    if type(value) is not int or value < 1:
        raise InputError(f"{name} must be a whole number, 1 or more, not {value!r}.")
    return value


def _switch(name: str, value: Any) -> bool:
    if value not in (True, False):
        raise InputError(f"{name} must be true or false, not {value!r}.")
    return bool(value)


def _proportion(value: Any) -> float:
    if not isinstance(value, int | float) or not 0 <= value <= 1:
        raise InputError(f"local_ratio must be from 0 to 1, not {value!r}.")
    return value
