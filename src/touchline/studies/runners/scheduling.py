"""Keeps a runner's slots full."""

import math
import re
from collections.abc import Callable, Iterator
from contextlib import closing
from typing import Any

import torch

from touchline.base.errors import InputError
from touchline.base.processes import usable_cores
from touchline.base.references import require_extra
from touchline.parts.hardware import choose_device
from touchline.runs.signals import StopRequest
from touchline.runs.spec import RunSpec
from touchline.studies.options import AS_MANY_AS_FIT, Resources
from touchline.studies.runners.jobs import Job, Result, Runner
from touchline.studies.runners.local import LocalRunner
from touchline.studies.runners.on_ray import RayRunner

_SECONDS_BETWEEN_LOOKS = 0.2


def on_the_cpu(spec: RunSpec) -> RunSpec:
    """For the checks of the process that hands runs out. It may have no GPU, and must hold none."""
    return spec.with_options(device="cpu", compile="off")


def check_resources(resources: Resources, device: str) -> None:
    """Whether a node of Ray's has the device is checked there, when a run starts."""
    gpus, card = resources.gpus_per_run, re.fullmatch(r"cuda(?::([0-9]+))?", device)
    if device != "auto" and not card:
        choose_device(device)
    # Counting the cards, unlike choosing one, does not start CUDA.
    if card and resources.ray is None and int(card[1] or 0) >= (cards := torch.cuda.device_count()):
        raise InputError(f"The device '{device}' is not available: torch sees {cards} GPUs.")
    if resources.ray is not None:
        if card and not gpus:
            raise InputError("On Ray a run sees no GPU unless it asks for one: add --gpus-per-run.")
        if card and int(card[1] or 0) >= math.ceil(gpus):
            raise InputError(
                "On Ray a run sees only its own GPUs, numbered from 0. Use --device cuda."
            )
        if gpus > 1 and not gpus.is_integer():
            raise InputError(f"--gpus-per-run is {gpus:g}. Above 1, Ray takes only whole numbers.")
        require_extra("ray", "ray", needed_by="--ray")
    elif resources.gpus_per_run:
        raise InputError(
            "--gpus-per-run needs --ray, which hands GPUs out. Without it, runs share --device."
        )
    elif (resources.cpus_per_run or 1) > usable_cores():
        raise InputError(
            f"--cpus-per-run is {resources.cpus_per_run}, and this machine has {usable_cores()} cores."
        )


def carry_out(
    next_job: Callable[[], tuple[Any, Job] | None], resources: Resources, stop_request: StopRequest
) -> Iterator[tuple[Any, Result]]:
    """Yields each job's key and result as it ends. After a signal, no job is begun and those under way are stopped."""
    with closing(_runner(resources)) as runner, stop_request.listening():
        running, is_stopping = 0, False
        while True:
            while running < runner.slots and not stop_request() and (job := next_job()):
                runner.submit(*job)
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


def local_slots(resources: Resources) -> int:
    return _most_jobs(resources) or usable_cores() // (resources.cpus_per_run or 1)


def _most_jobs(resources: Resources) -> int | None:
    return None if resources.n_jobs == AS_MANY_AS_FIT else resources.n_jobs


def _runner(resources: Resources) -> Runner:
    cpus = resources.cpus_per_run or 1
    if resources.ray is not None:
        return RayRunner(resources.ray, _most_jobs(resources), cpus, resources.gpus_per_run)
    return LocalRunner(local_slots(resources), cpus)
