"""Touchline trains reinforcement-learning agents. `docs/python.md` lists the public names."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from touchline.errors import InputError, RunError
    from touchline.experiment.model import Model
    from touchline.experiment.model_file import load
    from touchline.manager import ExperimentManager, Run, train

__version__ = "0.1.0"
__all__ = ["ExperimentManager", "InputError", "Model", "Run", "RunError", "load", "train"]

# Torch's idle threads would spin for milliseconds, on the cores that the env workers need next. OpenMP reads this
# when torch is imported. It changes no result.
os.environ.setdefault("GOMP_SPINCOUNT", "15000")

# Imported on first use, so that `--help` and env workers start without torch.
_HOMES = {
    "ExperimentManager": "manager",
    "InputError": "errors",
    "Model": "experiment.model",
    "Run": "manager",
    "RunError": "errors",
    "load": "experiment.model_file",
    "train": "manager",
}


def __getattr__(name: str) -> Any:
    if name == "envs":
        return import_module("touchline.envs")
    if name not in _HOMES:
        raise AttributeError(f"module 'touchline' has no attribute {name!r}")
    return getattr(import_module(f"touchline.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "envs", "__version__"]
