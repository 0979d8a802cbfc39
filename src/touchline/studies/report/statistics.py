"""Interquartile means with stratified bootstrap intervals (Agarwal et al., 2021)."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

_RESAMPLES = 2000


class Estimate(NamedTuple):
    """With its 95% interval, which is NaN if there was nothing to resample."""

    value: Any
    low: Any
    high: Any


def interquartile_mean(scores: np.ndarray) -> np.ndarray:
    """[..., run] -> [...]: the mean without the lowest and highest quarter, rounded down as in SciPy's `trim_mean`."""
    cut = scores.shape[-1] // 4
    return np.sort(scores)[..., cut : scores.shape[-1] - cut].mean(-1)


def estimate(strata: Sequence[np.ndarray], resamples: int = _RESAMPLES) -> Estimate:
    """Each stratum is [..., run], such as one env's scores, and is resampled by itself."""
    value, generator = interquartile_mean(np.concatenate(strata, -1)), np.random.default_rng(0)
    if all(stratum.shape[-1] == 1 for stratum in strata):
        return Estimate(value, value * np.nan, value * np.nan)
    drawn = [
        each[..., generator.integers(each.shape[-1], size=(resamples, each.shape[-1]))]
        for each in strata
    ]
    return Estimate(
        value, *np.percentile(interquartile_mean(np.concatenate(drawn, -1)), [2.5, 97.5], axis=-1)
    )
