"""Touchline trains reinforcement-learning agents. `docs/python.md` lists the public names."""

import os
import sys
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from touchline import algorithms as algorithms
    from touchline import callbacks as callbacks
    from touchline import envs as envs
    from touchline import parts as parts
    from touchline import testing as testing
    from touchline.base.errors import InputError, RunError
    from touchline.experiments import report, sweep, tune
    from touchline.manager import ExperimentManager, Run, resume, train
    from touchline.models.competition.match import Match, match
    from touchline.models.loading import load
    from touchline.models.model import Model
    from touchline.models.playback import evaluate
    from touchline.models.recording import Recording, record
    from touchline.studies.report.writing import Report
    from touchline.studies.results import SweepResult, Tuned

__version__ = "0.1.0"
__all__ = [
    "ExperimentManager",
    "InputError",
    "Match",
    "Model",
    "Recording",
    "Report",
    "Run",
    "RunError",
    "SweepResult",
    "Tuned",
    "evaluate",
    "load",
    "match",
    "record",
    "report",
    "resume",
    "sweep",
    "train",
    "tune",
]

# Torch's idle threads would spin for milliseconds, on the cores that the env workers need next.
# OpenMP reads this when torch is imported. It changes no result.
os.environ.setdefault("GOMP_SPINCOUNT", "15000")

# These are imported on first use, so that `--help` and env workers start without torch.
_HOMES = {
    "ExperimentManager": "manager",
    "InputError": "base.errors",
    "Match": "models.competition.match",
    "Model": "models.model",
    "Recording": "models.recording",
    "Report": "studies.report.writing",
    "Run": "manager",
    "RunError": "base.errors",
    "SweepResult": "studies.results",
    "Tuned": "studies.results",
    "evaluate": "models.playback",
    "load": "models.loading",
    "match": "models.competition.match",
    "record": "models.recording",
    "report": "experiments",
    "resume": "manager",
    "sweep": "experiments",
    "train": "manager",
    "tune": "experiments",
}
_MODULES = ("algorithms", "callbacks", "envs", "parts", "testing")
_SB3_CLASSES = ("A2C", "DDPG", "DQN", "PPO", "QRDQN", "SAC", "TD3", "TQC")


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return import_module(f"touchline.{name}")
    if name in _HOMES:
        return getattr(import_module(f"touchline.{_HOMES[name]}"), name)
    message = f"module 'touchline' has no attribute {name!r}"
    if name in _SB3_CLASSES:
        message += f'. Call touchline.train("{name.lower()}", env_id, ...)'
    raise AttributeError(message)


def __dir__() -> list[str]:
    return [*__all__, *_MODULES, "__version__"]


class _Package(ModuleType):
    """Keeps the module `touchline.train`, which serves `python -m`, from hiding the function."""

    def __setattr__(self, name: str, value: Any) -> None:
        if not (name == "train" and isinstance(value, ModuleType)):
            super().__setattr__(name, value)

    def __reduce__(self) -> tuple[Any, ...]:
        """A script's function that names the package must reach other processes, as with any."""
        return import_module, (self.__name__,)


sys.modules[__name__].__class__ = _Package
