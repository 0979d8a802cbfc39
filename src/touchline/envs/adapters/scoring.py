"""Scores, counted beneath any wrapper that clips rewards or splits a game into lives."""

from collections.abc import Iterator
from typing import Any

import gymnasium as gym
import numpy as np

from touchline.envs.format.misfit import Misfit


class Scorecard:
    """The running score of one env.

    An episode is over when the env itself is reset, whoever ended it.
    """

    def __init__(self) -> None:
        self.reward = 0.0
        self.length = 0
        self._finished: tuple[float, int] | None = None

    def start_episode(self) -> None:
        """Put the running score aside for `take_finished`, and count from zero."""
        # The first one stands: a game that ends during its opening no-ops was never the agent's.
        if self._finished is None:
            self._finished = (self.reward, self.length)
        self.reward = 0.0
        self.length = 0

    def take_finished(self) -> tuple[float, int] | None:
        """Return the reward and length of the episode that ended since the last call, if any."""
        finished = self._finished
        self._finished = None
        return finished


class Scored(gym.Wrapper):
    """Keeps a scorecard of the env inside it."""

    def __init__(self, env: gym.Env) -> None:
        super().__init__(env)
        self.scorecard = Scorecard()

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        """Close the score, and reset the env."""
        self.scorecard.start_episode()
        return self.env.reset(seed=seed, options=options)

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        """Step the env and count its reward, which is passed on as a float."""
        observation, reward, terminated, truncated, info = self.env.step(action)
        self.scorecard.length += 1
        if type(reward) is not float:
            reward = _to_float(reward)
        self.scorecard.reward += reward
        return observation, reward, terminated, truncated, info

    def state_dict(self) -> dict[str, Any]:
        """Return the running score."""
        return {"reward": self.scorecard.reward, "length": self.scorecard.length}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Restore the running score."""
        self.scorecard.reward = state["reward"]
        self.scorecard.length = state["length"]


def wrappers_of(env: gym.Env) -> Iterator[gym.Wrapper]:
    """Yield an env's wrappers, from the outermost to the innermost."""
    while isinstance(env, gym.Wrapper):
        yield env
        env = env.env


def is_atari(env: gym.Env) -> bool:
    """Say whether the env is a game on the Atari emulator."""
    return hasattr(env.unwrapped, "ale")


def keep_score(env: gym.Env) -> gym.Env:
    """Return the env with a `scorecard` attribute somewhere in its wrappers.

    The score is counted beneath wrappers that only serve learning, and on Atari beneath all.
    """
    if env.has_wrapper_attr("scorecard"):
        return env
    above = [wrapper for wrapper in wrappers_of(env) if is_atari(env) or _serves_learning(wrapper)]
    if not above:
        return Scored(env)
    innermost = above[-1]
    innermost.env = Scored(innermost.env)
    return env


def _serves_learning(wrapper: gym.Wrapper) -> bool:
    """Say whether a wrapper changes rewards only to ease learning. Its class may declare that."""
    if isinstance(wrapper, gym.wrappers.NormalizeReward | gym.wrappers.ClipReward):
        return True
    return getattr(type(wrapper), "serves_learning", False)


def _to_float(reward: Any) -> float:
    try:
        return float(reward.item() if isinstance(reward, np.ndarray) else reward)
    except (TypeError, ValueError, OverflowError):
        fault = f"The reward must be one number, not {reward!r}."
        if isinstance(reward, list | tuple | np.ndarray):
            fault += (
                " If there is one for each agent, give the env Tuple spaces with an entry for "
                "each, and use an algorithm for teams, such as mappo or ippo."
            )
        raise Misfit(fault) from None
