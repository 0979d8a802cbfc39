"""Envs, usable without the rest of Touchline and without torch: the pool and the wrappers."""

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
    "Pool",
    "ResizeObservation",
    "TimeFeatureWrapper",
    "WarpFrame",
    "make_atari_env",
]
