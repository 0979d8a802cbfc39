"""Turns Ctrl-C and SIGTERM into a request to stop between two steps."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType


class StoppedAtOnce(KeyboardInterrupt):
    """A second signal has come, so nothing more is saved. The argument is that signal."""


class StopRequest:
    """Remembers a signal. Calling it tells whether one has come."""

    def __init__(self) -> None:
        self.signal: int | None = None

    def __call__(self) -> bool:
        return self.signal is not None

    def pass_on(self) -> None:
        """Let the signal, if one came, take the course that it would have taken."""
        if self.signal is not None:
            signal.raise_signal(self.signal)

    @contextmanager
    def listening(self) -> Iterator[None]:
        """Note a first signal, and raise `StoppedAtOnce` at a second."""
        can_listen = threading.current_thread() is threading.main_thread()
        numbers = (signal.SIGINT, signal.SIGTERM) if can_listen else ()
        previous = {number: signal.signal(number, self._handle) for number in numbers}
        try:
            yield
        finally:
            for number, handler in previous.items():
                signal.signal(number, handler)

    def _handle(self, number: int, frame: FrameType | None) -> None:
        is_second = self.signal is not None
        self.signal = number
        if is_second:
            raise StoppedAtOnce(number)
