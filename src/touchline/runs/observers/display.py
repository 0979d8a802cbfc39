"""What a person sees during a run: a live bar on a terminal, and plain lines elsewhere."""

import sys
import time
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, TextColumn
from rich.progress import Progress as Bar

from touchline.base.streams import forgiving, say
from touchline.runs.loop import Progress
from touchline.runs.observers.logs import Statistics

_SECONDS_BETWEEN_LINES = 10.0
_SECONDS_BETWEEN_REDRAWS = 0.2


class Display:
    def __init__(self, statistics: Statistics, steps: int, total: int, force_bar: bool) -> None:
        self._statistics = statistics
        self._total = total
        self._bar: Bar | None = None
        self._period = _SECONDS_BETWEEN_LINES
        stdout = forgiving(sys.stdout)
        if force_bar or stdout.isatty():
            # Redrawn from the loop: a thread would fight it for the interpreter.
            columns = BarColumn(bar_width=None), TextColumn("{task.description}", markup=False)
            console = Console(file=stdout, force_terminal=True)
            self._bar = Bar(*columns, console=console, auto_refresh=False, expand=True)
            self._task = self._bar.add_task("starting", total=total)
            self._period = _SECONDS_BETWEEN_REDRAWS
        self._due = time.monotonic() + self._period
        self._steps = steps

    def update(self, progress: Progress) -> None:
        self._steps = progress.steps
        if "eval/mean_reward" in progress.figures:
            self._print(
                f"Evaluation at {progress.steps:,} steps: mean reward {progress.figures['eval/mean_reward']:.2f}"
            )
        if time.monotonic() >= self._due:
            self._show()

    def close(self) -> None:
        self._show()
        if self._bar is not None:
            self._bar.stop()

    def _show(self) -> None:
        self._due = time.monotonic() + self._period
        score, speed = self._statistics.mean_reward, self._statistics.speed(self._steps)
        left = timedelta(seconds=round(max(self._total - self._steps, 0) / speed)) if speed else "?"
        status = (
            f"{self._steps:,}/{self._total:,} steps | score {'-' if score is None else f'{score:.1f}'} | "
            f"{speed:,.0f} steps/s | {left} left"
        )
        if self._bar is None:
            self._print(status)
        else:
            self._bar.start()  # not sooner, so that it comes after the run's opening lines
            self._bar.update(self._task, completed=self._steps, description=status, refresh=True)

    def _print(self, line: str) -> None:
        if self._bar is None:
            say(line)
        else:
            self._bar.console.print(line, markup=False, highlight=False)
