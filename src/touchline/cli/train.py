"""Train an agent."""

import argparse
import shlex
import sys
from typing import TYPE_CHECKING

from touchline.cli import flags, run_flags, tune

if TYPE_CHECKING:
    from touchline.runs.training import Training


def add_arguments(parser: argparse.ArgumentParser) -> None:
    run_flags.add_one_run(parser)
    parser.add_argument(
        "-optimize",
        "--optimize-hyperparameters",
        action="store_true",
        help="the same as `touchline tune`",
    )
    parser.add_argument(
        "--trial-id", type=flags.whole_number, metavar="N", help="train with that trial's values"
    )
    run_flags.add_run_options(parser)
    run_flags.add_tuning(parser)


def run(arguments: argparse.Namespace) -> int:
    from touchline.manager import ExperimentManager

    if arguments.optimize_hyperparameters:
        return tune.run(arguments)
    manager = ExperimentManager(**run_flags.manager_options(arguments))
    if arguments.dry_run:
        from touchline.runs.memory.forecast import memory_report

        print(manager.dry_run(), end="", flush=True)
        print(
            memory_report(manager.spec()), file=sys.stderr
        )  # so that the output stays a settings file
        return 0
    manager.setup_experiment()
    return carry_out(manager.training())


def carry_out(training: "Training") -> int:
    from touchline.models.model_file import FINAL_MODEL

    training.run()
    if training.spec.options.verbose > 0:
        summary = training.summary()
        print(
            f"{summary['status'].capitalize()} after {summary['steps']:,} steps, in {summary['wall_seconds']:.0f} s."
        )
        if last := training.last_evaluation():
            print(f"Score at {last[0]:,} steps: {last[1]}")
        if training.status == "interrupted":
            print(f"To go on: touchline resume {shlex.quote(str(training.path))}")
        print(f"Model: {training.path / FINAL_MODEL}")
    return flags.exit_status(training.stop_request.signal)
