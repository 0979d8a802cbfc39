"""The versions and the hardware, on which the last bits of a result depend."""

import platform
from contextlib import suppress
from functools import cache
from importlib.metadata import PackageNotFoundError, version

import torch

from touchline import __version__

_PACKAGES = (
    "torch",
    "numpy",
    "gymnasium",
    "ale-py",
    "opencv-python-headless",
    "pettingzoo",
    "mujoco",
    "box2d",
    "gfootball",
)


@cache
def versions() -> dict[str, str]:
    """Return the versions of Python and of the installed packages that bear on a result."""
    found = {"touchline": __version__, "python": platform.python_version()}
    for name in _PACKAGES:
        with suppress(PackageNotFoundError):
            found[name] = version(name)
    return found


def platform_facts(device: torch.device, threads: int, workers: int) -> dict[str, str]:
    """Return the versions and the hardware, each under the name by which a message calls it."""
    facts = dict(versions())
    is_gpu = device.type == "cuda"
    if is_gpu:  # each card has a generator of its own, so even one of the same kind is a change
        facts["the GPU"] = f"cuda:{device.index or 0}"
    processor = torch.cpu.get_capabilities().get("cpu_name")
    facts["the processor"] = f"{processor} ({torch.backends.cpu.get_cpu_capability()})"
    facts["the device"] = torch.cuda.get_device_name(device) if is_gpu else "cpu"
    facts["threads"] = str(threads)
    facts["workers"] = str(workers)
    return facts


def differences(then: dict[str, str], now: dict[str, str]) -> list[str]:
    """Say which facts have changed. One that only one side has is no change."""
    return [
        f"{name} was {value} and is {now[name]}"
        for name, value in then.items()
        if now.get(name, value) != value
    ]
