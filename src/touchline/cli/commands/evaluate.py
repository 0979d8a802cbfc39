"""Score a trained agent on whole episodes."""

import argparse
import json

from touchline.cli import flags, model_flags


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the arguments of `touchline eval`."""
    add = parser.add_argument
    add("run", metavar="RUN", help="a run folder or a model file")
    add("--episodes", type=flags.count, default=10, metavar="N", help="default: 10")
    add(
        "--n-envs",
        type=flags.count,
        default=1,
        metavar="N",
        help="envs that share them (default: 1)",
    )
    add("--env", help="play this env instead, under the same wrappers")
    add("--json", action="store_true", help="print one JSON object")
    model_flags.add_playing(parser)


def run(arguments: argparse.Namespace) -> int:
    """Play the episodes and print their score. Returns the exit status."""
    from touchline.models.playback import score, warn_of_eval_env

    model, recipe = model_flags.load_for_playing(arguments, arguments.run, arguments.env)
    if arguments.env is None:
        warn_of_eval_env(model)
    result = score(
        model,
        recipe,
        episodes=arguments.episodes,
        n_envs=arguments.n_envs,
        seed=arguments.seed,
        deterministic=model_flags.is_deterministic(arguments),
    )
    print(json.dumps(result.to_data()) if arguments.json else f"{recipe.name}: {result}")
    return 0
