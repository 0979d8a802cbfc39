"""Time limits that a run puts on its envs."""

import logging
from functools import partial
from typing import Any

import gymnasium as gym
from pettingzoo.utils import BaseParallelWrapper

from touchline.envs.adapters.scoring import is_atari, wrappers_of
from touchline.envs.pool.slices import AnyEnv, Batched, MakeEnv

LONGEST_EPISODE = 100_000

logger = logging.getLogger("touchline")


class _Limit:
    env: Any

    def __init__(self, env: Any, steps: int, warns: bool) -> None:
        super().__init__(env)  # type: ignore[call-arg]
        self._limit, self._warns, self._steps = steps, warns, 0

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        self._steps = 0
        return self.env.reset(seed=seed, options=options)

    def step(self, action: Any) -> Any:
        observation, reward, terminated, truncated, info = self.env.step(action)
        self._steps += 1
        if self._steps >= self._limit:
            truncated = (
                True
                if isinstance(self.env, gym.Env)
                else dict.fromkeys(self.env.possible_agents, True)
            )
            if self._warns:
                logger.warning(
                    "An episode was cut at %d steps, as the env has no time limit.", self._limit
                )
        return observation, reward, terminated, truncated, info

    def state_dict(self) -> dict[str, Any]:
        return {"steps": self._steps}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._steps = state["steps"]


class _Limited(_Limit, gym.Wrapper):
    pass


class _LimitedTeam(_Limit, BaseParallelWrapper):
    pass


def with_time_limit(make_env: MakeEnv, steps: int | None) -> MakeEnv:
    if steps is None:
        return make_env
    if isinstance(make_env, Batched):
        return make_env.with_time_limit(steps)
    return partial(_make_limited, make_env, steps, False)


def with_backstop(make_env: MakeEnv) -> MakeEnv:
    """Makes envs in which a policy that goes in circles cannot hold up an evaluation for ever."""
    return (
        make_env
        if isinstance(make_env, Batched)
        else partial(_make_limited, make_env, LONGEST_EPISODE, True)
    )


def _make_limited(make_env: MakeEnv, steps: int, is_backstop: bool) -> AnyEnv:
    env = make_env()
    if not isinstance(env, gym.Env):
        return _LimitedTeam(env, steps, is_backstop)
    has_limit = is_atari(env) or any(
        isinstance(wrapper, gym.wrappers.TimeLimit) for wrapper in wrappers_of(env)
    )
    return env if is_backstop and has_limit else _Limited(env, steps, is_backstop)
