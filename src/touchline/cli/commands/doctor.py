"""Show what is installed and usable, and how to mend each lack."""

import argparse
import platform
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import NamedTuple

from touchline import __version__
from touchline.base.processes import usable_cores
from touchline.base.references import install_command

_SECONDS_TO_PROBE = 120


class _Check(NamedTuple):
    name: str
    probe: Callable[[], str]  # it returns what it found, or raises
    remedy: str
    is_needed: bool = False


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add nothing, as the command takes no flags."""


def run(arguments: argparse.Namespace) -> int:
    """Print the result of each check, and return 1 if something that is needed is broken."""
    print(
        f"touchline {__version__} on Python {platform.python_version()}, {platform.system()}, "
        f"{usable_cores()} cores"
    )
    status = 0
    for check in _checks():
        try:
            print(f"  ok       {check.name:<13}{check.probe()}", flush=True)
        except Exception as error:
            verdict = "BROKEN" if check.is_needed else "missing"
            print(f"  {verdict:<9}{check.name:<13}{_reason(error)}")
            print(f"{'':24}-> {check.remedy}", flush=True)
            if check.is_needed:
                status = 1
    return status


def _checks() -> list[_Check]:
    from touchline.envs.families.football.installation import REMEDY

    reinstall = "pip install --force-reinstall"
    compiler = (
        "install gcc or clang (Debian: apt install gcc libc6-dev); small networks then train faster"
    )
    cuda = "optional: with an NVIDIA card, install a CUDA build of torch that is made for it"
    graphics = "the mujoco extra, and without a display: apt install libosmesa6"
    atari = partial(_steps, "ALE/Pong-v5", "ale-py")
    return [
        _Check("PyTorch", _torch, f"{reinstall} torch", is_needed=True),
        _Check("Atari", atari, f"{reinstall} ale-py", is_needed=True),
        _Check(
            "Video", partial(_films, "CartPole-v1"), f"{reinstall} av pygame-ce", is_needed=True
        ),
        _Check("Compiler", _compiler, compiler),
        _Check("GPU", _gpu, cuda),
        _Check("Box2D", partial(_steps, "LunarLander-v3", "box2d"), install_command("box2d")),
        _Check("MuJoCo", partial(_steps, "Hopper-v5", "mujoco"), install_command("mujoco")),
        _Check("MuJoCo video", partial(_films, "Hopper-v5"), graphics),
        _Check("Ray", partial(version, "ray"), install_command("ray")),
        _Check("W&B", partial(version, "wandb"), install_command("wandb")),
        _Check("ONNX", partial(version, "onnx"), install_command("onnx")),
        _Check("Minari", partial(version, "minari"), install_command("minari")),
        _Check("Football", _football, REMEDY),
        _Check("Display", _display, "only `enjoy` needs one; `video` does not"),
    ]


def _reason(error: Exception) -> str:
    """Return an error's first line without its own advice, as the remedy follows."""
    if isinstance(error, PackageNotFoundError):
        return f"{error.name} is not installed"
    reason = str(error)
    for end in ("\n", ": pip install", ". Install it"):
        reason = reason.partition(end)[0]
    return reason.rstrip(".")


def _torch() -> str:
    import torch

    return f"{torch.__version__}, {torch.backends.cpu.get_cpu_capability()}"


def _gpu() -> str:
    import torch

    from touchline.parts.hardware import fault_of_gpu

    if not torch.cuda.is_available():
        raise LookupError("torch sees no CUDA device")
    faults = [fault_of_gpu(index) for index in range(torch.cuda.device_count())]
    if all(faults):
        raise LookupError(faults[0])
    cards = [fault or torch.cuda.get_device_name(index) for index, fault in enumerate(faults)]
    return ", ".join(cards)


def _compiler() -> str:
    from touchline.parts.optimise.drivers.native import find_compiler, wanted_compiler

    compiler = find_compiler()
    if compiler is None:
        raise LookupError(f"{wanted_compiler()} was not found")
    result = subprocess.run([compiler, "--version"], capture_output=True, text=True, check=True)
    return result.stdout.splitlines()[0]


def _steps(env_id: str, package: str) -> str:
    from touchline.envs import Pool

    with Pool(env_id) as pool:
        pool.step([pool.action_space.sample()])
    return f"{package} {version(package)}"


def _films(env_id: str) -> str:
    """Film an env in a process of its own, since a broken graphics library may crash it."""
    with tempfile.TemporaryDirectory() as folder:
        flags = ["--env", env_id, "-n", "2", "-o", str(Path(folder) / "a.mp4")]
        command = [sys.executable, "-m", "touchline", "video", *flags]
        result = subprocess.run(command, capture_output=True, text=True, timeout=_SECONDS_TO_PROBE)
    if result.returncode:
        # The product's own error may follow a traceback, or a library's warnings.
        _, is_own, message = result.stderr.strip().rpartition("touchline: ")
        message = message if is_own else message.rpartition("\n")[2]
        raise LookupError(message or f"exit status {result.returncode}")
    return f"{env_id} was filmed"


def _football() -> str:
    _films("football/academy_empty_goal_close")
    return f"gfootball {version('gfootball')}"


def _display() -> str:
    from touchline.models.playback import has_display

    if not has_display():
        raise LookupError("DISPLAY is not set")
    return "found"
