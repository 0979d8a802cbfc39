"""The front door for many runs: `sweep`, `tune` and `report`.

Nothing here imports torch before the settings have passed, so that bad ones are refused quickly.
"""

import os
from collections.abc import Iterable, Iterator, Mapping
from itertools import product
from pathlib import Path
from typing import Any

from touchline.algorithms import find_algorithm
from touchline.base.errors import InputError, RunError
from touchline.envs.recipe import EnvFactory
from touchline.manager import ExperimentManager, Run
from touchline.runs.signals import StopRequest
from touchline.settings.faults import validated
from touchline.settings.zoo.sb3_habits import algorithm_name
from touchline.studies.options import ReportOptions, Resources, TuningOptions
from touchline.studies.results import Report, StudyRun, SweepResult, Tuned
from touchline.studies.sweeps.grid import DEFAULT_SEEDS, Grid, SweepPlan


def sweep(
    algos: str | type | Iterable[str | type],
    envs: str | EnvFactory | Iterable[str | EnvFactory],
    *,
    seeds: Iterable[int] = DEFAULT_SEEDS,
    grid: Mapping[str, Iterable[Any]] | None = None,
    dry_run: bool = False,
    **options: Any,
) -> SweepResult:
    """Train every combination of algorithms, envs, values in `grid` and seeds.

    It takes what `train` takes, and `n_jobs`, `ray`, `cpus_per_run` and `gpus_per_run`. Each run
    is made in another process, with copies of the callbacks. Called again, it skips the runs that
    have finished and resumes the rest. `dry_run` only finds out which are which.

    A run that fails does not stop the others, and is listed in the result's `failed`. If all fail,
    this raises RunError. After Ctrl-C or SIGTERM the runs save, and the signal takes its course.
    """
    plan = plan_sweep(Grid.checked(algos, envs, seeds, grid), options)
    from touchline.studies.sweeps.sweep import Sweep

    stop_request = StopRequest()
    result = Sweep(plan).run(stop_request, dry_run)
    stop_request.pass_on()
    if len(result.failed) == len(result):
        raise RunError(f"Every run of the sweep has failed. {result[0]}: {result[0].error}")
    return result


def tune(algo: str | type, env: str | EnvFactory, *misplaced: Any, **options: Any) -> Tuned:
    """Search for the settings with the best last evaluation, or go on with an earlier search.

    It takes what `train` takes, which gives the starting settings, and the options of tuning, such
    as `n_trials`, `n_jobs` and `search_space`. That is a file or a dict, and replaces the
    algorithm's own. Each run is made in another process, with copies of the callbacks.
    """
    options["optimize_hyperparameters"] = True
    return ExperimentManager(algo, env, *misplaced, **options).hyperparameters_optimization()


def report(*sources: Any, **options: Any) -> Report:
    """Compare runs on one self-contained page, with CSV, LaTeX and figure files beside it.

    Each source is a folder, a run, the result of `sweep` or `tune`, or a list of these. The options
    are `output` ("report.html"), `title`, `metric`, `lower_is_better`, `smoothing`, `lines` ("iqm"
    or "mean"), `figures` ("png", "pdf" or "svg"), `single_figures` and `figure_width`. No code that
    a run names is imported.
    """
    checked = validated(ReportOptions, options)
    folders = list(_folders_of(sources))
    if not folders:
        raise InputError('There is nothing to report. Name a folder, as in report("logs").')
    from touchline.studies.report.writing import write_report

    return write_report(folders, checked)


def plan_sweep(grid: Grid, options: Mapping[str, Any]) -> SweepPlan:
    """Resolve and check the settings of every run of a sweep. `options` are those of `sweep`."""
    given = dict(options)
    if given.pop("seed", None) is not None:
        raise InputError("A sweep takes seeds, as in seeds=[0, 1, 2], and no seed.")
    resources = validated(Resources, _fields_of(Resources, given))
    given = {key: value for key, value in given.items() if key not in Resources.model_fields}
    tuning = validated(TuningOptions, _fields_of(TuningOptions, given))
    tuning.require_unused(advice="A sweep does not search: use tune.")

    conf_file = given.pop("conf_file", None)
    managers = [
        ExperimentManager(algo, env, conf_file=_conf_file_for(algo, conf_file), **given)
        for env, algo in product(grid.envs, _names_of(grid.algos))
    ]
    points = grid.points([manager.spec() for manager in managers])
    return SweepPlan(points, managers[0].callbacks, resources)


def _fields_of(kind: type[Resources], options: Mapping[str, Any]) -> dict[str, Any]:
    return {key: options[key] for key in kind.model_fields if options.get(key) is not None}


def _names_of(algos: list[Any]) -> list[str]:
    """Admit the algorithms. Runs are stored under these names, so no two may share one."""
    names = [algorithm_name(algo) for algo in algos]
    for name in names:
        if names.count(name) > 1 and not find_algorithm(name).is_built_in:
            raise InputError(
                f"Two of the sweep's algorithms are both {name}. Give each class a name of its "
                "own, or make their difference a setting and put that in the grid."
            )
    return names


def _conf_file_for(algo: str, conf_file: Any) -> Any:
    if not isinstance(conf_file, str | os.PathLike):
        return conf_file
    return os.fsdecode(conf_file).replace("{algo}", find_algorithm(algo).label)


def _folders_of(source: Any) -> Iterator[Path]:
    if isinstance(source, str | os.PathLike):
        yield Path(source)
    elif isinstance(source, Run | StudyRun | Tuned):
        if source.path is not None:
            yield source.path
    elif isinstance(source, Iterable) and not isinstance(source, Mapping | bytes):
        for each in source:
            yield from _folders_of(each)
    else:
        raise InputError(
            "A report is made of folders, runs, and the results of sweep and tune, "
            f"not of a {type(source).__name__}."
        )
