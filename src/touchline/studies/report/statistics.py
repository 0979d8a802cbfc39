"""Interquartile means with stratified bootstrap intervals (Agarwal et al., 2021)."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

_RESAMPLES = 2000


class Estimate(NamedTuple):
    """A value with its 95% interval, whose ends are NaN if there was nothing to resample."""

    value: Any
    low: Any
    high: Any


def interquartile_mean(scores: np.ndarray) -> np.ndarray:
    """Average the scores without their lowest and highest quarter: [..., run] -> [...].

    The quarter is rounded down, as in SciPy's `trim_mean`.
    """
    n_runs = scores.shape[-1]
    cut = n_runs // 4
    return np.sort(scores)[..., cut : n_runs - cut].mean(-1)


def estimate(strata: Sequence[np.ndarray], resamples: int = _RESAMPLES) -> Estimate:
    """Estimate the interquartile mean of all runs, with an interval.

    Each stratum is [..., run], such as one env's scores, and is resampled by itself.
    """
    value = interquartile_mean(np.concatenate(strata, -1))
    if all(stratum.shape[-1] == 1 for stratum in strata):
        return Estimate(value, value * np.nan, value * np.nan)
    generator = np.random.default_rng(0)
    drawn = []
    for stratum in strata:
        n_runs = stratum.shape[-1]
        picks = generator.integers(n_runs, size=(resamples, n_runs))
        drawn.append(stratum[..., picks])
    means = interquartile_mean(np.concatenate(drawn, -1))  # [..., resample]
    low, high = np.percentile(means, [2.5, 97.5], axis=-1)
    return Estimate(value, low, high)
