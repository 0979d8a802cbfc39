"""Callbacks' calls on the envs, recorded so that a resumed run can make them again."""

import pickle
from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from typing import Any

from touchline.envs.format.step_format import Episode
from touchline.envs.pool.array_pool import ArrayPool
from touchline.runs.observers.inspection import fingerprint, saved_size

MOST_CALLS = 10_000
MOST_BYTES = 2**23

Call = tuple[str, tuple[Any, ...], dict[str, Any]]  # a name, its arguments and its keywords


class EnvCalls:
    """Stands between the callbacks and the pool, as `run.call`.

    Any call may change an env, so all are recorded, apart from those of `on_start` and
    `load_state_dict`, which a resumed run makes anyway.

    Attributes:
        doubts: what has come to light, since the last resume, against its being exact.
    """

    def __init__(self, pool: ArrayPool) -> None:
        self.doubts: list[str] = []
        self._pool = pool
        self._has_generators: bool | None = None
        self._calls: list[Call] = []
        self._bytes = 0
        self._starting_calls: list[Call] = []
        self._is_starting = False
        # The fingerprint of the last repeated call of each name, if that returned nothing.
        self._repeated: dict[str, int | None] = {}
        self._has_whole_record = True  # checkpoints of 0.1.0 have none
        self._changed_in_episode: set[int] = set()
        self._gaps: list[str] = []  # why making the calls again may not give the same envs

    def __call__(self, name: str, /, *args: Any, **kwargs: Any) -> list[Any]:
        """Call a method of each env, or read an attribute, and return the results."""
        call = (name, args, kwargs)
        if self._is_starting:
            return self._call_while_starting(call)
        size = saved_size(call)
        if size is not None:
            call = deepcopy(call)  # the env or the callback may go on to change an argument

        generators = self._generator_bytes()
        results = self._pool.call(name, *args, **kwargs)
        if self._generator_bytes() != generators:
            self._note_gap(f"a callback's call of {name} drew from the envs' random numbers")

        is_a_reading = not args and not kwargs and not _are_none(results)
        if not is_a_reading:
            self._changed_in_episode = set(range(self._pool.n_envs))
            if not self._has_whole_record:
                self.doubts = ["the checkpoint has no record of the callbacks' calls on the envs"]

        if size is None:
            self._note_gap(f"a callback called {name} with arguments that are not plain data")
        else:
            self._record(call, size)
        return results

    @contextmanager
    def starting(self) -> Iterator[None]:
        """Leave the calls inside this block out of the checkpoints."""
        self._is_starting = True
        try:
            yield
        finally:
            self._is_starting = False
            self._tell_the_pool()

    def see(self, episodes: list[Episode]) -> None:
        """Take in the episodes that a step has ended, before the callbacks see that step."""
        self._changed_in_episode.difference_update(episode.env for episode in episodes)

    def state_dict(self) -> dict[str, Any]:
        """Return the calls so far, and what stands in the way of repeating them exactly."""
        return {
            "calls": self._calls,
            "bytes": self._bytes,
            "gaps": self._gaps,
            "changed_in_episode": sorted(self._changed_in_episode),
        }

    def repeat(self, state: dict[str, Any] | None, envs: list[dict[str, Any]]) -> list[str]:
        """Make the recorded calls on new envs, and return the reasons to doubt the result.

        Args:
            state: what `state_dict` returned, or None if the checkpoint has no record.
            envs: the envs' saved states, which are to be loaded after this.
        """
        if state is None:
            self._has_whole_record = False
            return []
        self._calls = state["calls"]
        self._bytes = state["bytes"]
        self._gaps = state["gaps"]
        self._changed_in_episode = set(state["changed_in_episode"])

        reasons = list(self._gaps)
        for call in self._calls:
            name, args, kwargs = deepcopy(call)
            results = self._pool.try_call(name, *args, **kwargs)
            if results is None:
                reasons.append(f"a callback's call of {name} failed when it was made again")
            self._repeated[name] = fingerprint(call) if results and _are_none(results) else None

        # An env without a snapshot plays its episode again, this time with the call before it.
        replayed = [env for env in sorted(self._changed_in_episode) if "actions" in envs[env]]
        if replayed:
            reasons.append(
                f"a callback called envs {replayed} in mid-episode, and they have no state_dict()"
            )
        return reasons

    def _call_while_starting(self, call: Call) -> list[Any]:
        name, args, kwargs = call
        # A callback that brings the envs back by itself must not do what has just been done.
        if name in self._repeated:
            if self._repeated[name] == fingerprint(call):
                return [None] * self._pool.n_envs
            del self._repeated[name]
        results = self._pool.call(name, *args, **kwargs)
        self._starting_calls.append(call)
        return results

    def _record(self, call: Call, size: int) -> None:
        self._calls.append(call)
        self._bytes += size
        self._pool.calls_to_repeat.append(call)
        if len(self._calls) > MOST_CALLS or self._bytes > MOST_BYTES:
            self._note_gap("the callbacks made too many calls on the envs for all to be recorded")
            last_by_name = {name: (name, args, kwargs) for name, args, kwargs in self._calls}
            self._calls = list(last_by_name.values())
            self._bytes = 0
            self._tell_the_pool()

    def _tell_the_pool(self) -> None:
        """Give the pool the calls that it must make on the envs of a replaced worker."""
        self._pool.calls_to_repeat = [*self._starting_calls, *self._calls]

    def _generator_bytes(self) -> bytes:
        """Return bytes that change with the envs' generators. They are compared, never loaded."""
        if self._has_generators is None:
            self._has_generators = self._pool.has("np_random")
        return pickle.dumps(self._pool.call("np_random")) if self._has_generators else b""

    def _note_gap(self, gap: str) -> None:
        if gap not in self._gaps:
            self._gaps.append(gap)


def _are_none(results: list[Any]) -> bool:
    return all(result is None for result in results)
