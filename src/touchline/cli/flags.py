"""Flags that several commands share."""

import argparse
from typing import Any, NoReturn

from touchline.base.errors import InputError, did_you_mean
from touchline.cli.option_flags import add_options
from touchline.cli.option_flags import whole_number as whole_number
from touchline.runs.options import RunOptions
from touchline.settings.expressions import parse_flag_value


class Parser(argparse.ArgumentParser):
    """A parser that takes no abbreviations, suggests near flags, and raises InputError."""

    def __init__(self, **options: Any) -> None:
        # An abbreviation that works today could become ambiguous in a later release.
        super().__init__(allow_abbrev=False, **options)
        self.starts_runs = False  # if so, flags of the official MAPPO code are answered with ours

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        """Refuse here what a command does not know, so that the message names that command."""
        known, unknown = super().parse_known_args(args, namespace)
        if unknown and self.starts_runs:
            from touchline.interop.on_policy.advice import advice_on

            if advice := advice_on(args, self._option_string_actions, self.prog):
                raise InputError(advice)
        if unknown:
            hint = did_you_mean(unknown[0], self._option_string_actions)
            message = f"unrecognized arguments: {' '.join(unknown)}"
            self.error(f"{message}.{hint}" if hint else message)
        return known, unknown

    def error(self, message: str) -> NoReturn:
        """Raise the error, where argparse would print it and exit."""
        raise InputError(f"{message} (see `{self.prog} --help`)")


def exit_status(signal: int | None) -> int:
    """Return the status of a command that this signal stopped, as a shell gives it."""
    return 0 if signal is None else 128 + signal


def count(text: str) -> int:
    """Read a flag's whole number, which must be 1 or more."""
    number = whole_number(text)
    if number < 1:
        raise argparse.ArgumentTypeError(f"expected 1 or more, got {number}")
    return number


def add_pairs(parser: argparse.ArgumentParser, *flags: str, help: str) -> None:
    """Add a flag that takes `KEY:VALUE` words, and may be repeated."""
    parser.add_argument(*flags, nargs="+", action="extend", metavar="KEY:VALUE", help=help)


def parse_pairs(pairs: list[str] | None) -> dict[str, Any] | None:
    """Return a flag's `KEY:VALUE` words as a dict, or None if the flag was left out."""
    if pairs is None:
        return None
    values = {}
    for pair in pairs:
        key, colon, text = pair.partition(":")
        if not (key.isidentifier() and colon and text.strip()):
            raise InputError(
                f"Expected KEY:VALUE, with a colon and no space after it, got '{pair}'."
            )
        if key in values:
            raise InputError(
                f"'{key}' is given twice. If its value has braces, put it in quotes, "
                "or the shell splits it at each comma."
            )
        values[key] = parse_value(key, text)
    return values


def parse_value(key: str, text: str) -> Any:
    """Read the value that a flag gives a key."""
    try:
        return parse_flag_value(text)
    except ValueError as error:
        raise InputError(f"{key}: {error}") from None


def add_trust(parser: argparse.ArgumentParser) -> None:
    """Add `--trust`."""
    add_options(parser, RunOptions, "trust")


def add_display(parser: argparse.ArgumentParser) -> None:
    """Add `--verbose` and `--progress`."""
    add_options(parser, RunOptions, "verbose", "progress")
