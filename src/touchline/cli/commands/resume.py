"""Go on with a run, exactly, from its newest whole checkpoint."""

import argparse
from pathlib import Path

from touchline.cli import flags
from touchline.cli.commands.train import carry_out, report_from_ray
from touchline.cli.option_flags import add_options, given_options
from touchline.cli.start_up import import_the_trainer
from touchline.runs.options import MachineOptions, RunOptions, Safeguards
from touchline.runs.ranks.places import launched_ranks
from touchline.studies.options import Resources


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the command's flags."""
    parser.add_argument("run", metavar="RUN", type=Path, help="a run folder")
    parser.add_argument(
        "-n",
        "--n-timesteps",
        type=flags.count,
        metavar="TOTAL",
        help="raise the run's total to this",
    )
    add_options(parser, MachineOptions, "device", "ranks", unset_means="as recorded")
    add_options(parser, Resources, "ray")
    add_options(parser, Safeguards, unset_means="as recorded")
    flags.add_trust(parser)
    flags.add_display(parser)


def run(arguments: argparse.Namespace) -> int:
    """Resume the run, and return the exit status."""
    import_the_trainer()
    from touchline.runs.resuming import is_finished, reopen

    if is_finished(arguments.run, arguments.n_timesteps):
        print(f"{arguments.run} has finished already. To train on, raise its total with -n.")
        return 0
    arguments.ranks = arguments.ranks or launched_ranks()
    options = given_options(arguments, RunOptions)
    if arguments.ray is not None:
        from touchline.studies.runners.ranks_on_ray import resume_on_ray

        stop_request = resume_on_ray(arguments.run, arguments.ray, arguments.n_timesteps, **options)
        return report_from_ray(arguments.run, stop_request, arguments.verbose)
    return carry_out(reopen(arguments.run, arguments.n_timesteps, **options))
