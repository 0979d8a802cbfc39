"""Turn a Zoo run folder, or an SB3 zip, into a Touchline run."""

import argparse
from pathlib import Path

from touchline.cli import flags, model_flags


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the arguments of `touchline import`."""
    add = parser.add_argument
    add(
        "source",
        metavar="ZOO_RUN_OR_ZIP",
        type=Path,
        help="a folder that the Zoo wrote, or an SB3 model",
    )
    add("-o", "--output", type=Path, required=True, metavar="FOLDER", help="a new or empty folder")
    add(
        "--env",
        help="the env that it is to play; "
        "a zip outside a Zoo folder needs one to play, and for Atari",
    )
    model_flags.add_env_arguments(parser)
    add(
        "--vecnormalize",
        metavar="FILE",
        help="its VecNormalize pickle, or `none` to say that it had none",
    )
    flags.add_trust(parser)


def run(arguments: argparse.Namespace) -> int:
    """Write the run folder. Returns the exit status."""
    from touchline.runs.importing import import_run

    output = arguments.output
    env = model_flags.chosen_env(arguments, arguments.env)
    model = import_run(arguments.source, output, env, arguments.trust, arguments.vecnormalize)
    print(f"Imported {model.algo} after {model.steps:,} steps.\nRun: {output}")
    return 0
