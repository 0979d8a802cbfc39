"""Search for better settings with Optuna."""

import argparse
import sys

from touchline.cli import flags, run_flags


def add_arguments(parser: argparse.ArgumentParser) -> None:
    run_flags.add_one_run(parser)
    run_flags.add_tuning(parser)
    run_flags.add_run_options(parser)
    parser.set_defaults(optimize_hyperparameters=True)


def run(arguments: argparse.Namespace) -> int:
    from touchline.manager import ExperimentManager
    from touchline.runs.signals import StopRequest

    manager, stop_request = ExperimentManager(**run_flags.manager_options(arguments)), StopRequest()
    if arguments.dry_run:
        from touchline.runs.memory.forecast import memory_report
        from touchline.studies.runners.scheduling import on_the_cpu

        print(manager.dry_run(), end="", flush=True)
        print(
            memory_report(on_the_cpu(manager.spec())), file=sys.stderr
        )  # the output stays a settings file
        return 0
    tuned = manager.tune(stop_request)
    if tuned is not None and arguments.verbose > 0:
        print(
            f"The best is trial {tuned.trial}, with a score of {tuned.score:.2f}.\nSettings: {tuned.conf_file}"
        )
    return flags.exit_status(stop_request.signal)
