"""Output that nobody reads any more, as after `| head`, must not end a run."""

import errno
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout, suppress
from typing import Any, TextIO, cast

_NO_READER = (errno.EPIPE, errno.EIO, errno.EBADF)  # a closed pipe, terminal or descriptor


class _Forgiving:
    def __init__(self, stream: TextIO | None) -> None:
        self._stream = stream  # Python has None for a stream that was closed before it started

    def write(self, text: str) -> int:
        self._attempt("write", text)
        return len(text)

    def flush(self) -> None:
        self._attempt("flush")

    def isatty(self) -> bool:
        return bool(self._attempt("isatty"))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def _attempt(self, method: str, *arguments: Any) -> Any:
        if self._stream is None or getattr(self._stream, "closed", False):
            return None
        try:
            return getattr(self._stream, method)(*arguments)
        except OSError as error:
            if error.errno not in _NO_READER:
                raise
            # What is left in the buffer would fail again when Python exits.
            with suppress(OSError), open(os.devnull, "wb") as nowhere:  # noqa: PTH123
                os.dup2(nowhere.fileno(), self._stream.fileno())
            return None


def forgiving(stream: TextIO | None) -> TextIO:
    """Return the stream, made to drop what it is given once its reader has gone."""
    return cast(TextIO, _Forgiving(stream))


def say(line: str) -> None:
    """Print a line at once, or drop it if nobody reads the output any more."""
    print(line, file=forgiving(sys.stdout), flush=True)


@contextmanager
def forgiving_output() -> Iterator[None]:
    """Make both standard streams `forgiving`, for as long as the context lasts."""
    with redirect_stdout(forgiving(sys.stdout)) as out, redirect_stderr(forgiving(sys.stderr)):
        yield
        out.flush()
