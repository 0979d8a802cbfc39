"""The `touchline` command. Each command's module imports what is heavy only when it runs."""

import argparse
import logging
import signal
import sys
from collections.abc import Sequence
from pathlib import Path

from touchline import __version__
from touchline.base.errors import InputError, RunError
from touchline.base.streams import forgiving, forgiving_output
from touchline.cli.commands import (
    doctor,
    enjoy,
    evaluate,
    export,
    import_model,
    match,
    record,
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
    "match": match,
    "record": record,
    "tune": tune,
    "sweep": sweep,
    "report": report,
    "import": import_model,
    "export": export,
    "doctor": doctor,
}
_FAILED = 1
_BAD_INPUT = 2


def build_parser() -> argparse.ArgumentParser:
    """Return the parser of all commands. It sets `command` to the function that runs one."""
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
    """Run the command that `argv` or the command line gives, and return its exit status."""
    # Users' modules are found here, as they are under `python -m touchline`.
    here = str(Path.cwd())
    if here not in sys.path:
        sys.path.append(here)
    try:
        arguments = build_parser().parse_args(argv)
        _show_messages(getattr(arguments, "verbose", 1))
        with forgiving_output():
            return arguments.command(arguments)
    except (InputError, RunError, OSError) as error:
        print(f"touchline: {error}", file=forgiving(sys.stderr))
        return _BAD_INPUT if isinstance(error, InputError) else _FAILED
    except KeyboardInterrupt as stop:
        signal_number = stop.args[0] if stop.args else signal.SIGINT
        return exit_status(signal_number)


class _ToStderr(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # The stream is looked up each time, as the progress bar replaces it.
        print(record.getMessage(), file=sys.stderr)


def _show_messages(verbose: int) -> None:
    logger = logging.getLogger("touchline")
    logger.handlers = [_ToStderr()]
    logger.setLevel(logging.INFO if verbose > 0 else logging.WARNING)
