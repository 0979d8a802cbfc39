"""Wrappers that the Zoo's settings files name, with the same arguments and results."""

from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from touchline.base.errors import InputError
from touchline.base.memory_limit import require_memory
from touchline.envs.wrappers.common import Reset, Step, require_at_least

# Where each env's observation holds velocities.
VELOCITIES = {
    "CartPole-v1": [1, 3],
    "LunarLander-v3": [2, 3, 5],
    "LunarLanderContinuous-v3": [2, 3, 5],
    "MountainCar-v0": [1],
    "MountainCarContinuous-v0": [1],
    "Pendulum-v1": [2],
}
# The entry of a goal env's observation that is not a goal.
_VECTOR_KEY = "observation"


class FrameSkip(gym.Wrapper):
    """Repeats each action `skip` times, and sums the rewards."""

    is_stateless = True

    def __init__(self, env: gym.Env, skip: int = 4) -> None:
        super().__init__(env)
        require_at_least(1, skip=skip)
        self._skip = skip

    def step(self, action: Any) -> Step:
        """Repeat the action, but not past the episode's end."""
        total_reward = 0.0
        for _ in range(self._skip):
            observation, reward, terminated, truncated, info = self.env.step(action)
            total_reward += float(reward)
            if terminated or truncated:
                break
        return observation, total_reward, terminated, truncated, info


class ResizeObservation(gym.wrappers.ResizeObservation):
    """Resizes images as Gymnasium's wrapper does, but `shape` may be a list, [height, width]."""

    is_stateless = True

    def __init__(self, env: gym.Env, shape: Sequence[int]) -> None:
        height, width = shape
        super().__init__(env, (height, width))


class MaskVelocityWrapper(gym.ObservationWrapper):
    """Zeroes the velocities, so that the task needs memory."""

    is_stateless = True

    def __init__(self, env: gym.Env) -> None:
        super().__init__(env)
        name = env.unwrapped.spec.id if env.unwrapped.spec else str(env.unwrapped)
        if name not in VELOCITIES:
            raise InputError(
                f"it knows the velocities of {', '.join(VELOCITIES)}, and not of {name}."
            )
        self._velocities = VELOCITIES[name]

    def observation(self, observation: np.ndarray) -> np.ndarray:
        """Return a copy of the observation, [size], with zeros for its velocities."""
        masked = observation.copy()
        masked[self._velocities] = 0
        return masked


def make_without_velocities(env_id: str, **kwargs: Any) -> gym.Env:
    """Make the env that an id such as `CartPoleNoVel-v1` stands for."""
    return MaskVelocityWrapper(gym.make(env_id, **kwargs))


class _VectorWrapper(gym.Wrapper):
    """Changes a vector: the observation, or in a goal env its entry `observation`."""

    def __init__(self, env: gym.Env) -> None:
        super().__init__(env)
        space = env.observation_space
        vector_space = space.spaces.get(_VECTOR_KEY) if isinstance(space, spaces.Dict) else space
        if not isinstance(vector_space, spaces.Box) or len(vector_space.shape) != 1:
            raise InputError(
                f"it needs a Box of one axis, alone or as '{_VECTOR_KEY}' in a Dict, not {space}."
            )
        self._vector_space = vector_space

    def _parts(self, vector: np.ndarray) -> list[Any]:
        """Return the arrays and numbers that, joined, take the vector's place."""
        raise NotImplementedError

    def _declare_bounds(self, lows: list[Any], highs: list[Any]) -> None:
        """Set the observation space from the bounds of each part."""
        box = spaces.Box(self._join(lows), self._join(highs), dtype=self._vector_space.dtype.type)
        space = self.env.observation_space
        if isinstance(space, spaces.Dict):
            entries = space.spaces | {_VECTOR_KEY: box}
            self.observation_space = spaces.Dict(list(entries.items()))  # a list keeps the order
        else:
            self.observation_space = box

    def _observe(self, observation: Any) -> Any:
        if isinstance(observation, dict):
            parts = self._parts(observation[_VECTOR_KEY])
            return observation | {_VECTOR_KEY: self._join(parts)}
        return self._join(self._parts(observation))

    def _join(self, parts: list[Any]) -> np.ndarray:
        return np.concatenate([np.ravel(part) for part in parts]).astype(self._vector_space.dtype)


class HistoryWrapper(_VectorWrapper):
    """Shows the last `horizon` observations and then the last `horizon` actions, as one vector.

    Both run from the oldest to the newest, with zeros before the episode's start.
    """

    def __init__(self, env: gym.Env, horizon: int = 2) -> None:
        super().__init__(env)
        require_at_least(1, horizon=horizon)
        vector_space = self._vector_space
        action_space = env.action_space
        # There are four copies: both bounds, the history, and what is shown.
        needed = 4 * horizon * vector_space.low.nbytes
        require_memory(needed, f"A history of {horizon:,} steps", "Lower horizon.")
        if not isinstance(action_space, spaces.Box):
            raise InputError(f"it needs Box actions, not {action_space}.")
        boxes = [vector_space] * horizon + [action_space] * horizon
        self._declare_bounds([box.low for box in boxes], [box.high for box in boxes])
        self._observations = np.zeros((horizon, *vector_space.shape), vector_space.dtype)
        self._actions = np.zeros((horizon, *action_space.shape), action_space.dtype)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Reset:
        """Start an episode with an empty history."""
        self._observations[:] = 0
        self._actions[:] = 0
        observation, info = self.env.reset(seed=seed, options=options)
        return self._observe(observation), info

    def step(self, action: Any) -> Step:
        """Step the env, and add the action and the new observation to the history."""
        _push(self._actions, action)
        observation, reward, terminated, truncated, info = self.env.step(action)
        return self._observe(observation), reward, terminated, truncated, info

    def state_dict(self) -> dict[str, Any]:
        """Return the observations seen and the actions done, each [horizon, ...]."""
        return {"seen": self._observations.copy(), "done": self._actions.copy()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Restore what `state_dict` returned."""
        self._observations[:] = state["seen"]
        self._actions[:] = state["done"]

    def _parts(self, vector: np.ndarray) -> list[Any]:
        _push(self._observations, vector)
        return [self._observations, self._actions]


def _push(history: np.ndarray, newest: Any) -> None:
    """Drop the oldest row of a history, [horizon, ...], and put the newest at its end."""
    history[:-1] = history[1:]
    history[-1] = newest


class TimeFeatureWrapper(_VectorWrapper):
    """Appends the share of the time limit that is left, or with `test_mode` always 1.

    `max_steps` stands in for the limit of an env that has none.
    """

    def __init__(self, env: gym.Env, max_steps: int = 1000, test_mode: bool = False) -> None:
        super().__init__(env)
        require_at_least(1, max_steps=max_steps)
        self._declare_bounds([self._vector_space.low, 0], [self._vector_space.high, 1])
        own_limit = env.spec.max_episode_steps if env.spec else None
        self._limit = own_limit or max_steps
        self._test_mode = test_mode
        self._steps = 0

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Reset:
        """Start an episode with all of its time left."""
        self._steps = 0
        observation, info = self.env.reset(seed=seed, options=options)
        return self._observe(observation), info

    def step(self, action: Any) -> Step:
        """Step the env, and count the step."""
        self._steps += 1
        observation, reward, terminated, truncated, info = self.env.step(action)
        return self._observe(observation), reward, terminated, truncated, info

    def state_dict(self) -> dict[str, Any]:
        """Return the number of steps that the episode has taken."""
        return {"steps": self._steps}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Restore what `state_dict` returned."""
        self._steps = state["steps"]

    def _parts(self, vector: np.ndarray) -> list[Any]:
        time_left = 1 if self._test_mode else 1 - self._steps / self._limit
        return [vector, time_left]
