"""Touchline trains reinforcement-learning agents. `docs/python.md` lists the public names."""

import os
import sys
from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from touchline.base.errors import InputError, RunError
    from touchline.manager import ExperimentManager, Run, resume, train
    from touchline.models.model import Model
    from touchline.models.model_file import load

__version__ = "0.1.0"
__all__ = ["ExperimentManager", "InputError", "Model", "Run", "RunError", "load", "resume", "train"]

# Torch's idle threads would spin for milliseconds, on the cores that the env workers need next. OpenMP reads this
# when torch is imported. It changes no result.
os.environ.setdefault("GOMP_SPINCOUNT", "15000")

# Imported on first use, so that `--help` and env workers start without torch.
_HOMES = {
    "ExperimentManager": "manager",
    "InputError": "base.errors",
    "Model": "models.model",
    "Run": "manager",
    "RunError": "base.errors",
    "load": "models.model_file",
    "resume": "manager",
    "train": "manager",
}


def __getattr__(name: str) -> Any:
    if name in ("envs", "callbacks"):
        return import_module(f"touchline.{name}")
    if name not in _HOMES:
        is_sb3s_class = name in ("A2C", "DDPG", "DQN", "PPO", "QRDQN", "SAC", "TD3", "TQC")
        hint = f'. Call touchline.train("{name.lower()}", env_id, ...)' if is_sb3s_class else ""
        raise AttributeError(f"module 'touchline' has no attribute {name!r}{hint}")
    return getattr(import_module(f"touchline.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "envs", "callbacks", "__version__"]


class _Package(ModuleType):
    def __setattr__(self, name: str, value: Any) -> None:
        # Importing the module `touchline.train`, which is there for `python -m`, must not hide the function.
        if not (name == "train" and isinstance(value, ModuleType)):
            super().__setattr__(name, value)


sys.modules[__name__].__class__ = _Package
