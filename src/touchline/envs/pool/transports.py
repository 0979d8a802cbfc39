"""Where a slice runs: in this process, or in a worker over shared memory."""

import mmap
import os
import tempfile
from typing import Any, Protocol

import cloudpickle

from touchline.base.errors import InputError, RunError
from touchline.base.processes import Child
from touchline.envs.format.step_format import Layout, lay_out
from touchline.envs.pool.slices import open_slice, serve

_SECONDS_TO_START = 120


class SharedMemory:
    """A file without a name, so nothing is left behind however the processes end."""

    def __init__(self) -> None:
        in_memory = hasattr(os, "memfd_create")
        self.file = (
            os.fdopen(os.memfd_create("touchline"), "r+b")
            if in_memory
            else tempfile.TemporaryFile()
        )  # noqa: SIM115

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
        return serve(self._slice, *self._request)

    def close(self) -> None:
        self._slice.close()


class Worker:
    def __init__(
        self,
        memory: SharedMemory,
        timeout: float,
        make_env: Any,
        rows: range,
        *slice_arguments: Any,
    ) -> None:
        """An answer that takes more than `timeout` seconds counts as a hang."""
        try:
            start = cloudpickle.dumps((make_env, rows, *slice_arguments))
        except Exception as error:
            raise InputError(
                f"The env factory cannot be sent to a worker ({error}). Use vec_env='dummy'."
            ) from error
        self.rows, self._timeout = rows, timeout
        self._busy: Any = None
        self._child = Child(
            "touchline.envs.pool.worker",
            memory.file.fileno(),
            OMP_NUM_THREADS=os.getenv("OMP_NUM_THREADS", "1"),
        )
        self.send("start", start)

    def pin(self, core: int) -> None:
        os.sched_setaffinity(self._child.pid, {core})

    def bind(self, layout: Layout, n_envs: int, memory: mmap.mmap) -> None:
        self._busy = lay_out(layout, n_envs, memory).busy
        self.send("bind", layout, n_envs)

    def send(self, method: str, *args: Any) -> None:
        self._child.send((method, args))

    def receive(self) -> Any:
        limit = self._timeout if self._busy is not None else max(self._timeout, _SECONDS_TO_START)
        if not self._child.answers_within(limit):
            self._child.show_stack_and_kill()
            raise self._lost(f"hung: it gave no answer within the time-out of {limit:g} s")
        try:
            result, error = self._child.connection.recv()
        except (EOFError, ConnectionError):
            raise self._lost(self._child.fate()) from None
        if error is not None:
            raise error
        return result

    def close(self) -> None:
        self._child.close()

    def _lost(self, fate: str) -> RunError:
        first, last = self.rows[0], self.rows[-1]
        if first == last:
            return RunError(f"The worker of env {first} {fate}.")
        busy = (
            []
            if self._busy is None
            else [f", in a step of env {row}" for row in self.rows if self._busy[row]]
        )
        return RunError(f"The worker of envs {first} to {last} {fate}{''.join(busy)}.")
