"""Train an agent."""

import argparse
import shlex
import sys
from typing import TYPE_CHECKING

from touchline.cli import flags, run_flags
from touchline.cli.commands import tune
from touchline.cli.option_flags import add_options
from touchline.cli.start_up import import_the_trainer
from touchline.studies.options import TuningOptions

if TYPE_CHECKING:
    from touchline.runs.training import Training


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's flags."""
    run_flags.add_one_run(parser)
    add_options(parser, TuningOptions, *run_flags.ONLY_FOR_TRAIN)
    run_flags.add_run_options(parser)
    run_flags.add_tuning(parser)


def run(arguments: argparse.Namespace) -> int:
    """Train, or only check the run, and return the exit status."""
    from touchline.manager import ExperimentManager

    if arguments.optimize_hyperparameters:
        return tune.run(arguments)
    manager = ExperimentManager(**run_flags.manager_options(arguments))
    spec = manager.spec()  # bad settings are refused here, before the wait for torch
    import_the_trainer()
    if arguments.dry_run:
        from touchline.runs.memory.forecast import memory_report

        print(manager.dry_run(), end="", flush=True)
        print(memory_report(spec), file=sys.stderr)  # so that the output stays a settings file
        return 0
    manager.setup_experiment()
    return carry_out(manager.training())


def carry_out(training: "Training") -> int:
    """Train a run that is set up, say how it ended, and return the exit status."""
    training.run()
    if training.spec.options.verbose > 0:
        _print_outcome(training)
    return flags.exit_status(training.stop_request.signal)


def _print_outcome(training: "Training") -> None:
    from touchline.models.locating import FINAL_MODEL

    summary = training.summary()
    status = summary["status"].capitalize()
    print(f"{status} after {summary['steps']:,} steps, in {summary['wall_seconds']:.0f} s.")
    if last := training.last_evaluation():
        steps, evaluation = last
        print(f"Score at {steps:,} steps: {evaluation}")
    if training.status == "interrupted":
        words = ["touchline", "resume", str(training.path)]
        own = [algo.partition(":")[0] for algo in training.spec.algos if ":" in algo]
        print(f"To go on: {shlex.join([*words, '--trust', *own] if own else words)}")
    print(f"Model: {training.path / FINAL_MODEL}")
