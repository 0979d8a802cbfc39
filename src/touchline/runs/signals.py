"""Turns Ctrl-C and SIGTERM into a request to stop between two steps."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType


class StoppedAtOnce(KeyboardInterrupt):
    """Its argument is the signal."""


class StopRequest:
    def __init__(self) -> None:
        self.signal: int | None = None

    def pass_on(self) -> None:
        """Lets the signal, if one came, take the course that it would have."""
        if self.signal is not None:
            signal.raise_signal(self.signal)

    def __call__(self) -> bool:
        return self.signal is not None

    @contextmanager
    def listening(self) -> Iterator[None]:
        """Inside this, a first signal is only noted, and a second raises KeyboardInterrupt."""
        can_listen = threading.current_thread() is threading.main_thread()
        numbers = (signal.SIGINT, signal.SIGTERM) if can_listen else ()
        previous = {number: signal.signal(number, self._handle) for number in numbers}
        try:
            yield
        finally:
            for number, handler in previous.items():
                signal.signal(number, handler)

    def _handle(self, number: int, frame: FrameType | None) -> None:
        is_second, self.signal = self.signal is not None, number
        if is_second:
            raise StoppedAtOnce(number)
