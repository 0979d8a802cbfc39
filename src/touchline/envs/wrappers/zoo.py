"""Wrappers that the Zoo's settings files name, with the same arguments and results."""

from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from touchline.base.errors import InputError
from touchline.base.memory_limit import require_memory
from touchline.envs.families.atari.wrappers import Reset, Step, require_at_least

# Where each env's observation holds velocities.
VELOCITIES = {
    "CartPole-v1": [1, 3],
    "LunarLander-v3": [2, 3, 5],
    "LunarLanderContinuous-v3": [2, 3, 5],
    "MountainCar-v0": [1],
    "MountainCarContinuous-v0": [1],
    "Pendulum-v1": [2],
}
_GOAL_ENVS_PART = "observation"


class FrameSkip(gym.Wrapper):
    """Repeats each action, and sums the rewards."""

    is_stateless = True

    def __init__(self, env: gym.Env, skip: int = 4) -> None:
        super().__init__(env)
        require_at_least(1, skip=skip)
        self._skip = skip

    def step(self, action: Any) -> Step:
        total = 0.0
        for _ in range(self._skip):
            observation, reward, terminated, truncated, info = self.env.step(action)
            total += float(reward)
            if terminated or truncated:
                break
        return observation, total, terminated, truncated, info


class ResizeObservation(gym.wrappers.ResizeObservation):
    """Gymnasium's, but its `shape` may be a list, as YAML gives it."""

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
        masked = observation.copy()
        masked[self._velocities] = 0
        return masked


def make_without_velocities(env_id: str, **kwargs: Any) -> gym.Env:
    return MaskVelocityWrapper(gym.make(env_id, **kwargs))


class _VectorWrapper(gym.Wrapper):
    """Changes a vector: the observation, or in a goal env its entry `observation`."""

    def __init__(self, env: gym.Env) -> None:
        super().__init__(env)
        whole = env.observation_space
        vector = whole.spaces.get(_GOAL_ENVS_PART) if isinstance(whole, spaces.Dict) else whole
        if not (isinstance(vector, spaces.Box) and len(vector.shape) == 1):
            raise InputError(
                f"it needs a Box of one axis, alone or as '{_GOAL_ENVS_PART}' in a Dict, not {whole}."
            )
        self._vector = vector

    def _declare(self, lows: list[Any], highs: list[Any]) -> None:
        whole, box = (
            self.env.observation_space,
            spaces.Box(self._joined(lows), self._joined(highs), dtype=self._vector.dtype.type),
        )
        is_dict = isinstance(whole, spaces.Dict)
        self.observation_space = (
            spaces.Dict(list((whole.spaces | {_GOAL_ENVS_PART: box}).items())) if is_dict else box
        )  # type: ignore[attr-defined]

    def _joined(self, parts: list[Any]) -> np.ndarray:
        return np.concatenate([np.ravel(part) for part in parts]).astype(self._vector.dtype)

    def _changed(self, observation: Any) -> Any:
        if isinstance(observation, dict):
            return observation | {
                _GOAL_ENVS_PART: self._joined(self._parts(observation[_GOAL_ENVS_PART]))
            }
        return self._joined(self._parts(observation))

    def _parts(self, vector: np.ndarray) -> list[Any]:
        raise NotImplementedError


class HistoryWrapper(_VectorWrapper):
    """Shows the last `horizon` observations and then the last `horizon` actions, with zeros before the start."""

    def __init__(self, env: gym.Env, horizon: int = 2) -> None:
        super().__init__(env)
        require_at_least(1, horizon=horizon)
        needed = 4 * horizon * self._vector.low.nbytes  # both bounds, the history and what is shown
        require_memory(needed, f"A history of {horizon:,} steps", "Lower horizon.")
        if not isinstance(env.action_space, spaces.Box):
            raise InputError(f"it needs Box actions, not {env.action_space}.")
        boxes = [self._vector] * horizon + [env.action_space] * horizon
        self._declare([box.low for box in boxes], [box.high for box in boxes])
        self._seen, self._done = (
            np.zeros((horizon, *box.shape), box.dtype) for box in (boxes[0], boxes[-1])
        )

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Reset:
        self._seen[:] = self._done[:] = 0
        observation, info = self.env.reset(seed=seed, options=options)
        return self._changed(observation), info

    def step(self, action: Any) -> Step:
        self._done[:-1], self._done[-1] = self._done[1:], action
        observation, *rest = self.env.step(action)
        return self._changed(observation), *rest  # type: ignore[return-value]

    def state_dict(self) -> dict[str, Any]:
        return {"seen": self._seen.copy(), "done": self._done.copy()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._seen[:], self._done[:] = state["seen"], state["done"]

    def _parts(self, vector: np.ndarray) -> list[Any]:
        self._seen[:-1], self._seen[-1] = self._seen[1:], vector
        return [self._seen, self._done]


class TimeFeatureWrapper(_VectorWrapper):
    """Appends the share of the time limit that is left. `max_steps` stands in for an env without a limit."""

    def __init__(self, env: gym.Env, max_steps: int = 1000, test_mode: bool = False) -> None:
        super().__init__(env)
        require_at_least(1, max_steps=max_steps)
        self._declare([self._vector.low, 0], [self._vector.high, 1])
        self._limit = (env.spec and env.spec.max_episode_steps) or max_steps
        self._steps, self._stands_still = 0, test_mode

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Reset:
        self._steps = 0
        observation, info = self.env.reset(seed=seed, options=options)
        return self._changed(observation), info

    def step(self, action: Any) -> Step:
        self._steps += 1
        observation, *rest = self.env.step(action)
        return self._changed(observation), *rest  # type: ignore[return-value]

    def state_dict(self) -> dict[str, Any]:
        return {"steps": self._steps}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._steps = state["steps"]

    def _parts(self, vector: np.ndarray) -> list[Any]:
        return [vector, 1 if self._stands_still else 1 - self._steps / self._limit]
