"""What algorithms are built from. Built-in algorithms use nothing else.

The parts are in four packages: `settings`, which needs no torch, `networks`, `experience` and
`optimise`. Each of their public names can also be imported from here.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from touchline.parts.experience import *  # noqa: F403
    from touchline.parts.networks import *  # noqa: F403
    from touchline.parts.optimise import *  # noqa: F403
    from touchline.parts.settings import *  # noqa: F403

# Settings come first, so that asking for one of them does not import torch.
_PACKAGES = ("settings", "networks", "experience", "optimise")


def __getattr__(name: str) -> Any:
    if name in _PACKAGES:
        return import_module(f"{__name__}.{name}")
    if not name.startswith("_") and name not in ("hardware", "ranks"):
        for package in map(__getattr__, _PACKAGES):
            if name in package.__all__:
                return getattr(package, name)
    raise AttributeError(f"module '{__name__}' has no attribute '{name}'")


def __dir__() -> list[str]:
    return [name for package in map(__getattr__, _PACKAGES) for name in package.__all__]
