"""Chooses between one core and all of them by the clock, in ways that cannot change a result."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager

from touchline.parts.optimise.drivers.native.huddle import can_huddle, disperse, huddle
from touchline.parts.optimise.drivers.native.program import Chunked, Product, Step

_LEAST_WORK_FOR_A_THREAD = 2**20  # as in runtime.c
# The slower way is tried again when that would take this share of the time since its last try.
_SHARE_FOR_TRIES = {True: 0.03, False: 0.01}  # by whether it has threads
_CROWDED = 1.25  # threads that take so many times as long as one are waiting for cores
_WEIGHT_OF_A_CALL = 0.1


def may_use_threads(step: Step | Chunked) -> bool:
    """Tell whether a step runs in lanes, or is a product that is large enough to be shared."""
    if isinstance(step, Product):
        return math.prod(step.shape) >= 2 * _LEAST_WORK_FOR_A_THREAD
    return isinstance(step, Chunked)


class ThreadChoice:
    """Where another program holds a core, threads wait for each other, and one alone is quicker.

    Attributes:
        uses_threads: how the next call should run.
    """

    def __init__(self) -> None:
        self.uses_threads = False
        self._seconds = {False: 0.0, True: 0.0}
        self._is_a_try = True
        self._since_try = 0.0
        self._is_warm = False

    def note(self, seconds: float) -> None:
        """Take in how long a call took, and choose for the next."""
        if not self._is_warm:  # the first call pays for more than itself
            self._is_warm = True
            return
        weight = 1 if self._is_a_try else _WEIGHT_OF_A_CALL
        self._seconds[self.uses_threads] += weight * (seconds - self._seconds[self.uses_threads])
        self._since_try = 0 if self._is_a_try else self._since_try + seconds
        threads_win = self._seconds[True] < self._seconds[False]
        time_for_a_try = self._since_try * _SHARE_FOR_TRIES[not threads_win]
        self._is_a_try = time_for_a_try >= self._seconds[not threads_win]
        self.uses_threads = threads_win != self._is_a_try

    def arrange_for_native_code(self) -> None:
        """Native code can drop its threads. Torch's, which run between its calls, must huddle."""
        if self.uses_threads:
            disperse()
        elif self._seconds[True] > _CROWDED * self._seconds[False] and can_huddle():
            huddle()

    @contextmanager
    def running_eagerly(self) -> Iterator[None]:
        """Time an eager update, with torch's threads on all cores or huddled on one."""
        if not can_huddle():
            yield
            return
        if self.uses_threads:
            disperse()
        else:
            huddle()
        started = time.perf_counter()
        yield
        self.note(time.perf_counter() - started)
