"""Envs, usable without the rest of Touchline and without torch: the pool and the wrappers."""

from touchline.envs.atari.chain import make_atari_env
from touchline.envs.atari.frames import FrameStack, LazyFrames, WarpFrame
from touchline.envs.atari.fused import AtariWrapper
from touchline.envs.atari.wrappers import ClipRewardEnv, EpisodicLifeEnv, FireResetEnv, MaxAndSkipEnv, NoopResetEnv
from touchline.envs.pool import Pool
from touchline.envs.wrappers import (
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
