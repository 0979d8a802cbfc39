"""Train every combination of algorithms, envs, settings and seeds."""

import argparse
import logging
import math
from collections.abc import Iterator
from itertools import product
from typing import TYPE_CHECKING, Any

from touchline.base.errors import InputError
from touchline.cli import flags, run_flags

if TYPE_CHECKING:
    from touchline.studies.sweep import Point

_MOST_RUNS = 100_000


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--algo",
        nargs="+",
        default=["ppo"],
        help=f"any of {run_flags.ALGORITHMS}. In -conf, {{algo}} stands for each",
    )
    add("--env", nargs="+", required=True, help=f"each {run_flags.ENVS}")
    add(
        "--seeds",
        nargs="+",
        type=flags.whole_number,
        default=[0, 1, 2],
        metavar="SEED",
        help="default: 0 1 2",
    )
    add(
        "--grid",
        nargs="+",
        action="append",
        default=[],
        metavar=("KEY", "VALUE"),
        help="a setting and its values",
    )
    add(
        "--n-jobs",
        type=flags.whole_number,
        metavar="N",
        help="runs at once (default: as many as the cores allow)",
    )
    run_flags.add_cluster(parser)
    run_flags.add_run_options(parser)


def run(arguments: argparse.Namespace) -> int:
    from touchline.runs.signals import StopRequest
    from touchline.settings.faults import validated
    from touchline.studies.options import Resources
    from touchline.studies.sweep import Sweep

    given = {
        key: value
        for key in Resources.model_fields
        if (value := getattr(arguments, key)) is not None
    }
    resources, stop_request = validated(Resources, given), StopRequest()
    sweep = Sweep(
        list(_points(arguments, list(Resources.model_fields))), resources, arguments.verbose > 0
    )
    if not arguments.dry_run:
        sweep.run(stop_request, arguments.progress)
    if arguments.verbose > 0 or sweep.has_failures:
        print(sweep.table())
    return flags.exit_status(stop_request.signal) or int(sweep.has_failures)


def _points(arguments: argparse.Namespace, not_for_runs: list[str]) -> Iterator["Point"]:
    from touchline.manager import ExperimentManager
    from touchline.studies.sweep import Point

    options = run_flags.manager_options(
        arguments, "algo", "env", "seeds", "grid", "conf_file", *not_for_runs
    )
    grid, seeds = _grid(arguments.grid), arguments.seeds
    if min(seeds) < 0:
        raise InputError("A sweep finds its runs again by their seeds, so each must be 0 or more.")
    if math.prod(map(len, (arguments.algo, arguments.env, seeds, *grid.values()))) > _MOST_RUNS:
        raise InputError(f"A sweep may have at most {_MOST_RUNS:,} runs.")
    said: set[str] = set()
    for env, algo in product(arguments.env, arguments.algo):
        conf_file = arguments.conf_file and arguments.conf_file.replace("{algo}", algo)
        spec = ExperimentManager(algo, env, conf_file=conf_file, **options).spec()
        for values in (dict(zip(grid, row, strict=True)) for row in product(*grid.values())):
            varied = spec.with_values(values, "--grid")
            for remark in sorted(set(varied.settings.remarks) - said):
                logging.getLogger("touchline").warning("%s", remark)
                said.add(remark)
            yield from (Point(varied.with_options(seed=seed), values) for seed in seeds)


def _grid(rows: list[list[str]]) -> dict[str, list[Any]]:
    grid = {}
    for key, *texts in rows:
        if not texts or key in grid:
            raise InputError(
                "Give --grid each setting once, with spaces between its values: --grid gamma 0.9 0.99"
            )
        grid[key] = [flags.parse_value(key, text) for text in texts]
    return grid
