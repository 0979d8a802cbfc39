"""Search for better settings with Optuna."""

import argparse
import sys
from typing import TYPE_CHECKING

from touchline.cli import flags, run_flags
from touchline.cli.start_up import import_the_trainer

if TYPE_CHECKING:
    from touchline.manager import ExperimentManager


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the flags of a run, which give the starting settings, and those of the search."""
    run_flags.add_one_run(parser)
    run_flags.add_tuning(parser)
    run_flags.add_run_options(parser)
    parser.set_defaults(optimize_hyperparameters=True)


def run(arguments: argparse.Namespace) -> int:
    """Carry out the search, and print its best trial."""
    from touchline.manager import ExperimentManager
    from touchline.runs.signals import StopRequest

    manager = ExperimentManager(**run_flags.manager_options(arguments))
    manager.spec()  # bad settings are refused before torch is imported
    import_the_trainer()
    if arguments.dry_run:
        _print_dry_run(manager)
        return 0
    stop_request = StopRequest()
    tuned = manager.tune(stop_request)
    if tuned is not None and arguments.verbose > 0:
        print(
            f"The best is trial {tuned.trial}, with a score of {tuned.score:.2f} ({tuned.best_by})."
        )
        print(f"Settings: {tuned.conf_file}")
    return flags.exit_status(stop_request.signal)


def _print_dry_run(manager: "ExperimentManager") -> None:
    from touchline.runs.memory.forecast import memory_report
    from touchline.studies.runners.resources import on_the_cpu

    print(manager.dry_run(), end="", flush=True)
    # This goes to stderr, so that the output stays a settings file.
    print(memory_report(on_the_cpu(manager.spec())), file=sys.stderr)
