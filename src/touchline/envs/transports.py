"""Where a slice runs: in this process, or in a worker over shared memory."""

import mmap
import os
import subprocess
import sys
import tempfile
from contextlib import suppress
from multiprocessing import Pipe
from typing import Any, Protocol

import cloudpickle

from touchline.envs.slices import open_slice
from touchline.envs.step_format import Layout, lay_out
from touchline.errors import InputError, RunError

_SECONDS_TO_CLOSE = 3


class SharedMemory:
    """A file without a name, so nothing is left behind however the processes end."""

    def __init__(self) -> None:
        in_memory = hasattr(os, "memfd_create")
        self.file = os.fdopen(os.memfd_create("touchline"), "r+b") if in_memory else tempfile.TemporaryFile()  # noqa: SIM115

    def allocate(self, size: int) -> mmap.mmap:
        self.file.truncate(size)
        return mmap.mmap(self.file.fileno(), size)


class Transport(Protocol):
    def bind(self, layout: Layout, n_envs: int, memory: mmap.mmap) -> None:
        """Show the slice the arrays. Like `send`, it is answered through `receive`."""

    def send(self, method: str, *args: Any) -> None:
        """Ask for a method of the slice to be run."""

    def receive(self) -> Any:
        """What the method returned."""

    def close(self) -> None: ...


class InProcess:
    def __init__(self, *slice_arguments: Any) -> None:
        self._slice = open_slice(*slice_arguments)

    def bind(self, layout: Layout, n_envs: int, memory: mmap.mmap) -> None:
        self.send("bind", lay_out(layout, n_envs, memory))

    def send(self, method: str, *args: Any) -> None:
        self._request = method, args

    def receive(self) -> Any:
        method, args = self._request
        return getattr(self._slice, method)(*args)

    def close(self) -> None:
        self._slice.close()


class Worker:
    """A fresh interpreter. Unlike multiprocessing's, it does not import the user's script, and with it torch."""

    def __init__(self, memory: SharedMemory, make_env: Any, rows: range, *slice_arguments: Any) -> None:
        try:
            start = cloudpickle.dumps((make_env, rows, *slice_arguments))
        except Exception as error:
            raise InputError(f"The env factory cannot be sent to a worker ({error}). Use vec_env='dummy'.") from error
        self._rows = rows
        self._connection, theirs = Pipe()
        handles = theirs.fileno(), memory.file.fileno()
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "touchline.envs.worker", *map(str, handles)],
            stdin=subprocess.PIPE,  # never written to: its closing tells the worker that this process is gone
            pass_fds=handles,
            process_group=0,  # out of reach of the terminal's Ctrl-C
            env={"OMP_NUM_THREADS": "1", **os.environ, "PYTHONPATH": os.pathsep.join(map(str, sys.path))},
        )
        theirs.close()
        self.send("start", start)

    def pin(self, core: int) -> None:
        os.sched_setaffinity(self._process.pid, {core})

    def bind(self, layout: Layout, n_envs: int, memory: mmap.mmap) -> None:
        self.send("bind", layout, n_envs)

    def send(self, method: str, *args: Any) -> None:
        with suppress(ConnectionError):  # `receive` reports a dead worker
            self._connection.send((method, args))

    def receive(self) -> Any:
        try:
            result, error = self._connection.recv()
        except (EOFError, ConnectionError):
            code = self._process.wait()
            fate = f"was killed by signal {-code}" if code < 0 else f"exited with code {code}"
            first, last = self._rows[0], self._rows[-1]
            envs = f"env {first}" if first == last else f"envs {first} to {last}"
            raise RunError(f"The worker of {envs} {fate}.") from None
        if error is not None:
            raise error
        return result

    def close(self) -> None:
        self._connection.close()
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(_SECONDS_TO_CLOSE)
        self._process.kill()
        self._process.communicate()
