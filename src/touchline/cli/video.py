"""Film a trained agent, or random actions."""

import argparse
from pathlib import Path

from touchline.base.errors import InputError
from touchline.cli import flags

_NEED_A_MODEL = ("load_best", "load_checkpoint", "load_last_checkpoint", "deterministic", "trust")


def add_arguments(parser: argparse.ArgumentParser) -> None:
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
    flags.add_playing(parser)


def run(arguments: argparse.Namespace) -> int:
    from touchline.cli.earlier_output import keeping_the_earlier
    from touchline.envs.recipe import EnvRecipe
    from touchline.envs.registry import find_family
    from touchline.models.playback import film
    from touchline.settings.zoo_names import ATARI_WRAPPER

    model = None
    if arguments.run is not None:
        model, recipe = flags.load_for_playing(arguments, arguments.run, arguments.env)
    elif arguments.env is None:
        raise InputError("Give a RUN to film, or --env to film random actions.")
    elif any(getattr(arguments, name) for name in _NEED_A_MODEL):
        raise InputError(
            "--load-best, the checkpoint flags, --deterministic and --trust need a RUN."
        )
    else:
        packages = tuple(arguments.gym_packages)
        is_atari = (
            find_family(arguments.env, packages) == "atari"
        )  # wrapped, so that it plays at its real speed
        kwargs = flags.parse_pairs(arguments.env_kwargs) or {}
        recipe = EnvRecipe(
            arguments.env, kwargs, ((ATARI_WRAPPER, {}),) if is_atari else (), packages
        )
    limits = arguments.episodes, arguments.n_timesteps
    with keeping_the_earlier(arguments.output):
        result = film(
            model,
            recipe,
            arguments.output,
            *limits,
            arguments.seed,
            flags.is_deterministic(arguments),
        )
    print(f"Video: {arguments.output}" + (f" ({result})" if result.episodes else ""))
    return 0
