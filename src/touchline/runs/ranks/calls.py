"""Lets the callbacks, which run on rank 0, call the envs of all ranks."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from touchline.base.errors import InputError
from touchline.parts.ranks import Ranks
from touchline.runs.observers.callback_list import CallbackList
from touchline.runs.observers.env_calls import EnvCalls
from touchline.runs.ranks.messages import exchange
from touchline.runs.storage.state_file import size_in_a_state


class SharedCalls:
    """Stands for `run.call`. While rank 0's callbacks run, the other ranks await their calls."""

    def __init__(self, ranks: Ranks, own: EnvCalls, callbacks: CallbackList) -> None:
        self._ranks = ranks
        self._own = own
        self._callbacks = callbacks
        self._are_others_waiting = False
        self.has_callbacks = True  # on rank 0

    def __call__(self, name: str, /, *args: Any, **kwargs: Any) -> list[Any]:
        """Call a method of all ranks' envs, or read an attribute, and return the results."""
        if not self._are_others_waiting:
            raise InputError(
                "On several ranks, a callback may call the envs only from on_start, on_step, "
                "on_end and load_state_dict, and only if it has no on_rollout."
            )
        call = [name, args, kwargs]
        _require_plain(call, f"The arguments of {name}")
        exchange(self._ranks, {"call": call})
        return self._make(call)

    @contextmanager
    def serving(self) -> Iterator[None]:
        """Wrap whatever runs callbacks. Afterwards all ranks know if one has ended the run."""
        if not self.has_callbacks:
            yield
        elif self._ranks.is_first:
            self._are_others_waiting = True
            try:
                yield
            finally:
                self._are_others_waiting = False
            exchange(self._ranks, {"stopped_by": self._callbacks.stopped_by})
        else:
            yield
            while "call" in (order := exchange(self._ranks, None)[0]):
                self._make(order["call"])
            self._callbacks.stopped_by = order["stopped_by"]

    def _make(self, call: list[Any]) -> list[Any]:
        name, args, kwargs = call
        results = self._own(name, *args, **kwargs)
        _require_plain(results, f"The results of {name}")
        return [result for own in exchange(self._ranks, results) for result in own]


def _require_plain(value: Any, subject: str) -> None:
    if size_in_a_state(value) is None:
        raise InputError(
            f"{subject} must cross between ranks, and so may only hold numbers, text, bytes, "
            "arrays, lists, tuples and dicts."
        )
