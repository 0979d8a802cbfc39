"""Go on with a run, exactly, from its newest whole checkpoint."""

import argparse
from pathlib import Path

from touchline.cli import flags, run_flags
from touchline.cli.train import carry_out


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", type=Path, help="a run folder")
    parser.add_argument(
        "-n",
        "--n-timesteps",
        type=flags.count,
        metavar="TOTAL",
        help="raise the run's total to this",
    )
    parser.add_argument("--device", help="auto, cpu, cuda or cuda:N (default: the recorded one)")
    run_flags.add_safeguards(parser)
    flags.add_trust(parser)
    flags.add_display(parser)


def run(arguments: argparse.Namespace) -> int:
    from touchline.runs.resuming import is_finished, reopen

    if is_finished(arguments.run, arguments.n_timesteps):
        print(f"{arguments.run} has finished already. To train on, raise its total with -n.")
        return 0
    changeable = (
        "verbose",
        "progress",
        "device",
        "env_timeout",
        "restart_workers",
        "save_freq",
        "checkpoint_seconds",
    )
    options = {
        name: value for name in changeable if (value := getattr(arguments, name)) is not None
    }
    return carry_out(reopen(arguments.run, arguments.n_timesteps, trust=arguments.trust, **options))
