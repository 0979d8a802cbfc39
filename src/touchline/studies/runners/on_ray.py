"""Runs jobs on Ray. It starts a job again elsewhere if its node dies, so every node must see the log folder."""

import logging
import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import cloudpickle

from touchline.base.errors import InputError
from touchline.base.processes import usable_cores
from touchline.runs.signals import StopRequest
from touchline.studies.options import EMBEDDED
from touchline.studies.runners.jobs import Job, Result, attempt

_MOST_RESTARTS = 20


@contextmanager
def embedded_ray(cpus: int) -> Iterator[str]:
    """A one-node cluster that listens on loopback and contacts nobody. Gives its address."""
    with tempfile.TemporaryDirectory() as home:
        # Without this file in its home, the head asks cloud metadata services where it is, statistics or not.
        (Path(home) / "ray_bootstrap_config.yaml").write_text("{}")
        with _environment(RAY_USAGE_STATS_ENABLED="0", RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0"):
            import ray

            with _environment(HOME=home):
                context: Any = ray.init(
                    EMBEDDED, num_cpus=cpus, include_dashboard=False, logging_level=logging.ERROR
                )
            try:
                yield context.address_info["gcs_address"]
            finally:
                ray.shutdown()


@contextmanager
def _environment(**values: str) -> Iterator[None]:
    before = {name: os.environ[name] for name in values if name in os.environ}
    os.environ.update(values)
    try:
        yield
    finally:
        for name in values:
            os.environ.pop(name, None)
        os.environ.update(before)


class RayRunner:
    def __init__(self, address: str, most: int | None, cpus: int, gpus: float) -> None:
        self._most, self._cpus, self._gpus = most or sys.maxsize, cpus, gpus
        self._connection, self._running = ExitStack(), dict[Any, Any]()
        self._environment = {"TOUCHLINE_CORES": str(cpus)}
        if not gpus:  # Ray hides the other cards only from a task that has asked for one
            self._environment["CUDA_VISIBLE_DEVICES"] = ""
        if address == EMBEDDED:
            self._connection.enter_context(embedded_ray(usable_cores()))
            self._environment["HOME"] = str(Path.home())
        import ray

        self._ray = ray
        if not ray.is_initialized():
            try:
                self._connection.enter_context(ray.init(address, logging_level=logging.ERROR))
            except (ConnectionError, ValueError, RuntimeError) as error:
                raise InputError(f"Cannot join Ray at '{address}': {error}") from error
        if not self._room():
            if address == EMBEDDED:
                self.close()
                raise InputError(
                    f"This machine has no room for a run with {cpus} CPUs and {gpus:g} GPUs."
                )
            logging.getLogger("touchline").warning(
                "Waiting for a node with %s CPUs and %g GPUs.", cpus, gpus
            )
        self._task = ray.remote(num_cpus=cpus, num_gpus=gpus, max_retries=_MOST_RESTARTS)(
            _on_a_node
        )

    @property
    def slots(self) -> int:
        return max(min(self._room(), self._most), 1)

    def submit(self, key: Any, job: Job) -> None:
        places = str(Path.cwd()), [str(Path(entry).resolve()) for entry in sys.path]
        self._running[self._task.remote(cloudpickle.dumps(job), *places, self._environment)] = key

    def collect(self, seconds: float) -> list[tuple[Any, Result]]:
        ready = self._ray.wait(list(self._running), timeout=seconds)[0]
        return [(self._running.pop(task), self._result(task)) for task in ready]

    def interrupt(self) -> None:
        for task in self._running:
            self._ray.cancel(task)  # to the run, this is Ctrl-C

    def close(self) -> None:
        for task in self._running:
            self._ray.cancel(task, force=True)
        self._connection.close()

    def _room(self) -> int:
        def on(node: dict[str, float]) -> float:
            return min(
                node.get("CPU", 0) // self._cpus,
                node.get("GPU", 0) / self._gpus if self._gpus else sys.maxsize,
            )

        return sum(int(on(node["Resources"])) for node in self._ray.nodes() if node["Alive"])

    def _result(self, task: Any) -> Result:
        try:
            return self._ray.get(task)
        except self._ray.exceptions.TaskCancelledError:
            return Result("interrupted")
        except self._ray.exceptions.RayError as error:
            return Result("failed", str(error), cause="its process")


def _on_a_node(
    message: bytes, folder: str, import_paths: list[str], environment: dict[str, str]
) -> Result:
    """The job is unpacked only once the user's modules can be found."""
    with suppress(OSError):
        os.chdir(folder)
    sys.path.extend(path for path in import_paths if path not in sys.path)
    with _environment(**environment):  # Ray may give this process to another task
        return attempt(message, StopRequest())
