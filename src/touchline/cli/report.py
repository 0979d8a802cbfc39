"""Compare runs, Touchline's or the Zoo's, on one self-contained page."""

import argparse
from pathlib import Path

from touchline.base.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "folders",
        metavar="FOLDER",
        nargs="+",
        type=Path,
        help="runs, or folders that hold runs and studies",
    )
    add(
        "-o",
        "--output",
        type=Path,
        default="report.html",
        metavar="FILE",
        help="default: report.html",
    )
    add("--title", default="Training report", help="the page's heading")
    add(
        "--figures",
        choices=("png", "pdf"),
        default="png",
        help="the format of the figure files (default: png)",
    )


def run(arguments: argparse.Namespace) -> int:
    from touchline.studies.report.page import write_report

    if arguments.output.suffix not in (".html", ".htm"):
        raise InputError(f"The output must be an .html file, not {arguments.output}.")
    files = write_report(arguments.folders, arguments.output, arguments.title, arguments.figures)
    print(f"Tables and figures: {files}\nReport: {arguments.output}")
    return 0
