"""Scores, counted beneath any wrapper that clips rewards or splits a game into lives."""

from collections.abc import Iterator
from typing import Any

import gymnasium as gym
import numpy as np

from touchline.envs.adapters.faults import Misfit

_SERVE_LEARNING = (gym.wrappers.NormalizeReward, gym.wrappers.ClipReward)


class Scorecard:
    """The running score of one env. An episode is over when the env itself is reset, whoever ended it."""

    def __init__(self) -> None:
        self.reward = 0.0
        self.length = 0
        self._finished: tuple[float, int] | None = None

    def start_episode(self) -> None:
        # The first one stands: a game that ends during its opening no-ops was never the agent's.
        if self._finished is None:
            self._finished = (self.reward, self.length)
        self.reward, self.length = 0.0, 0

    def take_finished(self) -> tuple[float, int] | None:
        """The reward and length of the episode that has ended since the last call, if one has."""
        finished, self._finished = self._finished, None
        return finished


class Scored(gym.Wrapper):
    """Keeps a scorecard of the env inside it."""

    def __init__(self, env: gym.Env) -> None:
        super().__init__(env)
        self.scorecard = Scorecard()

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        self.scorecard.start_episode()
        return self.env.reset(seed=seed, options=options)

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        self.scorecard.length += 1
        try:
            reward = float(reward.item() if isinstance(reward, np.ndarray) else reward)
        except (TypeError, ValueError, OverflowError):
            raise Misfit(f"The reward must be one number, not {reward!r}.") from None
        self.scorecard.reward += reward
        return observation, reward, terminated, truncated, info

    def state_dict(self) -> dict[str, Any]:
        return {"reward": self.scorecard.reward, "length": self.scorecard.length}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.scorecard.reward, self.scorecard.length = state["reward"], state["length"]


def wrappers_of(env: gym.Env) -> Iterator[gym.Wrapper]:
    """From the outermost to the innermost."""
    while isinstance(env, gym.Wrapper):
        yield env
        env = env.env


def is_atari(env: gym.Env) -> bool:
    return hasattr(env.unwrapped, "ale")


def keep_score(env: gym.Env) -> gym.Env:
    """`env` with a `scorecard` attribute somewhere in its wrappers.

    The score is counted beneath wrappers that only serve learning, and on Atari beneath all of them.
    """
    if env.has_wrapper_attr("scorecard"):
        return env
    above = [
        wrapper
        for wrapper in wrappers_of(env)
        if is_atari(env)
        or isinstance(wrapper, _SERVE_LEARNING)
        or getattr(wrapper, "serves_learning", False)
    ]
    if not above:
        return Scored(env)
    above[-1].env = Scored(above[-1].env)
    return env
