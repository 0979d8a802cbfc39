"""Watch a trained agent play."""

import argparse
import logging
import shlex
from contextlib import ExitStack, closing
from itertools import chain
from pathlib import Path

from touchline.base.errors import InputError
from touchline.cli import flags

logger = logging.getLogger("touchline")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "run",
        metavar="RUN",
        nargs="?",
        help="a run folder or a model file; or find one with the next four flags",
    )
    add("-f", "--folder", type=Path, help="where the runs are (default: logs)")
    add("--algo", help="default: ppo")
    add("--env", help="default: CartPole-v1; with RUN, play this env instead")
    add("--exp-id", type=int, metavar="K", help="the run's number (default: 0, the latest)")
    add(
        "-n",
        "--n-timesteps",
        type=flags.count,
        default=1000,
        metavar="N",
        help="steps of each env (default: 1000)",
    )
    add(
        "--n-envs", type=flags.count, default=1, metavar="N", help="the first is shown (default: 1)"
    )
    add("--no-render", action="store_true", help="open no window")
    add("--reward-log", type=Path, metavar="FOLDER", help="write monitor files here")
    add(
        "--norm-reward",
        action="store_true",
        help="as in the Zoo, this changes nothing: scores are always raw",
    )
    add(
        "--custom-objects",
        action="store_true",
        help="as in the Zoo, this changes nothing: no object is unpickled",
    )
    flags.add_display(parser)
    flags.add_playing(parser)


def run(arguments: argparse.Namespace) -> int:
    from touchline.interop.env_choice import RetiredEnvError

    try:
        return _play(arguments)
    except RetiredEnvError as error:
        if arguments.run is not None:
            raise
        command = shlex.join(
            ["touchline", "enjoy", str(_find(arguments)), "--env", error.successor]
        )
        raise InputError(
            f"{error} As --env also finds the run, name that by its path: {command}"
        ) from error


def _play(arguments: argparse.Namespace) -> int:
    from rich.progress import track

    from touchline.models.evaluation import Evaluation
    from touchline.models.playback import has_display, watch
    from touchline.runs.observers.monitor_files import MonitorFiles

    if not (arguments.no_render or has_display()):
        raise InputError(
            "There is no display. Pass --no-render, or make a film with `touchline video`."
        )
    if arguments.norm_reward or arguments.custom_objects:
        logger.warning("--norm-reward and --custom-objects have no effect, here or in the Zoo.")
    model, recipe = flags.load_for_playing(
        arguments, _find(arguments), arguments.env if arguments.run else None
    )
    steps, n_envs, deterministic = (
        arguments.n_timesteps,
        arguments.n_envs,
        flags.is_deterministic(arguments),
    )
    played = watch(
        model, recipe, steps, n_envs, arguments.seed, deterministic, not arguments.no_render
    )
    say = print if arguments.verbose > 0 else lambda line: None
    episodes = []
    with ExitStack() as stack:
        monitor = None
        if (folder := arguments.reward_log) is not None:
            if any(folder.glob("*.monitor.csv")):
                raise InputError(
                    f"{folder} already holds monitor files. Give --reward-log a folder without any."
                )
            # The first step comes before the files, so that an env that is refused leaves the folder free.
            played = chain([next(played)], played)
            folder.mkdir(parents=True, exist_ok=True)
            monitor = stack.enter_context(closing(MonitorFiles(folder, recipe.name, n_envs).open()))
        for ended in track(played, "Playing", total=steps) if arguments.progress else played:
            episodes += ended
            if monitor is not None:
                monitor.record(ended)
            for episode in ended:
                say(f"Episode reward {episode.reward:.2f}, length {episode.length}")
    say(
        f"{recipe.name}: {Evaluation(episodes)}"
        if episodes
        else f"No episode ended in {steps:,} steps: raise -n."
    )
    return 0


def _find(arguments: argparse.Namespace) -> Path:
    from touchline.envs.recipe import EnvRecipe
    from touchline.runs.storage.run_folder import find_run

    if arguments.run is None:
        env = EnvRecipe(arguments.env or "CartPole-v1").name
        return find_run(
            arguments.folder or Path("logs"), arguments.algo or "ppo", env, arguments.exp_id or 0
        )
    if (arguments.folder, arguments.algo, arguments.exp_id) != (None, None, None):
        raise InputError("Give either RUN, or -f, --algo and --exp-id to find a run.")
    return Path(arguments.run)
