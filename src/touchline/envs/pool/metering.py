"""Weighs a pool's envs while they are made, and stops early if all of them could not fit.

No env is made just to be weighed: a factory may count its calls, or open a port.
"""

import math
from typing import Any

import gymnasium as gym
import psutil

from touchline.base.errors import InputError
from touchline.base.memory_limit import Limit, in_units
from touchline.envs.adapters.protocol import AnyEnv, BatchedFactory, MakeEnv
from touchline.envs.format.spaces import Leaves

# Less growth than this may be the allocator's, or a cache that is filled once.
_TELLING_GROWTH = 64_000_000
_FEWEST_TO_JUDGE_BY = 2


def resident_bytes() -> int:
    return int(psutil.Process().memory_info().rss)


def metered(make_env: MakeEnv, n_envs: int, setting: str, limit: Limit) -> MakeEnv:
    """`make_env`, for a pool of `n_envs`, whose number `setting` gives."""
    return (
        make_env
        if isinstance(make_env, BatchedFactory)
        else _Meter(make_env, n_envs, setting, limit)
    )


class _Meter:
    """Each worker has a copy, which judges the whole pool by that worker's envs."""

    def __init__(self, make_env: MakeEnv, n_envs: int, setting: str, limit: Limit) -> None:
        self._make_env = make_env
        self._n_envs = n_envs
        self._setting = setting
        self._limit = limit
        self._made = 0
        self._resident: list[int] = []  # before each env but the first, which also pays for imports

    def __call__(self) -> AnyEnv:
        if self._made:
            self._judge_growth()
        env = self._make_env()
        self._made += 1
        if self._made == 1:
            try:
                self._require_room(
                    _observation_bytes(env)
                )  # the pool's arrays hold one for each env
            except InputError:
                env.close()
                raise
        return env

    def _judge_growth(self) -> None:
        self._resident.append(resident_bytes())
        # The later half alone, as the first few envs may fill caches that the rest share.
        envs = (len(self._resident) - 1) // 2
        growth = self._resident[-1] - self._resident[-1 - envs]
        if envs >= _FEWEST_TO_JUDGE_BY and growth >= _TELLING_GROWTH:
            self._require_room(growth // envs)

    def _require_room(self, each: int) -> None:
        if each * self._n_envs > self._limit.size:
            size = in_units(each) if each >= 10**6 else f"{each:,} bytes"
            advice = f"Each takes {size}. Lower {self._setting}."
            raise self._limit.refusal(
                f"A pool of {self._n_envs:,} envs", each * self._n_envs, advice
            )


def _observation_bytes(env: Any) -> int:
    """0 for a team, and for a faulty space, which the adapter reports."""
    try:
        leaves = Leaves(env.observation_space).spaces.values() if isinstance(env, gym.Env) else ()
    except (InputError, AttributeError):
        return 0
    return sum(math.prod(leaf.shape) * leaf.dtype.itemsize for leaf in leaves)
