"""Turn a Zoo run folder, or an SB3 zip, into a Touchline run."""

import argparse
from pathlib import Path

from touchline.cli import flags
from touchline.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("source", metavar="ZOO_RUN_OR_ZIP", type=Path, help="a folder that the Zoo wrote, or an SB3 model")
    add("-o", "--output", type=Path, required=True, metavar="FOLDER", help="a new or empty folder")
    add("--env", help="the env of a zip that lies outside a Zoo folder; needed to play it, and for Atari")
    add("--vecnormalize", metavar="FILE", help="its VecNormalize pickle, or `none` to say that it had none")
    flags.add_trust(parser)


def run(arguments: argparse.Namespace) -> int:
    from touchline.experiment.importing import import_run

    output = arguments.output
    if output.exists() and (output.is_file() or any(output.iterdir())):
        raise InputError(f"{output} is in use. Give --output a new or empty folder.")
    model = import_run(arguments.source, output, arguments.env, arguments.trust, arguments.vecnormalize)
    print(f"Imported {model.algo} after {model.steps:,} steps.\nRun: {output}")
    return 0
