"""Child processes that never outlive their parent, and take their own children with them."""

import faulthandler
import os
import select
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from typing import Any

_SECONDS_TO_CLOSE = 3
_SECONDS_ASLEEP = 0.25
_SECONDS_TO_SHOW_A_STACK = 0.2


def usable_cores() -> int:
    """Those that this process may run on, or fewer if it has been given a share of them."""
    cores = (
        len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    )
    return min(cores, int(os.environ.get("TOUCHLINE_CORES", cores)))


def has_posix_calls() -> bool:
    """Whether this system has all that a `Child` needs. Windows has none of it."""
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
    """A fresh interpreter that runs `module`, and finds the modules that this one does."""
    paths = os.pathsep.join(map(str, sys.path))
    command = [sys.executable, "-P", "-m", module, *arguments]
    return subprocess.Popen(
        command, env={**os.environ, **environment, "PYTHONPATH": paths}, **options
    )


def fate_of(process: subprocess.Popen) -> str:
    code = process.returncode
    return f"was killed by signal {-code}" if code < 0 else f"exited with code {code}"


class Child:
    """A fresh interpreter that runs `module`. Unlike multiprocessing's, it does not import the user's script."""

    def __init__(self, module: str, *handles: int, **environment: str) -> None:
        self.connection, theirs = Pipe()
        handles = theirs.fileno(), *handles
        self._process = start_python(
            module,
            list(map(str, handles)),
            environment,
            stdin=subprocess.PIPE,  # never written to: its closing tells the child that this process is gone
            pass_fds=handles,
            process_group=0,  # out of reach of the terminal's Ctrl-C
        )
        theirs.close()
        self.pid = self._process.pid
        self._answers = select.poll()
        self._answers.register(self.connection, select.POLLIN)

    def send(self, message: Any) -> None:
        with suppress(ConnectionError):  # receiving shows that the child has died
            self.connection.send(message)

    def answers_within(self, seconds: float) -> bool:
        """Also true if it has hung up."""
        deadline = time.monotonic() + seconds
        # In slices, as a signal that lands on another thread is handled only when this one wakes.
        while not self._answers.poll(min(seconds, _SECONDS_ASLEEP) * 1000):
            if time.monotonic() > deadline:
                return False
        return True

    def signal(self, number: int) -> None:
        self._process.send_signal(number)

    def show_stack_and_kill(self) -> None:
        self.signal(signal.SIGUSR1)
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(_SECONDS_TO_SHOW_A_STACK)
        self._process.kill()

    def fate(self) -> str:
        """Of a child that has hung up."""
        self.close()
        return fate_of(self._process)

    def close(self) -> None:
        if self.connection.closed:
            return
        self.connection.close()
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(_SECONDS_TO_CLOSE)
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self.pid, signal.SIGKILL)
        self._process.communicate()


def connect_to_parent() -> Connection:
    """The first thing that a `Child` does."""
    import fcntl

    # Schedulers signal every process of a job. The parent decides when its children stop.
    # These are not SIG_IGN, which a simulator's own processes would inherit.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: None)
    faulthandler.register(signal.SIGUSR1, all_threads=False)
    threading.Thread(target=_die_with_parent, daemon=True).start()
    if (
        sys.platform == "linux"
    ):  # there SIGIO is fatal, even to code that hangs while it holds the interpreter
        fcntl.fcntl(sys.stdin, fcntl.F_SETOWN, -os.getpgrp())
        fcntl.fcntl(sys.stdin, fcntl.F_SETFL, os.O_ASYNC)
    os.set_inheritable(int(sys.argv[1]), False)
    return Connection(int(sys.argv[1]))


def _die_with_parent() -> None:
    os.read(sys.stdin.fileno(), 1)
    os.killpg(os.getpid(), signal.SIGKILL)
