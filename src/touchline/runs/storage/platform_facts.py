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
    found = {"touchline": __version__, "python": platform.python_version()}
    for name in _PACKAGES:
        with suppress(PackageNotFoundError):
            found[name] = version(name)
    return found


def platform_facts(device: torch.device, threads: int, workers: int) -> dict[str, str]:
    processor = f"{torch.cpu.get_capabilities().get('cpu_name')} ({torch.backends.cpu.get_cpu_capability()})"
    name = torch.cuda.get_device_name(device) if device.type == "cuda" else "cpu"
    # Each card has a generator of its own, so even one of the same kind is a change.
    card = {"the GPU": f"cuda:{device.index or 0}"} if device.type == "cuda" else {}
    return {
        **versions(),
        **card,
        "the processor": processor,
        "the device": name,
        "threads": str(threads),
        "workers": str(workers),
    }


def differences(then: dict[str, str], now: dict[str, str]) -> list[str]:
    return [
        f"{name} was {value} and is {now[name]}"
        for name, value in then.items()
        if now.get(name, value) != value
    ]
