import os
import signal
import time
from pathlib import Path

from touchline.callbacks import Callback


class Crash(Exception):
    pass


class Mishap(Callback):
    """Crashes or sends a signal at a step, once: a file remembers that it has."""

    def __init__(self, at=None, send=None):
        self.at, self.send = at, send

    def on_step(self, progress):
        if progress.steps == self.at and not (mark := self.run.path / "mishap").exists():
            mark.touch()
            if self.send is None:
                raise Crash
            os.kill(os.getpid(), getattr(signal, self.send))


class Tally(Callback):
    """Writes the sum of the steps that it has seen."""

    total = 0

    def on_step(self, progress):
        self.total += progress.steps
        progress.metrics["own/total"] = self.total

    def on_end(self):
        Path(self.run.path, "tally").write_text(str(self.total))

    def state_dict(self):
        return {"total": self.total}

    def load_state_dict(self, state):
        self.total = state["total"]


class Pause(Callback):
    """In a run that a file names, waits at a step until it is stopped or its mark is removed.

    The mark holds its pid.
    """

    def __init__(self, at):
        self.at = at

    def on_step(self, progress):
        if (
            progress.steps == self.at
            and (order := Path(f"{self.run.path.name} must pause")).exists()
        ):
            order.write_text(str(os.getpid()))
            mark = order.rename(f"{self.run.path.name} has paused")
            stop_request = signal.getsignal(signal.SIGTERM).__self__
            while mark.exists() and not stop_request():
                time.sleep(0.01)
