"""Runs the ranks of one run as Ray's tasks, and starts them all again when one is lost."""

import logging
import secrets
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from touchline.base.errors import InputError, RunError
from touchline.base.references import require_extra
from touchline.envs.recipe import EnvFactory
from touchline.runs.assembly.checks import check_before_starting
from touchline.runs.assembly.inputs import Inputs
from touchline.runs.assembly.recorded import recorded_spec
from touchline.runs.identity.marks import objects_of
from touchline.runs.ranks.checks import check_for_ranks
from touchline.runs.ranks.launching import follow_with
from touchline.runs.ranks.places import LOOPBACK, Place
from touchline.runs.resuming import reopen
from touchline.runs.signals import StopRequest
from touchline.runs.spec import RunSpec
from touchline.runs.storage.run_folder import create_for
from touchline.settings.faults import validated
from touchline.studies.options import EMBEDDED, Resources
from touchline.studies.runners.jobs import Result, claim
from touchline.studies.runners.on_ray import MOST_RESTARTS, RayRunner

_SECONDS_BETWEEN_LOOKS = 0.2
_OPTIONS_OF_A_START = {
    "ranks",
    "device",
    "verbose",
    "progress",
    "save_freq",
    "checkpoint_seconds",
    "env_timeout",
    "rank_timeout",
    "restart_workers",
}

logger = logging.getLogger("touchline")


@dataclass(frozen=True)
class _RankJob:
    """One rank's part in one launch. Ray gives it its cores and any GPU, as if on its own host."""

    folder: Path
    inputs: Inputs
    marks: dict[str, Any]
    options: dict[str, Any]
    place: Place

    def __call__(self, stop_request: StopRequest) -> Result:
        import ray

        inputs = self.inputs
        place = replace(self.place, address=self.place.address or ray.util.get_node_ip_address())
        with inputs.installed():
            if place.rank > 0:
                training = follow_with(place, inputs, self.marks, stop_request)
            else:
                training = reopen(
                    self.folder,
                    marks=self.marks,
                    stop_request=stop_request,
                    place=place,
                    **inputs.for_reopening(),
                    **self.options,
                )
            training.run()
        return Result(training.status)


def start_on_ray(
    spec: RunSpec, callbacks: Sequence[Any], resources: Resources, stop_request: StopRequest
) -> Path:
    """Make a new run's folder, train until the end or a signal, and return the folder."""
    on_any_machine = spec.with_options(device="cpu")  # the ranks check their own devices
    check_before_starting(on_any_machine, callbacks)
    inputs = _inputs_of(spec, callbacks)
    runner = _runner_for(spec, resources)
    try:
        folder = create_for(spec).resolve()
        claim(spec, folder, objects_of(spec, callbacks))
        _carry_out(runner, _job_for(folder, spec, inputs, resources, None), stop_request)
    finally:
        runner.close()
    return folder


def resume_on_ray(
    folder: Path,
    ray: str | bool,
    n_timesteps: int | None = None,
    env: str | EnvFactory | None = None,
    trust: Iterable[str] = (),
    callbacks: Sequence[Any] = (),
    *,
    eval_env: str | EnvFactory | None = None,
    algo: str | type | None = None,
    **options: Any,
) -> StopRequest:
    """Go on with the run in `folder` until its end or a signal, and return what tells which.

    `ray` is a cluster's address, or True. The other arguments are those of `reopen`.
    """
    resources = validated(Resources, {"ray": ray})
    spec = recorded_spec(folder, tuple(trust), env, eval_env, algo).with_options(**options)
    check_for_ranks(spec)
    stop_request = StopRequest()
    job = _job_for(folder.resolve(), spec, _inputs_of(spec, callbacks), resources, n_timesteps)
    runner = _runner_for(spec, resources)
    try:
        _carry_out(runner, job, stop_request)
    finally:
        runner.close()
    return stop_request


def _inputs_of(spec: RunSpec, callbacks: Sequence[Any]) -> Inputs:
    inputs = replace(Inputs.of(spec, callbacks), trust=spec.trusted)
    inputs.require_sendable()
    return inputs


def _runner_for(spec: RunSpec, resources: Resources) -> RayRunner:
    require_extra("ray", "ray")
    assert resources.ray is not None
    count = spec.options.ranks or 1
    cpus, left_over = divmod(resources.cpus_per_run or count, count)
    if left_over:
        raise InputError(f"cpus_per_run is the total, which {count} ranks cannot share evenly.")
    gpus = int(spec.options.device.startswith("cuda"))
    runner = RayRunner(resources.ray, None, cpus, gpus, retries=0)
    if runner.slots < count:
        if resources.ray == EMBEDDED:
            runner.close()
            raise InputError(f"This machine has room for {runner.slots} ranks on Ray, not {count}.")
        logger.warning("Waiting for the cluster to have room for %s ranks.", count)
    return runner


def _job_for(
    folder: Path, spec: RunSpec, inputs: Inputs, resources: Resources, n_timesteps: int | None
) -> _RankJob:
    options = spec.options.model_dump(include=_OPTIONS_OF_A_START) | {"n_timesteps": n_timesteps}
    address = LOOPBACK if resources.ray == EMBEDDED else None
    place = Place(0, spec.options.ranks or 1, 0, 1, address)
    return _RankJob(folder, inputs, objects_of(spec), options, place)


def _carry_out(runner: RayRunner, job: _RankJob, stop_request: StopRequest) -> None:
    with stop_request.listening():
        for restarts in range(MOST_RESTARTS + 1):
            failure = _launch(runner, job, stop_request)
            if failure is None:
                return
            if failure.cause != "its process" or stop_request() or restarts == MOST_RESTARTS:
                raise RunError(failure.error)
            logger.warning("%s\nAll ranks start again, from the last checkpoint.", failure.error)


def _launch(runner: RayRunner, job: _RankJob, stop_request: StopRequest) -> Result | None:
    """Start all ranks, and wait for their end. Returns the failure that says most, if any."""
    file = job.folder / f".meeting-{secrets.token_hex(8)}"  # all nodes see the run's folder
    for rank in range(job.place.count):
        runner.submit(rank, replace(job, place=replace(job.place, rank=rank, meeting_file=file)))
    running = job.place.count
    has_interrupted = False
    try:
        while running:
            if stop_request() and not has_interrupted:
                has_interrupted = True
                runner.interrupt()
            for _, result in runner.collect(_SECONDS_BETWEEN_LOOKS):
                running -= 1
                if result.status == "failed":
                    return result
        return None
    finally:
        runner.kill()
        file.unlink(missing_ok=True)
