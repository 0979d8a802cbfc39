"""Wrappers, and how files name them. The first release's files name the Zoo's by this package."""

from touchline.envs.wrappers.zoo import (
    FrameSkip,
    HistoryWrapper,
    MaskVelocityWrapper,
    ResizeObservation,
    TimeFeatureWrapper,
    make_without_velocities,
)

__all__ = [
    "FrameSkip",
    "HistoryWrapper",
    "MaskVelocityWrapper",
    "ResizeObservation",
    "TimeFeatureWrapper",
    "make_without_velocities",
]
