"""Callbacks' calls on the envs, recorded so that a resumed run can make them again."""

import pickle
from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from typing import Any

import numpy as np
import torch

from touchline.envs.format.step_format import Episode
from touchline.envs.pool.array_pool import ArrayPool
from touchline.runs.observers.attributes import fingerprint
from touchline.runs.storage.state_file import size_in_a_state

MOST_CALLS = 10_000
MOST_BYTES = 2**23

Call = tuple[str, tuple[Any, ...], dict[str, Any]]


class EnvCalls:
    """Stands between the callbacks and the pool.

    Any call may change an env, so all are recorded, apart from those of `on_start` and
    `load_state_dict`, which a resumed run makes anyway.
    """

    def __init__(self, pool: ArrayPool) -> None:
        self._pool = pool
        self._has_generators: bool | None = None
        self._calls: list[Call] = []
        self._bytes = 0
        self._at_the_start: list[Call] = []
        self._is_starting = False
        self._repeated: dict[str, int | None] = {}  # fingerprints of the last calls, by name
        self._is_from_the_start = True  # checkpoints of 0.1.0 have no record
        self._changed_in_episode: set[int] = set()
        self._gaps: list[str] = []  # why making the calls again may not give the same envs
        self.doubts: list[str] = []  # what has since come to light against the last resume

    def __call__(self, name: str, /, *args: Any, **kwargs: Any) -> list[Any]:
        if self._is_starting:
            return self._call_at_the_start((name, args, kwargs))
        size = size_in_a_state((name, args, kwargs))
        if size is not None and not _keeps_its_type((args, kwargs)):
            size = None
        # Copied first, as the env or the callback may go on to change an argument.
        call = None if size is None else deepcopy((name, args, kwargs))
        generators = self._generators()
        results = self._pool.call(name, *args, **kwargs)
        if self._generators() != generators:
            self._note(f"a callback's call of {name} drew from the envs' random numbers")
        if args or kwargs or _are_none(results):  # else it is taken for a reading
            self._changed_in_episode = set(range(self._pool.n_envs))
            if not self._is_from_the_start:
                self.doubts = ["the checkpoint has no record of the callbacks' calls on the envs"]
        if call is None or size is None:
            self._note(f"a callback called {name} with arguments that are not plain data")
        else:
            self._record(call, size)
        return results

    @contextmanager
    def starting(self) -> Iterator[None]:
        """Calls inside this are not recorded."""
        self._is_starting = True
        try:
            yield
        finally:
            self._is_starting = False
            self._tell_the_pool()

    def see(self, episodes: list[Episode]) -> None:
        """Takes the episodes that a step has ended, before the callbacks see that step."""
        self._changed_in_episode.difference_update(episode.env for episode in episodes)

    def state_dict(self) -> dict[str, Any]:
        return {
            "calls": self._calls,
            "bytes": self._bytes,
            "gaps": self._gaps,
            "changed_in_episode": sorted(self._changed_in_episode),
        }

    def repeat(self, state: dict[str, Any] | None, envs: list[dict[str, Any]]) -> list[str]:
        """Makes the recorded calls on new envs, and returns the reasons to doubt the result.

        `envs` are the saved states, which are to be loaded after this.
        """
        if state is None:
            self._is_from_the_start = False
            return []
        self._calls, self._bytes, self._gaps = state["calls"], state["bytes"], state["gaps"]
        self._changed_in_episode = set(state["changed_in_episode"])
        reasons = list(self._gaps)
        for call in self._calls:
            name, args, kwargs = deepcopy(call)
            results = self._pool.try_call(name, *args, **kwargs)
            if results is None:
                reasons.append(f"a callback's call of {name} failed when it was made again")
            self._repeated[name] = fingerprint(call) if results and _are_none(results) else None
        # An env without a snapshot plays its episode again, this time with the call made before it.
        if early := [env for env in sorted(self._changed_in_episode) if "actions" in envs[env]]:
            reasons.append(
                f"a callback called envs {early} in mid-episode, and they have no state_dict()"
            )
        return reasons

    def _call_at_the_start(self, call: Call) -> list[Any]:
        name, args, kwargs = call
        # A callback that brings the envs back by itself must not do what has just been done.
        if name in self._repeated:
            if self._repeated[name] == fingerprint(call):
                return [None] * self._pool.n_envs
            del self._repeated[name]
        results = self._pool.call(name, *args, **kwargs)
        self._at_the_start.append(call)
        return results

    def _record(self, call: Call, size: int) -> None:
        self._calls.append(call)
        self._bytes += size
        self._pool.calls_to_repeat.append(call)
        if len(self._calls) > MOST_CALLS or self._bytes > MOST_BYTES:
            self._note("the callbacks made too many calls on the envs for all to be recorded")
            self._calls = list({each[0]: each for each in self._calls}.values())
            self._bytes = 0
            self._tell_the_pool()

    def _tell_the_pool(self) -> None:
        self._pool.calls_to_repeat = [*self._at_the_start, *self._calls]

    def _generators(self) -> bytes:
        """Returns bytes that change with the envs' generators. They are compared, never loaded."""
        if self._has_generators is None:
            self._has_generators = self._pool.has("np_random")
        return pickle.dumps(self._pool.call("np_random")) if self._has_generators else b""

    def _note(self, gap: str) -> None:
        if gap not in self._gaps:
            self._gaps.append(gap)


def _keeps_its_type(value: Any) -> bool:
    """A state would hold an enum as its value, and a named tuple as a bare one."""
    if type(value) is dict:
        return all(map(_keeps_its_type, value.items()))
    if type(value) in (list, tuple):
        return all(map(_keeps_its_type, value))
    is_plain = type(value) in (type(None), bool, int, float, str, bytes, np.ndarray, torch.Tensor)
    return is_plain or isinstance(value, np.generic)


def _are_none(results: list[Any]) -> bool:
    return all(result is None for result in results)
