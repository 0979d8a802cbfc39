"""Play players against each other from both sides, and rate them."""

import argparse
import json
from contextlib import nullcontext
from pathlib import Path

from touchline.cli import flags, model_flags
from touchline.cli.option_flags import whole_number


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the arguments of `touchline match`."""
    add = parser.add_argument
    add(
        "players",
        metavar="PLAYER",
        nargs="+",
        help="random, builtin, a run folder, a model file, or module:function; two or more",
    )
    add("--env", help="the env, under the first model's wrappers (default: that model's)")
    add("--games", type=flags.count, default=100, metavar="N", help="for each pair (default: 100)")
    add(
        "--n-envs",
        type=flags.count,
        default=8,
        metavar="N",
        help="envs that share them (default: 8)",
    )
    flags.add_pairs(parser, "--teams", help="the two sides, as in red:[player_0,player_1]")
    add(
        "--seed", type=whole_number, default=0, help="for the envs and sampled actions (default: 0)"
    )
    add("--deterministic", action="store_true", help="models take their likeliest actions")
    add("--json", action="store_true", help="print one JSON object")
    add(
        "--video",
        type=Path,
        metavar="FILE",
        help="film the first two players from each side, as an .mp4 or .gif file",
    )
    model_flags.add_env_arguments(parser)
    flags.add_trust(parser)


def run(arguments: argparse.Namespace) -> int:
    """Play the games and print their table. Returns the exit status."""
    from touchline.cli.earlier_output import keeping_the_earlier
    from touchline.models.competition.match import match

    video = arguments.video
    with nullcontext() if video is None else keeping_the_earlier(video):
        result = match(
            arguments.players,
            arguments.env,
            arguments.games,
            arguments.seed,
            env_kwargs=flags.parse_pairs(arguments.env_kwargs),
            teams=flags.parse_pairs(arguments.teams),
            deterministic=arguments.deterministic,
            n_envs=arguments.n_envs,
            video=video,
            trust=arguments.trust,
            gym_packages=arguments.gym_packages,
        )
    if arguments.json:
        print(json.dumps(result.to_data()))
    else:
        print(result if video is None else f"{result}\n\nVideo: {video}")
    return 0
