"""Optuna's samplers and pruners, by the Zoo's names."""

import warnings

import optuna

from touchline.studies.options import TuningOptions


def make_sampler(options: TuningOptions, seed: int) -> optuna.samplers.BaseSampler:
    if options.sampler == "random":
        return optuna.samplers.RandomSampler(seed)
    with warnings.catch_warnings(action="ignore", category=optuna.exceptions.ExperimentalWarning):
        # `group`, as the first trial has no parameters, and would leave none that all trials share.
        return optuna.samplers.TPESampler(
            n_startup_trials=options.n_startup_trials,
            seed=seed,
            multivariate=True,
            group=True,
            constant_liar=True,
        )


def make_pruner(options: TuningOptions, evaluations: int) -> optuna.pruners.BasePruner:
    if options.pruner == "median":
        return optuna.pruners.MedianPruner(options.n_startup_trials, evaluations // 3 + 1)
    if options.pruner == "halving":
        return optuna.pruners.SuccessiveHalvingPruner(min_resource=1)
    return optuna.pruners.NopPruner()
