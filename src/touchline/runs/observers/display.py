"""What a person sees during a run: a live bar on a terminal, and plain lines elsewhere."""

import sys
import time
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, TextColumn
from rich.progress import Progress as Bar

from touchline.base.streams import forgiving, say
from touchline.models.evaluation import Evaluation
from touchline.runs.observers.logs import Statistics
from touchline.runs.progress import Progress

_SECONDS_BETWEEN_LINES = 10.0
_SECONDS_BETWEEN_REDRAWS = 0.2


class Display:
    """Shows the steps, the score, the speed and the time left, and each evaluation.

    Args:
        statistics: the source of the score and the speed.
        steps: the steps that the run has already taken.
        total: the steps that it is to take in all.
        force_bar: whether to draw the bar even where the output is not a terminal.
    """

    def __init__(self, statistics: Statistics, steps: int, total: int, force_bar: bool) -> None:
        self._statistics = statistics
        self._steps = steps
        self._total = total
        self._steps_said: int | None = None  # in the latest plain line
        self._bar: Bar | None = None
        self._period = _SECONDS_BETWEEN_LINES
        stdout = forgiving(sys.stdout)
        if force_bar or stdout.isatty():
            self._bar = Bar(
                BarColumn(bar_width=None),
                TextColumn("{task.description}", markup=False),
                console=Console(file=stdout, force_terminal=True),
                auto_refresh=False,  # its thread would fight the loop for the interpreter
                expand=True,
            )
            self._task = self._bar.add_task("starting", total=total)
            self._period = _SECONDS_BETWEEN_REDRAWS
        self._due = time.monotonic() + self._period

    def update(self, progress: Progress) -> None:
        """Print this step's evaluation, if it has one, and the status when that is due."""
        self._steps = progress.steps
        if progress.evaluation is not None:
            reward = f"mean reward {progress.evaluation.mean_reward:.2f}"
            rating = progress.evaluation.rating
            rated = "" if rating is None else f"rating {rating:.1f}"
            scores = filter(None, [rated, progress.evaluation.describe_wins(), reward])
            self._print(f"Evaluation at {progress.steps:,} steps: {', '.join(scores)}")
        if time.monotonic() >= self._due:
            self._show_status()

    def close(self) -> None:
        """Show the last status, and give the terminal back."""
        self._show_status()
        if self._bar is not None:
            self._bar.stop()

    def _status(self) -> str:
        reward = self._statistics.mean_reward
        score = "-" if reward is None else f"{reward:.1f}"
        if reward is not None and (wins := Evaluation([*self._statistics.recent]).describe_wins()):
            score += f" | {wins}"
        speed = self._statistics.speed(self._steps)
        steps_left = max(self._total - self._steps, 0)
        time_left = timedelta(seconds=round(steps_left / speed)) if speed else "?"
        return (
            f"{self._steps:,}/{self._total:,} steps | score {score} | "
            f"{speed:,.0f} steps/s | {time_left} left"
        )

    def _show_status(self) -> None:
        self._due = time.monotonic() + self._period
        status = self._status()
        if self._bar is None:
            if self._steps != self._steps_said:
                say(status)
            self._steps_said = self._steps
        else:
            self._bar.start()  # not sooner, so that it comes after the run's opening lines
            self._bar.update(self._task, completed=self._steps, description=status, refresh=True)

    def _print(self, line: str) -> None:
        if self._bar is None:
            say(line)
        else:
            self._bar.console.print(line, markup=False, highlight=False)
