"""Runs contenders by turns, each in a process of its own, so that a noisy machine disturbs all alike."""

import os
import platform
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median


def run(*words: object, status: int = 0, **environment: str) -> tuple[str, float]:
    """Runs `python WORDS`. Returns what it printed and the seconds that the whole process took."""
    started = time.perf_counter()
    result = subprocess.run(
        [sys.executable, *map(str, words)], capture_output=True, text=True, env={**os.environ, **environment}
    )
    if result.returncode != status:
        raise SystemExit(f"python {' '.join(map(str, words))} failed:\n{result.stderr}")
    return result.stdout, time.perf_counter() - started


class Trial:
    """A contender that is one of the functions in trials.py. It remembers its process's seconds and peak memory."""

    def __init__(self, name: str, *arguments: object) -> None:
        self._words, self.seconds, self.megabytes = (name, *arguments), 0.0, 0.0

    def __call__(self) -> float:
        printed, self.seconds = run(Path(__file__).with_name("trials.py"), *self._words)
        self.megabytes, result = map(float, printed.split()[-2:])
        return result


def by_turns(title: str, contenders: dict[str, Callable[[], float]], rounds: int) -> dict[str, float]:
    """Prints and returns each contender's median."""
    print(f"\n{title}", flush=True)
    turns = [{name: measure() for name, measure in contenders.items()} for _ in range(rounds)]
    medians = {name: median(turn[name] for turn in turns) for name in contenders}
    for name, value in medians.items():
        each, last = ", ".join(f"{turn[name]:,.1f}" for turn in turns), contenders[name]
        process = f"   {last.seconds:.0f} s, {last.megabytes:,.0f} MB" if isinstance(last, Trial) else ""
        print(f"  {name:<34}{value:>10,.1f}   ({each}){process}", flush=True)
    return medians


def describe_machine() -> str:
    return f"{os.cpu_count()} cores, {platform.machine()}, {platform.system()}, Python {platform.python_version()}"
