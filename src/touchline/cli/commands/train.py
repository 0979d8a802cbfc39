"""Train an agent."""

import argparse
import shlex
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from touchline.cli import flags, run_flags
from touchline.cli.commands import tune
from touchline.cli.option_flags import add_options
from touchline.cli.start_up import import_the_trainer
from touchline.runs.ranks.places import launched_ranks
from touchline.runs.signals import StopRequest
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
    arguments.ranks = arguments.ranks or launched_ranks()
    manager = ExperimentManager(**run_flags.manager_options(arguments))
    spec = manager.spec()  # bad settings are refused here, before the wait for torch
    import_the_trainer()
    if arguments.dry_run:
        from touchline.runs.memory.forecast import memory_report

        print(manager.dry_run(), end="", flush=True)
        print(memory_report(spec), file=sys.stderr)  # so that the output stays a settings file
        return 0
    if manager.is_for_ray:
        stop_request = StopRequest()
        return report_from_ray(manager.train_on_ray(stop_request), stop_request, arguments.verbose)
    manager.setup_experiment()
    return carry_out(manager.training())


def carry_out(training: "Training") -> int:
    """Train a run that is set up, say how it ended, and return the exit status."""
    from touchline.parts.ranks import RankLost

    try:
        training.run()
    except RankLost as error:
        raise RankLost(f"{error}\n{_how_to_go_on(training)}") from None
    if training.spec.options.verbose > 0:
        _print_outcome(training)
    return flags.exit_status(training.stop_request.signal)


def report_from_ray(folder: Path, stop_request: StopRequest, verbose: int) -> int:
    """Say how a run on Ray ended, and return the exit status."""
    from touchline.models.locating import FINAL_MODEL
    from touchline.runs.storage.run_folder import read_summary

    summary = read_summary(folder)
    if verbose > 0 and summary:
        print(_outcome_in(summary))
        if last := summary["last_evaluation"]:
            print(f"Score at {last['steps']:,} steps: mean reward {last['mean_reward']:.2f}")
        print(f"Model: {folder / FINAL_MODEL}")
    return flags.exit_status(stop_request.signal)


def _outcome_in(summary: dict[str, Any]) -> str:
    status = summary["status"].capitalize()
    return f"{status} after {summary['steps']:,} steps, in {summary['wall_seconds']:.0f} s."


def _print_outcome(training: "Training") -> None:
    from touchline.models.locating import FINAL_MODEL

    print(_outcome_in(training.summary()))
    if last := training.last_evaluation():
        steps, evaluation = last
        print(f"Score at {steps:,} steps: {evaluation}")
    if training.status == "interrupted":
        print(_how_to_go_on(training))
    print(f"Model: {training.path / FINAL_MODEL}")


def _how_to_go_on(training: "Training") -> str:
    words = ["touchline", "resume", str(training.path)]
    own = [algo.partition(":")[0] for algo in training.spec.algos if ":" in algo]
    return f"To go on: {shlex.join([*words, '--trust', *own] if own else words)}"
