"""Chooses between one thread and all of them by the clock, which here cannot change a result."""

# The slower way is tried again when that would take this share of the time since its last try.
_SHARE_FOR_TRIES = 0.03
_WEIGHT_OF_A_CALL = 0.1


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
