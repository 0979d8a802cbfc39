"""Train every combination of algorithms, envs, settings and seeds."""

import argparse
from typing import Any

from touchline.base.errors import InputError
from touchline.cli import flags, run_flags
from touchline.cli.option_flags import add_options
from touchline.cli.start_up import import_the_trainer
from touchline.studies.options import Resources


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the flags that say what to vary, and those of a run."""
    parser.add_argument(
        "--algo",
        nargs="+",
        default=["ppo"],
        help=f"any of {run_flags.ALGORITHMS}. In -conf, {{algo}} stands for each",
    )
    parser.add_argument("--env", nargs="+", required=True, help=f"each {run_flags.ENVS}")
    parser.add_argument(
        "--seeds",
        nargs="+",
        type=flags.whole_number,
        default=[0, 1, 2],
        metavar="SEED",
        help="default: 0 1 2",
    )
    parser.add_argument(
        "--grid",
        nargs="+",
        action="append",
        default=[],
        metavar=("KEY", "VALUE"),
        help="a setting and its values",
    )
    add_options(parser, Resources)
    run_flags.add_run_options(parser)


def run(arguments: argparse.Namespace) -> int:
    """Carry out the sweep, and return 1 if any of its runs has failed."""
    from touchline.experiments import plan_sweep
    from touchline.runs.signals import StopRequest
    from touchline.studies.sweeps.grid import Grid

    settings = _parse_grid(arguments.grid)
    grid = Grid.checked(arguments.algo, arguments.env, arguments.seeds, settings)
    options = run_flags.manager_options(arguments, "algo", "env", "seeds", "grid")
    plan = plan_sweep(grid, options)
    import_the_trainer()
    from touchline.studies.sweeps.sweep import Sweep

    stop_request = StopRequest()
    result = Sweep(plan).run(stop_request, arguments.dry_run)
    return flags.exit_status(stop_request.signal) or int(bool(result.failed))


def _parse_grid(rows: list[list[str]]) -> dict[str, list[Any]]:
    grid = {}
    for key, *texts in rows:
        if not texts or key in grid:
            raise InputError(
                "Give --grid each setting once, with spaces between its values: "
                "--grid gamma 0.9 0.99"
            )
        grid[key] = [flags.parse_value(key, text) for text in texts]
    return grid
