"""The two ways of keeping an env in mid-episode: its own snapshot, or the actions that lead there again."""

from collections.abc import Iterator
from typing import Any

import gymnasium as gym
import numpy as np
from pettingzoo.utils import BaseParallelWrapper

MOST_LOGGED_BYTES = 2**23
_STATELESS = (
    gym.wrappers.OrderEnforcing,
    gym.wrappers.PassiveEnvChecker,
    gym.wrappers.TransformAction,
    gym.wrappers.TransformObservation,
    gym.wrappers.TransformReward,
)


class _ElapsedSteps:
    def __init__(self, limit: Any) -> None:
        self._limit = limit

    def state_dict(self) -> int:
        return self._limit._elapsed_steps

    def load_state_dict(self, steps: int) -> None:
        self._limit._elapsed_steps = steps


def stateful_layers(env: Any) -> list[Any] | None:
    """The env and those of its wrappers that have state, if all of them can give theirs."""
    layers: list[Any] = []
    while True:
        kind = type(env)  # PettingZoo's wrappers pass on what they lack
        is_whole = not isinstance(env, gym.Wrapper | BaseParallelWrapper) or getattr(
            kind, "saves_its_env", False
        )
        if hasattr(kind, "state_dict") and hasattr(kind, "load_state_dict"):
            layers.append(env)
            if is_whole:
                return layers
        elif kind is gym.wrappers.TimeLimit:
            layers.append(_ElapsedSteps(env))
        elif is_whole or not _is_stateless(kind):
            return None
        env = env.env


def _is_stateless(kind: type) -> bool:
    """A subclass may have added state, so only the class itself counts."""
    is_gymnasiums = kind.__module__.startswith("gymnasium.") and issubclass(kind, _STATELESS)
    return is_gymnasiums or bool(vars(kind).get("is_stateless"))


class ActionLog:
    """An episode's actions so far. One that never ends would fill the memory, so at a limit the log gives up."""

    def __init__(self) -> None:
        self._bytes: bytearray | None = bytearray()

    def add(self, *actions: np.ndarray) -> None:
        if self._bytes is not None:
            for action in actions:
                self._bytes += action.tobytes()
            if len(self._bytes) > MOST_LOGGED_BYTES:
                self._bytes = None

    def saved(self) -> bytes | None:
        return None if self._bytes is None else bytes(self._bytes)


def replay(saved: bytes, *targets: np.ndarray) -> Iterator[None]:
    """Writes each logged step's actions into `targets`, and yields for the step to be taken."""
    offset = 0
    while offset < len(saved):
        for target in targets:
            target[...] = np.frombuffer(saved, target.dtype, target.size, offset).reshape(
                target.shape
            )
            offset += target.nbytes
        yield
