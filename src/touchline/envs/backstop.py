"""A time limit for playing envs that have none of their own."""

import logging
from functools import partial
from typing import Any

import gymnasium as gym
from pettingzoo.utils import BaseParallelWrapper

from touchline.envs.scoring import is_atari, wrappers_of
from touchline.envs.slices import AnyEnv, Batched, MakeEnv

LONGEST_EPISODE = 100_000

logger = logging.getLogger("touchline")


def _warn_of_cut() -> None:
    logger.warning("An episode was cut at %d steps, as the env has no time limit.", LONGEST_EPISODE)


class _Backstop(gym.wrappers.TimeLimit):
    def step(self, action: Any) -> Any:
        result = super().step(action)
        if self._elapsed_steps == LONGEST_EPISODE:
            _warn_of_cut()
        return result


class _TeamBackstop(BaseParallelWrapper):
    def step(self, actions: dict[Any, Any]) -> Any:
        observations, rewards, terminations, truncations, infos = self.env.step(actions)
        if self.scorecard.length >= LONGEST_EPISODE:
            _warn_of_cut()
            truncations = dict.fromkeys(self.possible_agents, True)
        return observations, rewards, terminations, truncations, infos


def with_backstop(make_env: MakeEnv) -> MakeEnv:
    """Makes envs in which a policy that goes in circles cannot hold up an evaluation for ever."""
    return make_env if isinstance(make_env, Batched) else partial(_make_with_backstop, make_env)


def _make_with_backstop(make_env: MakeEnv) -> AnyEnv:
    env = make_env()
    if not isinstance(env, gym.Env):
        return _TeamBackstop(env)
    limited = is_atari(env) or any(isinstance(wrapper, gym.wrappers.TimeLimit) for wrapper in wrappers_of(env))
    return env if limited else _Backstop(env, LONGEST_EPISODE)
