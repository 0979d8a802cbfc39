"""Film a trained agent, or random actions."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from touchline.base.errors import InputError
from touchline.cli import flags, model_flags

if TYPE_CHECKING:
    from touchline.envs.recipe import EnvRecipe
    from touchline.envs.wrappers.entries import Wrappers

_MODEL_FLAGS = ("load_best", "load_checkpoint", "load_last_checkpoint", "deterministic", "trust")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the arguments of `touchline video`."""
    add = parser.add_argument
    add(
        "run",
        metavar="RUN",
        nargs="?",
        help="a run folder or a model file; without it, actions are random",
    )
    add("--env", help="the env; with RUN, play this one instead, under the same wrappers")
    add("-o", "--output", type=Path, required=True, metavar="FILE", help="an .mp4 or .gif file")
    add("--episodes", type=flags.count, default=1, metavar="N", help="default: 1")
    add(
        "-n",
        "--n-timesteps",
        type=flags.count,
        metavar="N",
        help="stop after this many steps at the latest",
    )
    model_flags.add_playing(parser)


def run(arguments: argparse.Namespace) -> int:
    """Write the video, and print its path and its episodes' score. Returns the exit status."""
    from touchline.cli.earlier_output import keeping_the_earlier
    from touchline.models.playback import film

    if arguments.run is None:
        model = None
        recipe = _recipe_for_random_actions(arguments)
    else:
        model, recipe = model_flags.load_for_playing(arguments, arguments.run, arguments.env)
    with keeping_the_earlier(arguments.output):
        result = film(
            model,
            recipe,
            arguments.output,
            episodes=arguments.episodes,
            steps=arguments.n_timesteps,
            seed=arguments.seed,
            deterministic=model_flags.is_deterministic(arguments),
        )
    score = f" ({result})" if result.episodes else ""
    print(f"Video: {arguments.output}{score}")
    return 0


def _recipe_for_random_actions(arguments: argparse.Namespace) -> "EnvRecipe":
    from touchline.envs.recipe import EnvRecipe
    from touchline.envs.registry import family_of

    if arguments.env is None:
        raise InputError("Give a RUN to film, or --env to film random actions.")
    if any(getattr(arguments, name) for name in _MODEL_FLAGS):
        raise InputError(
            "--load-best, the checkpoint flags, --deterministic and --trust need a RUN."
        )
    packages = tuple(arguments.gym_packages)
    env_kwargs = flags.parse_pairs(arguments.env_kwargs) or {}
    # Atari's frame skip, for one, makes a game play at its real speed.
    paths = family_of(arguments.env, packages).usual_wrappers
    wrappers: Wrappers = tuple((path, {}) for path in paths)
    return EnvRecipe(arguments.env, env_kwargs, wrappers, packages)
