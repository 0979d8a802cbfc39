"""The flags of the commands that read a stored model."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING, Any

from touchline.cli.flags import add_pairs, add_trust, parse_pairs
from touchline.cli.option_flags import add_options, whole_number
from touchline.runs.options import RunOptions

if TYPE_CHECKING:
    from touchline.envs.recipe import EnvRecipe
    from touchline.interop.env_choice import EnvChoice
    from touchline.models.model import Model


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
