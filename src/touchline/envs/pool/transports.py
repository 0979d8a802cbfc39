"""Where a slice runs: in this process, or in a worker over shared memory."""

import mmap
import os
import tempfile
from collections.abc import Callable
from typing import IO, Any, NamedTuple, Protocol

import cloudpickle
import numpy as np

from touchline.base.errors import InputError, RunError
from touchline.base.processes import Child
from touchline.envs.adapters.env_slice import EnvSlice
from touchline.envs.adapters.protocol import BatchedFactory, MakeEnv, Slice
from touchline.envs.format.step_format import Needs, StepArrays
from touchline.envs.pool import requests
from touchline.envs.pool.requests import Arguments, Request

_SECONDS_TO_START = 120


class SlicePlan(NamedTuple):
    """All that is needed to make the envs of some of a pool's rows."""

    make_env: MakeEnv
    rows: range
    seed: int
    needs: Needs

    def open(self) -> Slice:
        """Make the slice, as one batch if the factory offers that."""
        if isinstance(self.make_env, BatchedFactory):
            return self.make_env.make_slice(self.rows, self.seed, self.needs)
        return EnvSlice(self.make_env, self.rows, self.seed, self.needs)


class SharedMemory:
    """A file without a name, so that nothing is left behind however the processes end."""

    def __init__(self) -> None:
        self.file = _open_nameless_file()

    def allocate(self, size: int) -> mmap.mmap:
        """Give the file `size` bytes of zeros, and map them."""
        self.file.truncate(size)
        return mmap.mmap(self.file.fileno(), size)


class Transport(Protocol):
    """Carries requests to one slice. Each `bind` and `send` is followed by one `receive`."""

    rows: range

    def bind(self, arrays: StepArrays) -> None:
        """Ask the slice to take up the pool's arrays."""

    def send(
        self, request: Request[Arguments, Any], /, *args: Arguments.args, **kwargs: Arguments.kwargs
    ) -> None:
        """Ask for `request(slice, *args, **kwargs)` to be run."""

    def receive(self) -> Any:
        """Return the result of the last request, or raise its error."""

    def close(self) -> None:
        """Close the slice, and end any process that it ran in."""


class InProcess:
    """Runs a slice in this process. The work is done when its result is asked for."""

    _pending: tuple[Callable[..., Any], tuple[Any, ...], dict[str, Any]]

    def __init__(self, plan: SlicePlan) -> None:
        self.rows = plan.rows
        self.slice = plan.open()

    def bind(self, arrays: StepArrays) -> None:
        """Ask the slice to take up the pool's own arrays."""
        self.send(requests.bind, arrays)

    def send(
        self, request: Request[Arguments, Any], /, *args: Arguments.args, **kwargs: Arguments.kwargs
    ) -> None:
        """Keep the request for `receive`."""
        self._pending = (request, args, kwargs)

    def receive(self) -> Any:
        """Run the last request, and return its result."""
        request, args, kwargs = self._pending
        return request(self.slice, *args, **kwargs)

    def close(self) -> None:
        """Close the slice."""
        self.slice.close()


class Worker:
    """Runs a slice in a child process, whose program is `worker.py`.

    The first `receive` waits for the envs to be made. An answer that takes more than `timeout`
    seconds counts as a hang.
    """

    def __init__(self, plan: SlicePlan, memory: SharedMemory, timeout: float) -> None:
        try:
            pickled_plan = cloudpickle.dumps(plan)
        except Exception as error:
            raise InputError(
                f"The env factory cannot be sent to a worker ({error}). Use vec_env='dummy'."
            ) from error
        self.rows = plan.rows
        self._timeout = timeout
        self._descriptor = memory.file.fileno()  # the child inherits it under the same number
        self._busy: np.ndarray | None = None  # [env], once the arrays are bound
        threads = os.getenv("OMP_NUM_THREADS", "1")
        self._child = Child("touchline.envs.pool.worker", self._descriptor, OMP_NUM_THREADS=threads)
        self._child.send(pickled_plan)

    def pin(self, core: int) -> None:
        """Keep the process on one core."""
        os.sched_setaffinity(self._child.pid, {core})

    def bind(self, arrays: StepArrays) -> None:
        """Ask the worker to map the shared memory in which `arrays` lie."""
        self._busy = arrays.busy
        self.send(requests.bind_shared, arrays.layout, arrays.n_envs, self._descriptor)

    def send(
        self, request: Request[Arguments, Any], /, *args: Arguments.args, **kwargs: Arguments.kwargs
    ) -> None:
        """Send the request, on which the worker starts at once."""
        self._child.send((request, args, kwargs))

    def receive(self) -> Any:
        """Wait for the answer. Raise `RunError` if the worker has died or hangs."""
        limit = self._timeout
        if self._busy is None:  # the worker is still importing, or making its envs
            limit = max(limit, _SECONDS_TO_START)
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
        """Hang up, which ends the process."""
        self._child.close()

    def _lost(self, fate: str) -> RunError:
        """Make the error for a worker that is gone, with the env that it was stepping."""
        first = self.rows[0]
        last = self.rows[-1]
        if first == last:
            return RunError(f"The worker of env {first} {fate}.")
        message = f"The worker of envs {first} to {last} {fate}"
        for row in self.rows:
            if self._busy is not None and self._busy[row]:
                message += f", in a step of env {row}"
        return RunError(f"{message}.")


def _open_nameless_file() -> IO[bytes]:
    if hasattr(os, "memfd_create"):
        return os.fdopen(os.memfd_create("touchline"), "r+b")
    return tempfile.TemporaryFile()
