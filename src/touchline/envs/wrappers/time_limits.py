"""Time limits that a run puts on its envs."""

import logging
from functools import partial
from typing import Any

import gymnasium as gym
from pettingzoo import AECEnv
from pettingzoo.utils import BaseParallelWrapper, BaseWrapper

from touchline.envs.adapters.protocol import AnyEnv, BatchedFactory, MakeEnv
from touchline.envs.adapters.scoring import is_atari, wrappers_of

LONGEST_EPISODE = 100_000

logger = logging.getLogger("touchline")


def with_time_limit(make_env: MakeEnv, steps: int | None) -> MakeEnv:
    """Return a factory whose episodes are truncated after `steps` steps, if that is given."""
    if steps is None:
        return make_env
    if isinstance(make_env, BatchedFactory):
        return make_env.with_time_limit(steps)
    return partial(_make_limited, make_env, steps, is_backstop=False)


def with_backstop(make_env: MakeEnv) -> MakeEnv:
    """Return a factory in whose envs a policy that goes in circles cannot play for ever."""
    if isinstance(make_env, BatchedFactory):
        return make_env.with_backstop()
    return partial(_make_limited, make_env, LONGEST_EPISODE, is_backstop=True)


def _make_limited(make_env: MakeEnv, steps: int, is_backstop: bool) -> AnyEnv:
    env = make_env()
    if isinstance(env, AECEnv):
        return _LimitedGame(env, steps, warns=is_backstop)
    if not isinstance(env, gym.Env):
        return _LimitedTeam(env, steps, warns=is_backstop)
    if is_backstop and _has_time_limit(env):
        return env
    return _LimitedEnv(env, steps, warns=is_backstop)


def _has_time_limit(env: gym.Env) -> bool:
    if is_atari(env):  # the emulator caps a game's frames
        return True
    return any(isinstance(wrapper, gym.wrappers.TimeLimit) for wrapper in wrappers_of(env))


class _StepLimit:
    """Truncates episodes after some steps. It is mixed into each kind of wrapper."""

    env: Any

    def __init__(self, env: Any, steps: int, warns: bool) -> None:
        super().__init__(env)  # type: ignore[call-arg]
        self._limit = steps
        self._warns = warns
        self._steps = 0

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        self._steps = 0
        return self.env.reset(seed=seed, options=options)

    def step(self, action: Any) -> Any:
        observation, reward, terminated, truncated, info = self.env.step(action)
        self._steps += 1
        if self._steps >= self._limit:
            truncated = self._all_truncated()
            self._warn()
        return observation, reward, terminated, truncated, info

    def state_dict(self) -> dict[str, Any]:
        return {"steps": self._steps}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._steps = state["steps"]

    def _warn(self) -> None:
        if self._warns:
            logger.warning(
                "An episode was cut at %d steps, as the env has no time limit.", self._limit
            )

    def _all_truncated(self) -> Any:
        raise NotImplementedError


class _LimitedEnv(_StepLimit, gym.Wrapper):
    def _all_truncated(self) -> bool:
        return True


class _LimitedTeam(_StepLimit, BaseParallelWrapper):
    def _all_truncated(self) -> dict[str, bool]:
        return dict.fromkeys(self.env.possible_agents, True)


class _LimitedGame(_StepLimit, BaseWrapper):
    """Counts the moves of all players."""

    def step(self, action: Any) -> None:
        self.env.step(action)
        if action is not None:
            self._steps += 1
            if self._steps == self._limit:
                self._warn()

    @property
    def truncations(self) -> dict[Any, bool]:
        if self._steps >= self._limit:
            return dict.fromkeys(self.env.agents, True)
        return dict(self.env.truncations)
