"""Both ends of a process that carries out a local runner's jobs, one after another.

Where there are POSIX calls it is a `Child`, which takes its own children with it. Elsewhere, as on
Windows, it is reached through named pipes, and needs no signal, process group or inherited handle.
"""

import os
import secrets
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from multiprocessing.connection import Client, Connection, Listener
from typing import Any

from touchline.base.errors import RunError
from touchline.base.processes import (
    Child,
    connect_to_parent,
    fate_of,
    has_posix_calls,
    start_python,
)
from touchline.runs.signals import StopRequest

_KEY = "TOUCHLINE_JOB_KEY"  # in the environment, as other users can read a command line
_SECONDS_TO_CLOSE = 3
_SECONDS_BETWEEN_LOOKS = 0.05


class _Signalled(Child):
    """A job process that is stopped by signals."""

    def __init__(self, environment: dict[str, str]) -> None:
        super().__init__(__name__, **environment)

    def interrupt(self) -> None:
        """Ask the job to save and stop."""
        # SIGTERM would count as a second one, if a scheduler had sent its own.
        self.signal(signal.SIGUSR2)

    def kill(self) -> None:
        """End the process at once."""
        self.signal(signal.SIGKILL)


class _Piped:
    """A job process with two connections.

    One carries jobs and results. The other asks it to stop, or by closing tells it to exit.
    """

    def __init__(self, environment: dict[str, str]) -> None:
        key = secrets.token_hex()
        away_from_ctrl_c = getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0)
        with Listener(authkey=key.encode()) as listener:
            self._process = start_python(
                __name__,
                [str(listener.address)],
                environment | {_KEY: key},
                stdin=subprocess.DEVNULL,
                creationflags=away_from_ctrl_c,
            )
            connections = self._accept_two(listener)
        if len(connections) < 2:
            self.kill()
            raise RunError(f"A process for the runs {fate_of(self._process)} as it started.")
        self.connection, self._control = connections

    def send(self, message: Any) -> None:
        """Send a job. If the process has died, receiving will show that."""
        with suppress(ConnectionError):
            self.connection.send(message)

    def interrupt(self) -> None:
        """Ask the job to save and stop."""
        with suppress(ConnectionError):
            self._control.send_bytes(b"stop")

    def kill(self) -> None:
        """End the process at once."""
        self._process.kill()
        self._process.wait()

    def fate(self) -> str:
        """Say how a process that has hung up ended."""
        self.close()
        return fate_of(self._process)

    def close(self) -> None:
        """Give the process a moment to exit, and then kill it."""
        self.connection.close()
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(_SECONDS_TO_CLOSE)
        self.kill()
        self._control.close()

    def _accept_two(self, listener: Listener) -> list[Connection]:
        """Return the process's two connections, or fewer if it dies first."""
        connections: list[Connection] = []

        def accept() -> None:
            with suppress(OSError, EOFError):
                for _ in range(2):
                    connections.append(listener.accept())

        # Accepting has no time-out, so it waits in a thread.
        thread = threading.Thread(target=accept, daemon=True)
        thread.start()
        while thread.is_alive() and self._process.poll() is None:
            thread.join(_SECONDS_BETWEEN_LOOKS)
        return connections


JobProcess = _Signalled | _Piped


def start_job_process(environment: dict[str, str]) -> JobProcess:
    """Start the kind of job process that this system allows, with these environment variables."""
    return _Signalled(environment) if has_posix_calls() else _Piped(environment)


def _connect_with_signals(stop_request: StopRequest) -> Connection:
    def note_interruption(*_: object) -> None:
        stop_request.signal = signal.SIGTERM

    signal.signal(signal.SIGUSR2, note_interruption)
    return connect_to_parent()


def _connect_with_pipes(stop_request: StopRequest) -> Connection:
    key = os.environ.pop(_KEY).encode()
    connection = Client(sys.argv[1], authkey=key)
    control = Client(sys.argv[1], authkey=key)

    def obey() -> None:
        with suppress(EOFError, OSError):
            while control.recv_bytes():
                stop_request.signal = signal.SIGTERM
        os._exit(1)  # the parent is gone

    threading.Thread(target=obey, daemon=True).start()
    return connection


def _serve() -> None:
    stop_request = StopRequest()
    connect = _connect_with_pipes if _KEY in os.environ else _connect_with_signals
    connection = connect(stop_request)

    # This imports torch, for which the parent need not wait.
    from touchline.studies.runners.jobs import attempt

    with suppress(EOFError, ConnectionError):
        while True:
            connection.send(attempt(connection.recv(), stop_request))


if __name__ == "__main__":
    _serve()
