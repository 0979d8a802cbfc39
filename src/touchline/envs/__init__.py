"""Envs, usable without the rest of Touchline and without torch: the pool and the wrappers."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from touchline.envs.families.atari.chain import make_atari_env
    from touchline.envs.families.atari.frames import FrameStack, LazyFrames, WarpFrame
    from touchline.envs.families.atari.fused import AtariWrapper
    from touchline.envs.families.atari.wrappers import (
        ClipRewardEnv,
        EpisodicLifeEnv,
        FireResetEnv,
        MaxAndSkipEnv,
        NoopResetEnv,
    )
    from touchline.envs.families.onpolicy.env import OnPolicyEnv
    from touchline.envs.pool.gym_style import Pool
    from touchline.envs.wrappers.zoo import (
        FrameSkip,
        HistoryWrapper,
        MaskVelocityWrapper,
        ResizeObservation,
        TimeFeatureWrapper,
    )

__all__ = [
    "AtariWrapper",
    "ClipRewardEnv",
    "EpisodicLifeEnv",
    "FireResetEnv",
    "FrameSkip",
    "FrameStack",
    "HistoryWrapper",
    "LazyFrames",
    "MaskVelocityWrapper",
    "MaxAndSkipEnv",
    "NoopResetEnv",
    "OnPolicyEnv",
    "Pool",
    "ResizeObservation",
    "TimeFeatureWrapper",
    "WarpFrame",
    "make_atari_env",
]

# Each name is imported on first use, so that the step format loads without OpenCV or PettingZoo.
_HOMES = {
    "AtariWrapper": "touchline.envs.families.atari.fused",
    "ClipRewardEnv": "touchline.envs.families.atari.wrappers",
    "EpisodicLifeEnv": "touchline.envs.families.atari.wrappers",
    "FireResetEnv": "touchline.envs.families.atari.wrappers",
    "FrameSkip": "touchline.envs.wrappers.zoo",
    "FrameStack": "touchline.envs.families.atari.frames",
    "HistoryWrapper": "touchline.envs.wrappers.zoo",
    "LazyFrames": "touchline.envs.families.atari.frames",
    "MaskVelocityWrapper": "touchline.envs.wrappers.zoo",
    "MaxAndSkipEnv": "touchline.envs.families.atari.wrappers",
    "NoopResetEnv": "touchline.envs.families.atari.wrappers",
    "OnPolicyEnv": "touchline.envs.families.onpolicy.env",
    "Pool": "touchline.envs.pool.gym_style",
    "ResizeObservation": "touchline.envs.wrappers.zoo",
    "TimeFeatureWrapper": "touchline.envs.wrappers.zoo",
    "WarpFrame": "touchline.envs.families.atari.frames",
    "make_atari_env": "touchline.envs.families.atari.chain",
}


def __getattr__(name: str) -> Any:
    if name == "wrappers":
        return import_module("touchline.envs.wrappers")
    if name not in _HOMES:
        raise AttributeError(f"module 'touchline.envs' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
