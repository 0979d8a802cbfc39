"""Score a trained agent on whole episodes."""

import argparse
import json

from touchline.cli import flags


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", help="a run folder or a model file")
    parser.add_argument("--episodes", type=flags.count, default=10, metavar="N", help="default: 10")
    parser.add_argument(
        "--n-envs",
        type=flags.count,
        default=1,
        metavar="N",
        help="envs that share them (default: 1)",
    )
    parser.add_argument("--env", help="play this env instead, under the same wrappers")
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    flags.add_playing(parser)


def run(arguments: argparse.Namespace) -> int:
    from touchline.models.playback import score

    model, recipe = flags.load_for_playing(arguments, arguments.run, arguments.env)
    deterministic = flags.is_deterministic(arguments)
    result = score(
        model, recipe, arguments.episodes, arguments.n_envs, arguments.seed, deterministic
    )
    print(json.dumps(result.to_data()) if arguments.json else f"{recipe.name}: {result}")
    return 0
