"""Envs, usable without the rest of Touchline and without torch: the pool and the Atari wrappers."""

from touchline.envs.atari.chain import make_atari_env
from touchline.envs.atari.frames import FrameStack, LazyFrames, WarpFrame
from touchline.envs.atari.fused import AtariWrapper
from touchline.envs.atari.wrappers import ClipRewardEnv, EpisodicLifeEnv, FireResetEnv, MaxAndSkipEnv, NoopResetEnv
from touchline.envs.pool import Pool

__all__ = [
    "AtariWrapper",
    "ClipRewardEnv",
    "EpisodicLifeEnv",
    "FireResetEnv",
    "FrameStack",
    "LazyFrames",
    "MaxAndSkipEnv",
    "NoopResetEnv",
    "Pool",
    "WarpFrame",
    "make_atari_env",
]
