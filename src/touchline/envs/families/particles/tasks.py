"""Each task's agents, observations and rewards. Every array has a leading env axis."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from touchline.base.errors import InputError
from touchline.base.memory_limit import require_memory
from touchline.envs.families.particles.world import Abilities, Task, checked_count, checked_switch

_CONTACT_FORCE = 100.0
_CONTACT_MARGIN = 1e-3
_N_COLOURS = 3  # of landmarks, in the tasks with speech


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
        n_agents = checked_count("N", N)
        observation_bytes = 6 * n_agents * 8  # each agent sees 6N float64s
        needed = n_envs * n_agents * observation_bytes
        require_memory(needed, f"A team of {n_agents:,} agents", "Lower N or n_envs.")
        agents = {f"agent_{index}": Abilities(moves=True, n_words=0) for index in range(n_agents)}
        super().__init__(n_envs, agents, n_agents, max_cycles, continuous_actions)
        self._local_ratio = _checked_local_ratio(local_ratio)
        self._is_other = ~np.eye(n_agents, dtype=bool)  # [agent, agent]

    def observe(self) -> Sequence[np.ndarray]:
        """Show each agent its velocity and position, the landmarks, and the other agents."""
        offsets = self._offsets_to(self.positions)
        others = offsets[:, self._is_other].reshape(*self.positions.shape[:2], -1)
        unused_messages = np.zeros_like(others)
        parts = [self.velocities, self.positions, self._landmarks_seen(), others, unused_messages]
        return _join_by_agent(parts)

    def rewards(self) -> np.ndarray:
        """Charge all for each landmark's distance to its nearest agent, and each for collisions."""
        to_landmarks = _length(self._offsets_to(self.landmarks))  # [env, agent, landmark]
        uncovered = to_landmarks.min(1).sum(1, keepdims=True)
        to_agents = _length(self._offsets_to(self.positions))  # [env, agent, agent]
        collisions = ((to_agents < 2 * self.radius) & self._is_other).sum(2)
        return -(1 - self._local_ratio) * uncovered - self._local_ratio * collisions

    def _contact_forces(self) -> np.ndarray:
        offsets = self._offsets_to(self.positions)  # [env, agent, agent, 2]
        distances = _length(offsets)
        overlap = np.logaddexp(0, (2 * self.radius - distances) / _CONTACT_MARGIN) * _CONTACT_MARGIN
        strength = _CONTACT_FORCE * overlap / np.maximum(distances, 1e-12)
        return -(offsets * strength[..., None]).sum(2)


class Reference(Task):
    """Each of two agents knows only where the other is to go."""

    palette = 0.25 + 0.5 * np.eye(_N_COLOURS)

    def __init__(
        self,
        n_envs: int,
        local_ratio: float = 0.5,
        max_cycles: int = 25,
        continuous_actions: bool = False,
        silenced: bool = False,
    ) -> None:
        agents = dict.fromkeys(("agent_0", "agent_1"), Abilities(moves=True, n_words=10))
        super().__init__(n_envs, agents, _N_COLOURS, max_cycles, continuous_actions)
        self._local_ratio = _checked_local_ratio(local_ratio)
        self.silenced = checked_switch("silenced", silenced)

    def observe(self) -> Sequence[np.ndarray]:
        """Show each agent its velocity, the landmarks, the other's goal and the other's message."""
        goal_colours = self.palette[self.goals]
        heard = self.messages[:, ::-1]
        return _join_by_agent([self.velocities, self._landmarks_seen(), goal_colours, heard])

    def rewards(self) -> np.ndarray:
        """Charge each agent for the other's distance from its goal, and for the mean of both."""
        own = -_length(self.positions[:, ::-1] - self._goal_places())
        return (1 - self._local_ratio) * own.mean(1, keepdims=True) + self._local_ratio * own


class SpeakerListener(Task):
    """A speaker that cannot move knows where a mute listener is to go."""

    radius = 0.075
    palette = 0.15 + 0.5 * np.eye(_N_COLOURS)

    def __init__(
        self,
        n_envs: int,
        max_cycles: int = 25,
        continuous_actions: bool = False,
        silenced: bool = False,
    ) -> None:
        agents = {
            "speaker_0": Abilities(moves=False, n_words=3),
            "listener_0": Abilities(moves=True, n_words=0),
        }
        super().__init__(n_envs, agents, _N_COLOURS, max_cycles, continuous_actions)
        self.silenced = checked_switch("silenced", silenced)

    def observe(self) -> Sequence[np.ndarray]:
        """Show the speaker the goal, and the listener its velocity, the landmarks and the word."""
        speaker = self.palette[self.goals[:, 0]].astype(np.float32)
        parts = [self.velocities[:, 1], self._landmarks_seen()[:, 1], self.messages[:, 0]]
        listener = np.concatenate(parts, 1, dtype=np.float32)
        return [speaker, listener]

    def rewards(self) -> np.ndarray:
        """Charge both agents the square of the listener's distance from its goal."""
        squared_distance = np.square(self.positions[:, 1:] - self._goal_places()).sum(2)
        return -squared_distance.repeat(2, 1)


TASKS: dict[str, Callable[..., Task]] = {
    "simple_spread": Spread,
    "simple_reference": Reference,
    "simple_speaker_listener": SpeakerListener,
}


def _join_by_agent(parts: list[np.ndarray]) -> list[np.ndarray]:
    """Join parts, each [env, agent, size], into each agent's observations, [env, total size]."""
    return list(np.concatenate(parts, 2, dtype=np.float32).swapaxes(0, 1))


def _length(vectors: np.ndarray) -> np.ndarray:
    """Return the lengths [...] of vectors [..., 2]."""
    return np.sqrt(np.square(vectors[..., 0]) + np.square(vectors[..., 1]))


def _checked_local_ratio(value: Any) -> float:
    if not isinstance(value, int | float) or not 0 <= value <= 1:
        raise InputError(f"local_ratio must be from 0 to 1, not {value!r}.")
    return value
