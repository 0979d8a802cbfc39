"""Compare runs, Touchline's or the Zoo's, on one self-contained page."""

import argparse
from pathlib import Path

from touchline.cli.option_flags import add_options, given_options
from touchline.studies.options import ReportOptions


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the folders to read, and the flags that say what to write."""
    parser.add_argument(
        "folders",
        metavar="FOLDER",
        nargs="+",
        type=Path,
        help="runs, or folders that hold runs and studies",
    )
    add_options(parser, ReportOptions)


def run(arguments: argparse.Namespace) -> int:
    """Write the report, and print where it is."""
    from touchline.experiments import report

    written = report(arguments.folders, **given_options(arguments, ReportOptions))
    print(f"Tables and figures: {written.files}")
    print(f"Report: {written.path}")
    return 0
