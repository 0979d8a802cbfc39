"""Show what is installed and usable, and how to mend each lack."""

import argparse
import os
import platform
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from importlib.metadata import version
from pathlib import Path

from touchline import __version__

_SECONDS_TO_PROBE = 120
_EXTRAS = {"Ray": "ray", "W&B": "wandb", "ONNX": "onnx"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """It takes none."""


def run(arguments: argparse.Namespace) -> int:
    from touchline.base.processes import usable_cores
    from touchline.base.references import install_command
    from touchline.envs.families.football.installation import REMEDY

    print(
        f"touchline {__version__} on Python {platform.python_version()}, {platform.system()}, {usable_cores()} cores"
    )
    reinstall = "pip install --force-reinstall"
    # A name, a probe that returns what it found or raises, the remedy, and whether Touchline needs it.
    checks: list[tuple[str, Callable[[], str], str, bool]] = [
        ("PyTorch", _torch, f"{reinstall} torch", True),
        ("Atari", lambda: _steps("ALE/Pong-v5", "ale-py"), f"{reinstall} ale-py", True),
        ("Video", lambda: _films("CartPole-v1"), f"{reinstall} av pygame-ce", True),
        (
            "Compiler",
            _compiler,
            "install g++ (Debian: apt install g++); small networks then train faster",
            False,
        ),
        (
            "GPU",
            _gpu,
            "optional: with an NVIDIA card, install a CUDA build of torch that is made for it",
            False,
        ),
        ("Box2D", lambda: _steps("LunarLander-v3", "box2d"), install_command("box2d"), False),
        ("MuJoCo", lambda: _steps("Hopper-v5", "mujoco"), install_command("mujoco"), False),
        (
            "MuJoCo video",
            lambda: _films("Hopper-v5"),
            "the mujoco extra, and without a display: apt install libosmesa6",
            False,
        ),
        *(
            (name, partial(version, package), install_command(package), False)
            for name, package in _EXTRAS.items()
        ),
        ("Football", _football, REMEDY, False),
        ("Display", _display, "only `enjoy` needs one; `video` does not", False),
    ]
    healthy = True
    for name, probe, remedy, needed in checks:
        try:
            print(f"  ok       {name:<13}{probe()}", flush=True)
        except Exception as error:
            healthy &= not needed
            reason = (
                str(error)
                .partition("\n")[0]
                .partition(": pip install")[0]
                .partition(". Install it")[0]
                .rstrip(".")
            )
            print(
                f"  {'BROKEN' if needed else 'missing':<9}{name:<13}{reason}\n{'':24}-> {remedy}",
                flush=True,
            )
    return 0 if healthy else 1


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
    return ", ".join(
        fault or torch.cuda.get_device_name(index) for index, fault in enumerate(faults)
    )


def _compiler() -> str:
    from touchline.parts.optimise.drivers.inductor import find_compiler

    if (compiler := find_compiler()) is None:
        raise LookupError(f"{os.environ.get('CXX', 'a C++ compiler')} was not found")
    return subprocess.run(
        [compiler, "--version"], capture_output=True, text=True, check=True
    ).stdout.splitlines()[0]


def _steps(env_id: str, package: str) -> str:
    from touchline.envs import Pool

    with Pool(env_id) as pool:
        pool.step([pool.action_space.sample()])
    return f"{package} {version(package)}"


def _films(env_id: str) -> str:
    """In a process of its own, since a broken graphics library may crash it."""
    with tempfile.TemporaryDirectory() as folder:
        command = [
            sys.executable,
            "-m",
            "touchline",
            "video",
            "--env",
            env_id,
            "-n",
            "2",
            "-o",
            Path(folder) / "a.mp4",
        ]
        result = subprocess.run(
            list(map(str, command)), capture_output=True, text=True, timeout=_SECONDS_TO_PROBE
        )
    if result.returncode:
        raise LookupError(
            result.stderr.strip().removeprefix("touchline: ") or f"exit status {result.returncode}"
        )
    return f"{env_id} was filmed"


def _football() -> str:
    _films("football/academy_empty_goal_close")
    return f"gfootball {version('gfootball')}"


def _display() -> str:
    from touchline.models.playback import has_display

    if not has_display():
        raise LookupError("DISPLAY is not set")
    return "found"
