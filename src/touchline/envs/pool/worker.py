"""The program that a worker process runs: it serves one slice until the pool hangs up."""

import mmap
import os
import pickle
import select
import sys
import time
from contextlib import suppress
from typing import Any

import cloudpickle
import cv2

from touchline.base.errors import InputError, RunError
from touchline.base.global_generators import env_seed, seed_globals
from touchline.base.processes import connect_to_parent
from touchline.envs.adapters.faults import ENV_FAILURES
from touchline.envs.format.step_format import lay_out
from touchline.envs.pool.slices import EnvSlice, open_slice, serve

_SECONDS_AWAKE = 0.01


class _Server:
    def __init__(self, memory_handle: int) -> None:
        self._memory_handle = memory_handle
        self.slice: EnvSlice | None = None

    def run(self, method: str, args: tuple[Any, ...]) -> Any:
        if method == "start":
            make_env, rows, seed, needs = pickle.loads(
                args[0]
            )  # from the parent's socket, never from a file
            seed_globals(env_seed(seed, rows[0]))
            self.slice = open_slice(make_env, rows, seed, needs)
            return None
        if method == "bind":
            layout, n_envs = args
            args = (lay_out(layout, n_envs, mmap.mmap(self._memory_handle, 0)),)
        return serve(self.slice, method, args)

    def answer(self, method: str, args: tuple[Any, ...]) -> bytes:
        try:
            return cloudpickle.dumps((self.run(method, args), None))
        except (InputError, RunError) as error:
            return pickle.dumps((None, error))
        except ENV_FAILURES as error:
            return pickle.dumps((None, RunError(f"A worker failed in '{method}': {error!r}")))


def _stay_awake(requests: select.poll) -> None:
    """Waits a moment for the next request without sleeping, though giving way to any other work.

    A core that has gone idle is slow to get going again, above all in a virtual machine.
    """
    until = time.monotonic() + _SECONDS_AWAKE
    while not requests.poll(0) and time.monotonic() < until:
        os.sched_yield()


def main(memory_handle: int) -> None:
    connection, server = connect_to_parent(), _Server(memory_handle)
    cv2.setNumThreads(0)
    requests = select.poll()
    requests.register(connection, select.POLLIN)
    with suppress(EOFError, ConnectionError):
        while True:
            connection.send_bytes(server.answer(*connection.recv()))
            _stay_awake(requests)
    if server.slice is not None:
        server.slice.close()


if __name__ == "__main__":
    main(int(sys.argv[2]))
