"""Chooses between one thread and all of them by the clock, which here cannot change a result."""

import math

from touchline.parts.optimise.drivers.native.program import Call, Step

_LEAST_WORK_FOR_A_THREAD = 2**20  # as in runtime.c
# The slower way is tried again when that would take this share of the time since its last try.
_SHARE_FOR_TRIES = 0.03
_WEIGHT_OF_A_CALL = 0.1


def may_use_threads(step: Step) -> bool:
    """Tell whether a step is a product that is large enough to be shared."""
    if not isinstance(step, Call) or step.function != "multiply":
        return False
    sizes = [size for size in step.arguments[-4:] if isinstance(size, int)]
    return math.prod(sizes) >= 2 * _LEAST_WORK_FOR_A_THREAD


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

    def note(self, seconds: float) -> None:
        """Take in how long a call took, and choose for the next."""
        weight = 1 if self._is_a_try else _WEIGHT_OF_A_CALL
        self._seconds[self.uses_threads] += weight * (seconds - self._seconds[self.uses_threads])
        self._since_try = 0 if self._is_a_try else self._since_try + seconds
        threads_win = self._seconds[True] < self._seconds[False]
        self._is_a_try = self._since_try * _SHARE_FOR_TRIES > self._seconds[not threads_win]
        self.uses_threads = threads_win != self._is_a_try
