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
    """Return how much of this process is in physical memory."""
    return int(psutil.Process().memory_info().rss)


def metered(make_env: MakeEnv, n_envs: int, setting: str, limit: Limit) -> MakeEnv:
    """Return a factory like `make_env` that refuses to go on if `n_envs` would exceed `limit`.

    `setting` is the name of the setting that gives `n_envs`, which the refusal says to lower.
    """
    if isinstance(make_env, BatchedFactory):
        return make_env
    return _Meter(make_env, n_envs, setting, limit)


class _Meter:
    """A factory that weighs its envs. Each worker's copy judges the pool by that worker's envs."""

    def __init__(self, make_env: MakeEnv, n_envs: int, setting: str, limit: Limit) -> None:
        self._make_env = make_env
        self._n_envs = n_envs
        self._setting = setting
        self._limit = limit
        self._is_first = True
        self._resident: list[int] = []  # before each env but the first, which also pays for imports

    def __call__(self) -> AnyEnv:
        if not self._is_first:
            self._judge_growth()
            return self._make_env()
        env = self._make_env()
        self._is_first = False
        try:
            # The pool's arrays hold an observation for each env.
            self._require_room(_observation_bytes(env))
        except InputError:
            env.close()
            raise
        return env

    def _judge_growth(self) -> None:
        self._resident.append(resident_bytes())
        # Only the later half counts, as the first few envs may fill caches that the rest share.
        n_counted = (len(self._resident) - 1) // 2
        growth = self._resident[-1] - self._resident[-1 - n_counted]
        if n_counted >= _FEWEST_TO_JUDGE_BY and growth >= _TELLING_GROWTH:
            self._require_room(growth // n_counted)

    def _require_room(self, env_bytes: int) -> None:
        total = env_bytes * self._n_envs
        if total <= self._limit.size:
            return
        size = in_units(env_bytes) if env_bytes >= 10**6 else f"{env_bytes:,} bytes"
        advice = f"Each takes {size}. Lower {self._setting}."
        raise self._limit.refusal(f"A pool of {self._n_envs:,} envs", total, advice)


def _observation_bytes(env: Any) -> int:
    """Return the size of one observation. It is 0 for a team, and for a space that is faulty."""
    if not isinstance(env, gym.Env):
        return 0
    try:
        leaves = Leaves(env.observation_space).spaces.values()
    except (InputError, AttributeError):
        return 0  # the adapter reports that
    return sum(math.prod(leaf.shape) * leaf.dtype.itemsize for leaf in leaves)
