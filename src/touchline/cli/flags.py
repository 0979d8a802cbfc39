"""Flags that several commands share."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

from touchline.base.errors import InputError, did_you_mean
from touchline.cli.option_flags import add_options
from touchline.cli.option_flags import whole_number as whole_number
from touchline.runs.options import RunOptions
from touchline.settings.expressions import parse_flag_value

if TYPE_CHECKING:
    from touchline.envs.recipe import EnvRecipe
    from touchline.interop.env_choice import EnvChoice
    from touchline.models.model import Model


class Parser(argparse.ArgumentParser):
    """A parser that takes no abbreviations, suggests near flags, and raises InputError."""

    def __init__(self, **options: Any) -> None:
        # An abbreviation that works today could become ambiguous in a later release.
        super().__init__(allow_abbrev=False, **options)

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        """Refuse here what a command does not know, so that the message names that command."""
        known, unknown = super().parse_known_args(args, namespace)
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


def add_choice_of_model(parser: argparse.ArgumentParser) -> None:
    """Add the flags that choose one of a run's models."""
    parser.add_argument(
        "--load-best", action="store_true", help="use the run's best model, not its final one"
    )
    parser.add_argument(
        "--load-checkpoint", type=whole_number, metavar="STEPS", help="use that checkpoint's model"
    )
    parser.add_argument(
        "--load-last-checkpoint", action="store_true", help="use the newest checkpoint's model"
    )
    add_trust(parser)


def chosen_model(arguments: argparse.Namespace, run: Any) -> Path:
    """Return the file of the model that the flags choose, in the Zoo's order of precedence."""
    from touchline.models.locating import locate

    checkpoint = arguments.load_checkpoint
    if checkpoint is None and arguments.load_last_checkpoint:
        checkpoint = "last"
    return locate(Path(run), arguments.load_best, checkpoint)


def add_env_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the flags that change how a stored model's env is made."""
    add_pairs(parser, "--env-kwargs", help="arguments for the env, on top of the stored ones")
    add_options(parser, RunOptions, "gym_packages")


def chosen_env(arguments: argparse.Namespace, env_id: str | None) -> "EnvChoice":
    """Return what the flags say about the env of a stored model."""
    from touchline.interop.env_choice import EnvChoice

    env_kwargs = parse_pairs(arguments.env_kwargs) or {}
    return EnvChoice(env_id or None, env_kwargs, tuple(arguments.gym_packages))


def add_playing(parser: argparse.ArgumentParser) -> None:
    """Add the flags of commands that play a stored model."""
    add_choice_of_model(parser)
    parser.add_argument(
        "--seed", type=whole_number, default=0, help="for the envs and sampled actions (default: 0)"
    )
    parser.add_argument(
        "--deterministic", action="store_true", help="the likeliest actions (default, but on Atari)"
    )
    parser.add_argument(
        "--stochastic", action="store_true", help="sampled actions; wins over --deterministic"
    )
    add_env_arguments(parser)
    add_options(parser, RunOptions, "device")
    parser.add_argument(
        "--num-threads",
        type=whole_number,
        default=-1,
        metavar="N",
        help="torch threads (default: 1)",
    )


def is_deterministic(arguments: argparse.Namespace) -> bool | None:
    """Tell whether the flags ask for the likeliest actions. None leaves the choice to the env."""
    if arguments.stochastic:
        return False
    return True if arguments.deterministic else None


def load_for_playing(
    arguments: argparse.Namespace, run: Any, env_id: str | None
) -> tuple["Model", "EnvRecipe"]:
    """Load the model that the flags choose, and return it with the recipe of its env."""
    import torch

    from touchline.models.loading import load_for

    torch.set_num_threads(max(arguments.num_threads, 1))
    trust = [*arguments.trust, *arguments.gym_packages]
    file = chosen_model(arguments, run)
    model = load_for(file, chosen_env(arguments, env_id), trust, arguments.device)
    return model, model.recipe()
