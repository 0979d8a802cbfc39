"""Optuna's samplers and pruners, by the Zoo's names."""

import warnings

import optuna

from touchline.studies.options import TuningOptions


def make_sampler(options: TuningOptions, seed: int) -> optuna.samplers.BaseSampler:
    """Return the sampler that the options name."""
    if options.sampler == "random":
        return optuna.samplers.RandomSampler(seed)
    with warnings.catch_warnings(action="ignore", category=optuna.exceptions.ExperimentalWarning):
        return optuna.samplers.TPESampler(
            n_startup_trials=options.n_startup_trials,
            seed=seed,
            multivariate=True,
            group=True,  # trial 0 has no parameters, and would leave none that all trials share
            constant_liar=True,
        )


def make_pruner(options: TuningOptions, evaluations: int) -> optuna.pruners.BasePruner:
    """Return the pruner that the options name, for runs with that many evaluations."""
    if options.pruner == "median":
        first_third = evaluations // 3 + 1
        return optuna.pruners.MedianPruner(options.n_startup_trials, n_warmup_steps=first_third)
    if options.pruner == "halving":
        return optuna.pruners.SuccessiveHalvingPruner(min_resource=1)
    return optuna.pruners.NopPruner()
