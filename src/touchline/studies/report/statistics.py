"""Statistics over seeds, with stratified bootstrap intervals (Agarwal et al., 2021)."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

_RESAMPLES = 2000


class Estimate(NamedTuple):
    """A value with its 95% interval, whose ends are NaN if there was nothing to resample."""

    value: Any
    low: Any
    high: Any


class Summary(NamedTuple):
    """The runs' interquartile mean, and their mean and sample standard deviation."""

    iqm: Estimate
    mean: Any
    std: Any  # NaN for one run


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


def summarise(strata: Sequence[np.ndarray], resamples: int = _RESAMPLES) -> Summary:
    """Summarise all runs of the strata, which are as in `estimate`."""
    scores = np.concatenate(strata, -1)
    mean = scores.mean(-1)
    std = scores.std(-1, ddof=1) if scores.shape[-1] > 1 else mean * np.nan
    return Summary(estimate(strata, resamples), mean, std)


def improvement(first: Sequence[np.ndarray], second: Sequence[np.ndarray]) -> Estimate:
    """Estimate the chance that a run of `first` scores higher than a run of `second`.

    Each has its scores [run] on the same envs, and every env counts equally. A tie counts a half.
    The interval comes from resampling each side on each env by itself.
    """
    generator = np.random.default_rng(0)
    chances = []
    drawn = []
    for ours, theirs in zip(first, second, strict=True):
        wins = (np.sign(ours[:, None] - theirs) + 1) / 2  # [our run, their run]
        our_shares = _resampled_shares(len(ours), generator)
        their_shares = _resampled_shares(len(theirs), generator)
        chances.append(wins.mean())
        drawn.append((our_shares @ wins * their_shares).sum(1))
    chance = float(np.mean(chances))
    if any(all(len(scores) == 1 for scores in side) for side in (first, second)):
        return Estimate(chance, np.nan, np.nan)
    low, high = np.percentile(np.mean(drawn, 0), [2.5, 97.5]).clip(0, 1)
    return Estimate(chance, low, high)


def _resampled_shares(n_runs: int, generator: np.random.Generator) -> np.ndarray:
    """Draw runs with replacement, and return each one's share of the draws: [resample, run]."""
    return generator.multinomial(n_runs, np.full(n_runs, 1 / n_runs), _RESAMPLES) / n_runs
