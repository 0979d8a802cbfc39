"""Wrappers. Stored runs and models may name the Zoo's by this package."""

from touchline.envs.wrappers.zoo import (
    FrameSkip,
    HistoryWrapper,
    MaskVelocityWrapper,
    ResizeObservation,
    TimeFeatureWrapper,
)

__all__ = [
    "FrameSkip",
    "HistoryWrapper",
    "MaskVelocityWrapper",
    "ResizeObservation",
    "TimeFeatureWrapper",
]
