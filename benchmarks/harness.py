"""Runs contenders by turns, each in its own process, so that noise disturbs all alike."""

import math
import os
import platform
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from itertools import zip_longest
from pathlib import Path
from statistics import median

RATE, MEMORY = "trial's rate:", "trial's megabytes:"
WEIGHTS = "trial's weights:"


def run(*words: object, status: int = 0, **environment: str) -> tuple[str, float]:
    """Runs `python WORDS`. Returns what it printed and the seconds that the whole process took."""
    started = time.perf_counter()
    result = subprocess.run(
        [sys.executable, *map(str, words)],
        capture_output=True,
        text=True,
        env={**os.environ, **environment},
    )
    if result.returncode != status:
        raise SystemExit(f"python {' '.join(map(str, words))} failed:\n{result.stderr}")
    return result.stdout, time.perf_counter() - started


class Trial:
    """A function of trials.py. It gives a rate for each turn, and waits during the others'.

    A machine's speed drifts within a minute, so turns of seconds compare better than whole
    processes do. The first turn starts up and warms up, and its rate is NaN.
    """

    def __init__(
        self, name: str, *arguments: object, python: str = sys.executable, **environment: str
    ) -> None:
        self._words = [name, *map(str, arguments)]
        self._python = python
        self._environment = environment
        self.seconds = self.megabytes = 0.0  # of the whole process, without its waiting
        self.weights = ""  # the mode and a digest, if the trial gives them

    def __iter__(self) -> Iterator[float]:
        command = [self._python, Path(__file__).with_name("trials.py"), *self._words]
        environment = os.environ | self._environment
        started = time.perf_counter()
        with tempfile.TemporaryFile("w+") as errors:
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": errors}
            with subprocess.Popen(command, text=True, env=environment, **pipes) as process:
                for line in process.stdout:
                    if line.startswith(MEMORY):
                        self.megabytes = float(line.removeprefix(MEMORY))
                    elif line.startswith(WEIGHTS):
                        self.weights = line.removeprefix(WEIGHTS).strip()
                    elif line.startswith(RATE):
                        self.seconds += time.perf_counter() - started
                        yield float(line.removeprefix(RATE))
                        started = time.perf_counter()
                        print(file=process.stdin, flush=True)
            self.seconds += time.perf_counter() - started
            if process.returncode:
                errors.seek(0)
                raise SystemExit(f"trials.py {' '.join(self._words)} failed:\n{errors.read()}")


def repeated(measure: Callable[[], float], rounds: int) -> Iterator[float]:
    return (measure() for _ in range(rounds))


def by_turns(title: str, contenders: dict[str, Iterable[float]]) -> dict[str, float]:
    """Prints and returns each contender's median."""
    print(f"\n{title}", flush=True)
    turns, medians = list(zip_longest(*contenders.values())), {}
    for (name, contender), results in zip(
        contenders.items(), zip(*turns, strict=True), strict=True
    ):
        values = [value for value in results if value is not None and not math.isnan(value)]
        medians[name], each = median(values), ", ".join(f"{value:,.1f}" for value in values)
        process = (
            f"   {contender.seconds:.0f} s, {contender.megabytes:,.0f} MB {contender.weights}"
            if isinstance(contender, Trial)
            else ""
        )
        print(f"  {name:<34}{medians[name]:>10,.1f}   ({each}){process}", flush=True)
    return medians


def describe_machine() -> str:
    system = f"{platform.machine()}, {platform.system()}"
    return f"{os.cpu_count()} cores, {system}, Python {platform.python_version()}"
