"""The program that a worker process runs: it serves one slice until the pool hangs up."""

import os
import pickle
import select
import time
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any

import cloudpickle
import cv2

from touchline.base.errors import InputError, RunError
from touchline.base.global_generators import env_seed, seed_globals
from touchline.base.processes import connect_to_parent
from touchline.envs.adapters.faults import ENV_FAILURES
from touchline.envs.adapters.protocol import Slice
from touchline.envs.format.infos import DEEPEST_WALK, Info, stand_in
from touchline.envs.format.step_format import Report
from touchline.envs.pool.transports import SlicePlan

_SECONDS_AWAKE = 0.01


class _Server:
    """Answers a pool. The first message is a pickled `SlicePlan`, and the rest are requests."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._slice: Slice | None = None
        self._incoming = select.poll()
        self._incoming.register(connection, select.POLLIN)

    def serve(self) -> None:
        """Answer each message until the pool hangs up, and then close the envs."""
        with suppress(EOFError, ConnectionError):
            self._answer(self.start, self._connection.recv())
            while True:
                self._stay_awake()
                request, args, kwargs = self._connection.recv()
                self._answer(request, self._slice, *args, **kwargs)
        if self._slice is not None:
            self._slice.close()

    def start(self, pickled_plan: bytes) -> None:
        """Make the envs. The plan comes from the parent's socket, never from a file."""
        plan: SlicePlan = pickle.loads(pickled_plan)
        seed_globals(env_seed(plan.seed, plan.rows[0]))
        self._slice = plan.open()

    def _answer(self, work: Callable[..., Any], /, *args: Any, **kwargs: Any) -> None:
        """Do the work, and send back the pair of its result and its error."""
        try:
            answer = _pickle_result(work(*args, **kwargs))
        except (InputError, RunError) as error:
            answer = pickle.dumps((None, error))
        except ENV_FAILURES as error:
            failure = RunError(f"A worker failed in '{work.__name__}': {error!r}")
            answer = pickle.dumps((None, failure))
        self._connection.send_bytes(answer)

    def _stay_awake(self) -> None:
        """Wait a moment for the next request without sleeping, but give way to any other work.

        A core that has gone idle is slow to get going again, above all in a virtual machine.
        """
        deadline = time.monotonic() + _SECONDS_AWAKE
        while not self._incoming.poll(0) and time.monotonic() < deadline:
            os.sched_yield()


def _pickle_result(result: Any) -> bytes:
    """Pickle a result, with no error beside it. No entry of an info can make a step fail."""
    try:
        return cloudpickle.dumps((result, None))
    except Exception:
        if not isinstance(result, Report):
            raise
    last_infos = [episode.info for episode in result.episodes]
    for info in (*result.infos, *result.step_infos, *last_infos):
        if info is not None:
            _replace_unpicklable(info)
    return cloudpickle.dumps((result, None))


def _replace_unpicklable(info: Info, depth: int = 0) -> None:
    """Give a stand-in to each entry that cannot be pickled. The info is a copy of the env's."""
    for key, value in info.items():
        if type(value) is dict and depth < DEEPEST_WALK:
            _replace_unpicklable(value, depth + 1)
            continue
        try:
            cloudpickle.dumps(value)
        except Exception:
            info[key] = stand_in(value)


def main() -> None:
    """Serve the pool that started this process."""
    connection = connect_to_parent()
    cv2.setNumThreads(0)
    _Server(connection).serve()


if __name__ == "__main__":
    main()
