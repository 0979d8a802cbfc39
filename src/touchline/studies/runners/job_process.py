"""A process that carries out a local runner's jobs, one after another: both of its ends.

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
    def __init__(self, environment: dict[str, str]) -> None:
        super().__init__(__name__, **environment)

    def interrupt(self) -> None:
        self.signal(
            signal.SIGUSR2
        )  # not SIGTERM, which after a scheduler's own would count as a second

    def kill(self) -> None:
        self.signal(signal.SIGKILL)


class _Piped:
    """One connection carries jobs and results. The other asks to stop, or by closing to exit."""

    def __init__(self, environment: dict[str, str]) -> None:
        key, accepted = secrets.token_hex(), list[Connection]()
        with Listener(authkey=key.encode()) as listener:
            self._process = start_python(
                __name__,
                [str(listener.address)],
                environment | {_KEY: key},
                stdin=subprocess.DEVNULL,
                creationflags=getattr(
                    subprocess, "CREATE_NEW_PROCESS_GROUP", 0
                ),  # away from Ctrl-C
            )

            def accept() -> None:
                with suppress(OSError, EOFError):
                    accepted.extend(listener.accept() for _ in range(2))

            # In a thread, as accepting has no time-out and the process may die before it connects.
            waiting = threading.Thread(target=accept, daemon=True)
            waiting.start()
            while waiting.is_alive() and self._process.poll() is None:
                waiting.join(_SECONDS_BETWEEN_LOOKS)
        if len(accepted) < 2:
            self.kill()
            raise RunError(f"A process for the runs {fate_of(self._process)} as it started.")
        self.connection, self._control = accepted

    def send(self, message: Any) -> None:
        with suppress(ConnectionError):  # receiving shows that it has died
            self.connection.send(message)

    def interrupt(self) -> None:
        with suppress(ConnectionError):
            self._control.send_bytes(b"stop")

    def kill(self) -> None:
        self._process.kill()
        self._process.wait()

    def fate(self) -> str:
        self.close()
        return fate_of(self._process)

    def close(self) -> None:
        self.connection.close()
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(_SECONDS_TO_CLOSE)
        self.kill()
        self._control.close()


JobProcess = _Signalled | _Piped


def start_job_process(environment: dict[str, str]) -> JobProcess:
    return _Signalled(environment) if has_posix_calls() else _Piped(environment)


def _connect_with_signals(stop_request: StopRequest) -> Connection:
    def note_interruption(*_: object) -> None:
        stop_request.signal = signal.SIGTERM

    signal.signal(signal.SIGUSR2, note_interruption)
    return connect_to_parent()


def _connect_with_pipes(stop_request: StopRequest) -> Connection:
    key = os.environ.pop(_KEY).encode()
    connection, control = (Client(sys.argv[1], authkey=key) for _ in range(2))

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

    from touchline.studies.runners.jobs import (
        attempt,  # it imports torch, for which the parent need not wait
    )

    with suppress(EOFError, ConnectionError):
        while True:
            connection.send(attempt(connection.recv(), stop_request))


if __name__ == "__main__":
    _serve()
