"""The import paths by which files name Touchline's own wrappers and env factories.

A class knows only the module that defines it, which may move. Files hold its public path instead.
"""

from collections.abc import Callable, Iterable
from typing import Any

from touchline.base.references import import_object, require_trust

_PUBLIC_MODULE = "touchline.envs"
# The public names, by the module that defined them in the first release.
_RELEASED_MODULES = {
    "touchline.envs.atari.chain": ("make_atari_env",),
    "touchline.envs.atari.frames": ("FrameStack", "LazyFrames", "WarpFrame"),
    "touchline.envs.atari.fused": ("AtariWrapper",),
    "touchline.envs.atari.wrappers": (
        "ClipRewardEnv",
        "EpisodicLifeEnv",
        "FireResetEnv",
        "MaxAndSkipEnv",
        "NoopResetEnv",
    ),
    "touchline.envs.wrappers": (
        "FrameSkip",
        "HistoryWrapper",
        "MaskVelocityWrapper",
        "ResizeObservation",
        "TimeFeatureWrapper",
    ),
}
_RELEASED_MODULE_OF = {
    name: module for module, names in _RELEASED_MODULES.items() for name in names
}


def public_path(path: str) -> str:
    """Turn any path to one of Touchline's public names into `touchline.envs.NAME`.

    Other paths come back as they are. Nothing is imported.
    """
    name = path.rpartition(".")[2]
    if path.startswith(f"{_PUBLIC_MODULE}.") and name in _RELEASED_MODULE_OF:
        return f"{_PUBLIC_MODULE}.{name}"
    return path


def import_factory(path: str, trusted: Iterable[str]) -> Callable[..., Any]:
    """Import the env factory that a stored file names, if the user trusts its module.

    It is called with arguments from the file, so no package is known well enough to go without.
    """
    trusted = list(trusted)
    path = public_path(path)
    module, _, name = path.rpartition(".")
    if module == _PUBLIC_MODULE and name in _RELEASED_MODULE_OF:
        # Programs may trust it by the module that the first release asked them to.
        released = f"{_RELEASED_MODULE_OF[name]}."
        if any(released.startswith(f"{each}.") for each in trusted):
            return import_object(path)
    require_trust([module], trusted)
    return import_object(path)
