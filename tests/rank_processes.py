"""Processes that run a test's function as the other ranks, as if torchrun had started them all.

They serve many tests, as each would otherwise wait for torch to be imported.
"""

import os
import pickle
import socket
import traceback
from contextlib import chdir, suppress
from pathlib import Path

import cloudpickle

from touchline.base.processes import Child, connect_to_parent, with_environment


class Launcher:
    def __init__(self):
        import torch.distributed as dist

        listener = socket.create_server(("127.0.0.1", 0))
        self.port = listener.getsockname()[1]
        self.store = dist.TCPStore(
            "127.0.0.1", self.port, is_master=True, master_listen_fd=listener.detach()
        )
        self.children = []

    def __call__(self, function, count=2, **variables):
        """Return what `function()` returns or raises on each rank. This process is rank 0."""
        while len(self.children) < count - 1:
            self.children.append(Child("rank_processes", OMP_NUM_THREADS="1"))
        variables |= {
            "MASTER_ADDR": "127.0.0.1",
            "MASTER_PORT": str(self.port),
            "WORLD_SIZE": str(count),
            "LOCAL_WORLD_SIZE": str(count),
            "TORCHELASTIC_USE_AGENT_STORE": "True",
        }
        others = self.children[: count - 1]
        for rank, child in enumerate(others, 1):
            child.send((cloudpickle.dumps(function), rank, Path.cwd(), variables))
        results = [as_rank(function, 0, variables)]
        for child in others:
            if not child.answers_within(60):
                self.close()
                raise AssertionError(f"A rank hangs, after rank 0 gave {results[0]!r}.")
            results.append(pickle.loads(child.connection.recv_bytes()))
        return results

    def close(self):
        while self.children:
            self.children.pop().close()


def as_rank(function, rank, variables):
    from touchline.runs.ranks import restarts

    restarts._times_asked.clear()  # as in a new process
    with with_environment(**variables, RANK=str(rank), LOCAL_RANK=str(rank)):
        try:
            return function()
        except Exception as error:
            if rank:
                error.add_note(traceback.format_exc())
            traceback.clear_frames(error.__traceback__)
            return error


def own_rank():
    return int(os.environ.get("RANK", 0))


def succeeded(results):
    for result in results:
        if isinstance(result, Exception):
            raise result
    return results


if __name__ == "__main__":
    connection = connect_to_parent()
    with suppress(EOFError):
        while True:
            pickled, rank, folder, variables = connection.recv()
            with chdir(folder):
                result = as_rank(pickle.loads(pickled), rank, variables)
            connection.send_bytes(pickle.dumps(result))  # `send` would put tensors in shared memory
