"""A trial's side of taking turns: it reports a rate, and waits for harness.py's word to go on."""

import math
import os
import resource
import sys
import time
from contextlib import suppress

import psutil
from harness import MEMORY, RATE

WARM_UP_TURNS = 2
ON_CPU_TIME = "BENCHMARK_CPU_TIME"  # a variable of the environment

_now = time.process_time if os.getenv(ON_CPU_TIME) else time.perf_counter


class Clock:
    def __init__(self, turn: str, rounds: str) -> None:
        """A turn lasts `turn` steps. The trial should run for `steps`."""
        self._turn, self.steps = int(turn), int(turn) * (WARM_UP_TURNS + int(rounds))
        self._first_step, self._started = self._turn * (WARM_UP_TURNS - 1), math.nan
        self._peak = 0

    def tick(self, steps: int) -> None:
        """Call it just before an update. After one, JAX would compute while the clock stands."""
        if steps - self._first_step < self._turn:
            return
        rate = (steps - self._first_step) / (_now() - self._started)
        self._peak = max(self._peak, _bytes_in_use())
        print(f"\n{MEMORY}{self._peak / 2**20}\n{RATE}{rate}", flush=True)
        sys.stdin.readline()
        self._first_step, self._started = steps, _now()


def _bytes_in_use() -> int:
    """Return this process's peak resident memory, plus what its workers hold unshared."""
    size = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (
        1 if sys.platform == "darwin" else 1024
    )
    for worker in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            size += worker.memory_full_info().uss
    return size
