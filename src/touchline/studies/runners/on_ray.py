"""Run jobs on Ray.

Ray starts a job again elsewhere if its node dies, so every node must see the log folder.
"""

import logging
import os
import secrets
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from ipaddress import ip_address
from pathlib import Path
from typing import Any

import cloudpickle

from touchline.base.errors import InputError, RunError
from touchline.base.processes import usable_cores, with_environment
from touchline.runs.signals import StopRequest
from touchline.studies.options import EMBEDDED
from touchline.studies.runners.jobs import Job, Result, attempt

MOST_RESTARTS = 20
# Ray keeps a process's first token, so all the clusters that one process starts must share it.
_TOKEN = secrets.token_hex()

logger = logging.getLogger("touchline")


@contextmanager
def embedded_ray(cpus: int) -> Iterator[str]:
    """Start a one-node cluster that listens on loopback and contacts nobody. Yield its address."""
    import ray

    if ray.is_initialized():
        raise InputError("This process is on a Ray already. Give that one's address, or 'auto'.")
    token = os.environ.get("RAY_AUTH_TOKEN", _TOKEN)
    with (
        tempfile.TemporaryDirectory() as home,
        with_environment(RAY_USAGE_STATS_ENABLED="0", RAY_AUTH_TOKEN=token),
        _on_loopback(),
    ):
        # Without this file in its home, the head asks cloud metadata services where it is, even
        # with its statistics off.
        (Path(home) / "ray_bootstrap_config.yaml").write_text("{}")
        with with_environment(HOME=home):
            context: Any = ray.init(
                EMBEDDED, num_cpus=cpus, include_dashboard=False, logging_level=logging.ERROR
            )
        try:
            yield context.address_info["gcs_address"]
        finally:
            ray.shutdown()


@contextmanager
def _on_loopback() -> Iterator[None]:
    """Have Ray take the loopback address for this machine's, here and in what it starts."""
    import ray
    from ray._private import ray_constants

    # Ray reads the variable only when it is imported, which a user's script may have done.
    before = ray_constants.ENABLE_RAY_CLUSTER
    ray_constants.ENABLE_RAY_CLUSTER = False
    try:
        with with_environment(RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER="0"):
            address = ray.util.get_node_ip_address()
            if not ip_address(address).is_loopback:
                raise RunError(f"Ray {ray.__version__} would listen on {address}, not on loopback.")
            yield
    finally:
        ray_constants.ENABLE_RAY_CLUSTER = before


class RayRunner:
    """A `Runner` that gives each job `cpus` and `gpus`, and runs up to `most` at once.

    Ray starts a job whose process has died again, up to `retries` times.
    """

    def __init__(
        self, address: str, most: int | None, cpus: int, gpus: float, retries: int = MOST_RESTARTS
    ) -> None:
        self._most = most or sys.maxsize
        self._cpus = cpus
        self._gpus = gpus
        self._connection = ExitStack()
        self._running: dict[Any, Any] = {}  # the key of each task's job
        self._environment = {"TOUCHLINE_CORES": str(cpus)}
        if not gpus:  # Ray hides the other cards only from a task that has asked for one
            self._environment["CUDA_VISIBLE_DEVICES"] = ""
        if address == EMBEDDED:
            self._environment["HOME"] = str(Path.home())
        self._ray = self._connect(address)
        if not self._room():
            needs = f"{cpus} CPUs and {gpus:g} GPUs"
            if address == EMBEDDED:
                self.close()
                raise InputError(f"This machine has no room for a run with {needs}.")
            logger.warning("Waiting for a node with %s.", needs)
        as_task = self._ray.remote(num_cpus=cpus, num_gpus=gpus, max_retries=retries)
        self._task = as_task(_attempt_on_a_node)

    @property
    def slots(self) -> int:
        """The jobs that fit on the living nodes. It is at least 1, so that a cluster can grow."""
        return max(min(self._room(), self._most), 1)

    def submit(self, key: Any, job: Job) -> None:
        """Start a job, in this process's folder and with its import paths."""
        message = cloudpickle.dumps(job)
        import_paths = [str(Path(entry).resolve()) for entry in sys.path]
        task = self._task.remote(message, str(Path.cwd()), import_paths, self._environment)
        self._running[task] = key

    def collect(self, seconds: float) -> list[tuple[Any, Result]]:
        """Wait at most that long for a job to end, and return its key and result."""
        ready, _ = self._ray.wait(list(self._running), timeout=seconds)
        return [(self._running.pop(task), self._result(task)) for task in ready]

    def interrupt(self) -> None:
        """Ask the jobs to save and stop. To a run, this is Ctrl-C."""
        for task in self._running:
            self._ray.cancel(task)

    def kill(self) -> None:
        """End all jobs at once, with their processes."""
        for task in self._running:
            self._ray.cancel(task, force=True)
        self._running.clear()

    def close(self) -> None:
        """End all jobs, and leave the cluster unless this process had joined it before."""
        self.kill()
        self._connection.close()

    def _connect(self, address: str) -> Any:
        """Join or start the cluster, and return the module `ray`."""
        if address == EMBEDDED:
            self._connection.enter_context(embedded_ray(usable_cores()))
        import ray

        if not ray.is_initialized():
            try:
                self._connection.enter_context(ray.init(address, logging_level=logging.ERROR))
            except (ConnectionError, ValueError, RuntimeError) as error:
                raise InputError(f"Cannot join Ray at '{address}': {error}") from error
        return ray

    def _room(self) -> int:
        nodes = [node["Resources"] for node in self._ray.nodes() if node["Alive"]]
        return sum(map(self._room_on, nodes))

    def _room_on(self, node: dict[str, float]) -> int:
        jobs = node.get("CPU", 0) // self._cpus
        if self._gpus:
            jobs = min(jobs, node.get("GPU", 0) / self._gpus)
        return int(jobs)

    def _result(self, task: Any) -> Result:
        try:
            return self._ray.get(task)
        except self._ray.exceptions.TaskCancelledError:
            return Result("interrupted")
        except self._ray.exceptions.RayError as error:
            return Result("failed", str(error), cause="its process")


def _attempt_on_a_node(
    message: bytes, folder: str, import_paths: list[str], environment: dict[str, str]
) -> Result:
    """Carry out a job, which is unpickled only once the user's modules can be found."""
    with suppress(OSError):
        os.chdir(folder)
    sys.path.extend(path for path in import_paths if path not in sys.path)
    with with_environment(**environment):  # Ray may give this process to another task afterwards
        return attempt(message, StopRequest())
