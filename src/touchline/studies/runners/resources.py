"""Check the cores and GPUs that runs ask for, in the process that hands the runs out.

That process may have no GPU, and must hold none.
"""

import math
import re

import torch

from touchline.base.errors import InputError
from touchline.base.processes import usable_cores
from touchline.base.references import require_extra
from touchline.parts.hardware import choose_device
from touchline.runs.spec import RunSpec
from touchline.studies.options import AS_MANY_AS_FIT, Resources


def on_the_cpu(spec: RunSpec) -> RunSpec:
    """Return the spec in a form that can be checked without starting CUDA."""
    return spec.with_options(device="cpu", compile="off")


def most_jobs(resources: Resources) -> int | None:
    """Return the user's limit on the jobs at once, if there is one."""
    return None if resources.n_jobs == AS_MANY_AS_FIT else resources.n_jobs


def local_slots(resources: Resources) -> int:
    """Return the number of jobs that this machine runs at once."""
    return most_jobs(resources) or usable_cores() // (resources.cpus_per_run or 1)


def check_resources(resources: Resources, device: str) -> None:
    """Refuse what no run could have. A node of Ray's checks its own device when a run starts."""
    cuda = re.fullmatch(r"cuda(?::([0-9]+))?", device)
    card = int(cuda[1] or 0) if cuda else None
    if card is None and device != "auto":
        choose_device(device)
    if resources.ray is None:
        _check_on_this_machine(resources, device, card)
    else:
        _check_on_ray(resources.gpus_per_run, card)


def _check_on_this_machine(resources: Resources, device: str, card: int | None) -> None:
    if card is not None:
        cards = torch.cuda.device_count()  # unlike choosing a card, this does not start CUDA
        if card >= cards:
            raise InputError(f"The device '{device}' is not available: torch sees {cards} GPUs.")
    if resources.gpus_per_run:
        raise InputError(
            "--gpus-per-run needs --ray, which hands GPUs out. Without it, runs share --device."
        )
    cpus = resources.cpus_per_run or 1
    if cpus > usable_cores():
        raise InputError(f"--cpus-per-run is {cpus}, and this machine has {usable_cores()} cores.")


def _check_on_ray(gpus: float, card: int | None) -> None:
    if card is not None and not gpus:
        raise InputError("On Ray a run sees no GPU unless it asks for one: add --gpus-per-run.")
    if card is not None and card >= math.ceil(gpus):
        raise InputError("On Ray a run sees only its own GPUs, numbered from 0. Use --device cuda.")
    if gpus > 1 and not gpus.is_integer():
        raise InputError(f"--gpus-per-run is {gpus:g}. Above 1, Ray takes only whole numbers.")
    require_extra("ray", "ray", needed_by="--ray")
