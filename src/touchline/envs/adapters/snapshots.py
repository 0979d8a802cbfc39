"""The two ways to keep an env in mid-episode: its own snapshot, or the actions that led there."""

from collections.abc import Iterator, Mapping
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


def stateful_layers(env: Any) -> list[Any] | None:
    """List the layers of an env that have state, from the outermost wrapper inwards.

    Each has `state_dict` and `load_state_dict`. Return None if some layer cannot give its state.
    A wrapper's class may declare that it `is_stateless`, or that it `saves_its_env` too. Any other
    class may declare that it `wraps_an_env`, which is its attribute `env`.
    """
    layers: list[Any] = []
    while True:
        kind = type(env)  # the class is asked, as PettingZoo's wrappers pass on what they lack
        is_wrapper = isinstance(env, gym.Wrapper | BaseParallelWrapper)
        is_wrapper = is_wrapper or getattr(kind, "wraps_an_env", False)
        is_last = not is_wrapper or getattr(kind, "saves_its_env", False)
        if hasattr(kind, "state_dict") and hasattr(kind, "load_state_dict"):
            layers.append(env)
            if is_last:
                return layers
        elif kind is gym.wrappers.TimeLimit:
            layers.append(_ElapsedSteps(env))
        elif is_last or not _is_stateless(kind):
            return None
        env = env.env


class ActionLog:
    """An episode's actions so far.

    An episode that never ends would fill the memory, so the log gives up at `MOST_LOGGED_BYTES`.
    """

    def __init__(self) -> None:
        self._bytes: bytearray | None = bytearray()

    def add(self, actions: bytes) -> None:
        """Append the bytes of one array of actions."""
        if self._bytes is None:
            return
        self._bytes += actions
        if len(self._bytes) > MOST_LOGGED_BYTES:
            self._bytes = None

    def saved(self) -> bytes | None:
        """Return the log for `replay`, or None if it has given up."""
        return None if self._bytes is None else bytes(self._bytes)


def replay(saved: bytes, *targets: np.ndarray) -> Iterator[None]:
    """Write each logged step's actions into `targets`, and yield for the step to be taken."""
    offset = 0
    while offset < len(saved):
        for target in targets:
            actions = np.frombuffer(saved, target.dtype, target.size, offset)
            target[...] = actions.reshape(target.shape)
            offset += target.nbytes
        yield


def copy_row(arrays: Mapping[str, np.ndarray], row: int) -> dict[str, np.ndarray]:
    """Copy one env's row of some arrays [env, ...]."""
    return {name: array[row].copy() for name, array in arrays.items()}


def row_equals(arrays: Mapping[str, np.ndarray], row: int, copy: Mapping[str, np.ndarray]) -> bool:
    """Say whether a row is as `copy_row` found it, which shows that a replay was exact."""
    return all(np.array_equal(array[row], copy[name]) for name, array in arrays.items())


class _ElapsedSteps:
    """Gives Gymnasium's `TimeLimit` the methods that save its state."""

    def __init__(self, limit: Any) -> None:
        self._limit = limit

    def state_dict(self) -> int:
        return self._limit._elapsed_steps

    def load_state_dict(self, steps: int) -> None:
        self._limit._elapsed_steps = steps


def _is_stateless(kind: type) -> bool:
    """Say whether a wrapper has no state. A subclass may add some, so this is not inherited."""
    if kind.__module__.startswith("gymnasium.") and issubclass(kind, _STATELESS):
        return True
    return bool(vars(kind).get("is_stateless"))
