"""Go on with a run, exactly, from its newest whole checkpoint."""

import argparse
from pathlib import Path

from touchline.cli import flags
from touchline.cli.train import carry_out


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", type=Path, help="a run folder")
    parser.add_argument("-n", "--n-timesteps", type=flags.count, metavar="TOTAL", help="raise the run's total to this")
    flags.add_trust(parser)
    flags.add_display(parser)


def run(arguments: argparse.Namespace) -> int:
    from touchline.experiment.resuming import reopen

    display = {"verbose": arguments.verbose, "progress": arguments.progress}
    return carry_out(reopen(arguments.run, arguments.n_timesteps, trust=arguments.trust, **display))
