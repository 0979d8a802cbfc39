"""Child processes that never outlive their parent, and take their own children with them."""

import faulthandler
import os
import select
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from typing import Any

_SECONDS_TO_CLOSE = 3
_SECONDS_ASLEEP = 0.25
_SECONDS_TO_SHOW_A_STACK = 0.2


def usable_cores() -> int:
    """Count the cores that this process may run on, or its share of them if it was given one."""
    cores = os.cpu_count() or 1
    if hasattr(os, "sched_getaffinity"):
        cores = len(os.sched_getaffinity(0))
    return min(cores, int(os.environ.get("TOUCHLINE_CORES", cores)))


@contextmanager
def with_environment(**values: str) -> Iterator[None]:
    """Set environment variables, and afterwards put them back as they were."""
    before = {name: os.environ[name] for name in values if name in os.environ}
    os.environ.update(values)
    try:
        yield
    finally:
        for name in values:
            os.environ.pop(name, None)
        os.environ.update(before)


def has_posix_calls() -> bool:
    """Tell whether this system has all that a `Child` needs. Windows has none of it."""
    needed = (
        (select, "poll"),
        (os, "killpg"),
        (signal, "SIGUSR1"),
        (signal, "SIGUSR2"),
        (signal, "SIGKILL"),
    )
    try:
        import fcntl  # noqa: F401
    except ImportError:
        return False
    return os.name == "posix" and all(hasattr(module, name) for module, name in needed)


def start_python(
    module: str, arguments: list[str], environment: dict[str, str], **options: Any
) -> subprocess.Popen:
    """Start a fresh interpreter that runs `module`, and finds the modules that this one does."""
    paths = os.pathsep.join(map(str, sys.path))
    command = [sys.executable, "-P", "-m", module, *arguments]
    variables = {**os.environ, **environment, "PYTHONPATH": paths}
    return subprocess.Popen(command, env=variables, **options)


def fate_of(process: subprocess.Popen) -> str:
    """Say how a process ended, as in "exited with code 1"."""
    code = process.returncode
    return f"was killed by signal {-code}" if code < 0 else f"exited with code {code}"


class Child:
    """A fresh interpreter that runs `module`, with a connection to it.

    Unlike a child of multiprocessing, it does not import the user's script.
    """

    def __init__(self, module: str, *handles: int, **environment: str) -> None:
        self.connection, theirs = Pipe()
        handles = theirs.fileno(), *handles
        self._process = start_python(
            module,
            list(map(str, handles)),
            environment,
            # Nothing is written to it. Its closing tells the child that this process is gone.
            stdin=subprocess.PIPE,
            pass_fds=handles,
            process_group=0,  # out of reach of the terminal's Ctrl-C
        )
        theirs.close()
        self.pid = self._process.pid
        self._answers = select.poll()
        self._answers.register(self.connection, select.POLLIN)

    def send(self, message: Any) -> None:
        """Send the child a message, or drop it if the child has died."""
        with suppress(ConnectionError):  # receiving shows that the child has died
            self.connection.send(message)

    def answers_within(self, seconds: float) -> bool:
        """Wait until the child answers or hangs up, and tell whether it did so in time."""
        deadline = time.monotonic() + seconds
        # In slices, as a signal that lands on another thread is handled only when this one wakes.
        while not self._answers.poll(min(seconds, _SECONDS_ASLEEP) * 1000):
            if time.monotonic() > deadline:
                return False
        return True

    @property
    def exit_code(self) -> int | None:
        """The child's, which is minus the signal if one killed it, or None while it runs."""
        return self._process.poll()

    def signal(self, number: int) -> None:
        """Send the child a signal."""
        self._process.send_signal(number)

    def show_stack_and_kill(self) -> None:
        """Have a hung child print where it is, and then kill it."""
        self.signal(signal.SIGUSR1)
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(_SECONDS_TO_SHOW_A_STACK)
        self._process.kill()

    def fate(self) -> str:
        """Close a child that has hung up, and say how it ended."""
        self.close()
        return fate_of(self._process)

    def close(self) -> None:
        """Hang up, give the child a moment to exit, and then kill it and all that it started."""
        if self.connection.closed:
            return
        self.connection.close()
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(_SECONDS_TO_CLOSE)
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self.pid, signal.SIGKILL)
        self._process.communicate()


def connect_to_parent() -> Connection:
    """Tie this process's life to its parent's, and return the connection to it.

    It is the first thing that the module of a `Child` calls.
    """
    import fcntl

    # Schedulers signal every process of a job. The parent decides when its children stop.
    # These are not SIG_IGN, which a simulator's own processes would inherit.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: None)
    faulthandler.register(signal.SIGUSR1, all_threads=False)
    threading.Thread(target=_die_with_parent, daemon=True).start()
    if sys.platform == "linux":
        # There SIGIO is fatal, even to code that hangs while it holds the interpreter.
        fcntl.fcntl(sys.stdin, fcntl.F_SETOWN, -os.getpgrp())
        fcntl.fcntl(sys.stdin, fcntl.F_SETFL, os.O_ASYNC)
    handle = int(sys.argv[1])
    os.set_inheritable(handle, False)
    return Connection(handle)


def _die_with_parent() -> None:
    os.read(sys.stdin.fileno(), 1)
    os.killpg(os.getpid(), signal.SIGKILL)
