"""Write a trained agent's episodes as a Minari dataset."""

import argparse

from touchline.cli import flags, model_flags


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the arguments of `touchline record`."""
    add = parser.add_argument
    add("run", metavar="RUN", help="a run folder or a model file")
    add(
        "-o",
        "--output",
        required=True,
        metavar="DATASET",
        help="a new folder, or an id such as lander/expert-v0 for Minari's local store",
    )
    add("--episodes", type=flags.count, default=100, metavar="N", help="default: 100")
    add("--env", help="play this env instead, under the same wrappers")
    model_flags.add_playing(parser)


def run(arguments: argparse.Namespace) -> int:
    """Record the episodes, and print their score and the dataset's path. Returns the status."""
    from touchline.models.recording import write_episodes

    model, recipe = model_flags.load_for_playing(arguments, arguments.run, arguments.env)
    deterministic = model_flags.is_deterministic(arguments)
    recording = write_episodes(
        model, recipe, arguments.output, arguments.episodes, arguments.seed, deterministic
    )
    print(f"{recipe.name}: {recording.score}")
    print(f"Dataset of {recording.steps:,} steps: {recording.path}")
    return 0
