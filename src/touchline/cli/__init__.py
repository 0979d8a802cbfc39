"""The `touchline` command. Each command's module imports what is heavy only when it runs."""

import argparse
import gc
import importlib
import logging
import signal
import sys
from collections.abc import Sequence
from pathlib import Path

from touchline import __version__
from touchline.base.errors import InputError, RunError
from touchline.base.streams import forgiving, forgiving_output
from touchline.cli import (
    doctor,
    enjoy,
    evaluate,
    export,
    import_model,
    report,
    resume,
    sweep,
    train,
    tune,
    video,
)
from touchline.cli.flags import Parser, exit_status

_COMMANDS = {
    "train": train,
    "resume": resume,
    "eval": evaluate,
    "enjoy": enjoy,
    "video": video,
    "tune": tune,
    "sweep": sweep,
    "report": report,
    "import": import_model,
    "export": export,
    "doctor": doctor,
}
_FAILED, _BAD_INPUT = 1, 2


def build_parser() -> argparse.ArgumentParser:
    parser = Parser(
        prog="touchline",
        description="Train reinforcement-learning agents, score them and film them.",
    )
    parser.add_argument("--version", action="version", version=f"touchline {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name, module in _COMMANDS.items():
        command = commands.add_parser(name, help=module.__doc__, description=module.__doc__)
        module.add_arguments(command)
        command.set_defaults(command=module.run)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    if str(Path.cwd()) not in sys.path:
        sys.path.append(
            str(Path.cwd())
        )  # users' modules are found as they are under `python -m touchline`
    try:
        arguments = build_parser().parse_args(argv)
        _show_messages(getattr(arguments, "verbose", 1))
        if (
            arguments.command in (train.run, resume.run, tune.run, sweep.run)
            and "torch" not in sys.modules
        ):
            _import_the_trainer()
        with forgiving_output():
            return arguments.command(arguments)
    except (InputError, RunError, OSError) as error:
        print(f"touchline: {error}", file=forgiving(sys.stderr))
        return _BAD_INPUT if isinstance(error, InputError) else _FAILED
    except KeyboardInterrupt as stop:
        return exit_status(*stop.args or [signal.SIGINT])


def _import_the_trainer() -> None:
    """What an import makes lasts, so the garbage collector's passes over it are wasted: a fifth of the start-up."""
    gc.disable()
    try:
        importlib.import_module("touchline.manager")
        gc.freeze()
    finally:
        gc.enable()


class _ToStderr(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        print(
            record.getMessage(), file=sys.stderr
        )  # looked up each time, as the progress bar replaces it


def _show_messages(verbose: int) -> None:
    logger = logging.getLogger("touchline")
    logger.handlers = [_ToStderr()]
    logger.setLevel(logging.INFO if verbose > 0 else logging.WARNING)
