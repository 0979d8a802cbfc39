"""Keep a runner's slots full."""

from collections.abc import Callable, Iterator
from contextlib import closing
from typing import Any

from touchline.runs.signals import StopRequest
from touchline.studies.options import Resources
from touchline.studies.runners.jobs import Job, Result, Runner
from touchline.studies.runners.local import LocalRunner
from touchline.studies.runners.on_ray import RayRunner
from touchline.studies.runners.resources import local_slots, most_jobs

_SECONDS_BETWEEN_LOOKS = 0.2

NextJob = Callable[[], tuple[Any, Job] | None]
"""Gives a key and a job, or None if there is none for the moment."""


def carry_out(
    next_job: NextJob, resources: Resources, stop_request: StopRequest
) -> Iterator[tuple[Any, Result]]:
    """Run jobs until there are no more, and yield each one's key and result as it ends.

    After a signal no job is begun, and those under way are stopped.
    """
    with closing(_runner(resources)) as runner, stop_request.listening():
        running = 0
        is_stopping = False
        while True:
            while running < runner.slots and not stop_request():
                key_and_job = next_job()
                if key_and_job is None:
                    break
                runner.submit(*key_and_job)
                running += 1
            if not running:
                return
            if stop_request() and not is_stopping:
                is_stopping = True
                runner.interrupt()
            for key, result in runner.collect(_SECONDS_BETWEEN_LOOKS):
                running -= 1
                if result.status == "interrupted" and not stop_request():
                    result = Result("failed", "A signal stopped its process.", cause="its process")
                yield key, result


def _runner(resources: Resources) -> Runner:
    cpus = resources.cpus_per_run or 1
    if resources.ray is not None:
        return RayRunner(resources.ray, most_jobs(resources), cpus, resources.gpus_per_run)
    return LocalRunner(local_slots(resources), cpus)
