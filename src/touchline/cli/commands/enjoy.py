"""Watch a trained agent play."""

import argparse
import logging
import shlex
from collections.abc import Iterator
from contextlib import closing
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

from touchline.base.errors import InputError
from touchline.cli import flags, model_flags

if TYPE_CHECKING:
    from touchline.envs.format.step_format import Episode

logger = logging.getLogger("touchline")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the arguments of `touchline enjoy`."""
    add = parser.add_argument
    add(
        "run",
        metavar="RUN",
        nargs="?",
        help="a run folder or a model file; or find one with the next four flags",
    )
    add("-f", "--folder", type=Path, help="where the runs are (default: logs)")
    add("--algo", help="a name, or your own as module:Name (default: ppo)")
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
    model_flags.add_playing(parser)


def run(arguments: argparse.Namespace) -> int:
    """Play some steps, and print each episode's score. Returns the exit status."""
    from touchline.interop.env_choice import RetiredEnvError
    from touchline.models.playback import has_display

    if not (arguments.no_render or has_display()):
        raise InputError(
            "There is no display. Pass --no-render, or make a film with `touchline video`."
        )
    if arguments.norm_reward or arguments.custom_objects:
        logger.warning("--norm-reward and --custom-objects have no effect, here or in the Zoo.")
    path = _find_run(arguments)
    try:
        _play(arguments, path)
    except RetiredEnvError as error:
        if arguments.run is not None:
            raise
        command = shlex.join(["touchline", "enjoy", str(path), "--env", error.successor])
        raise InputError(
            f"{error} As --env also finds the run, name that by its path: {command}"
        ) from error
    return 0


def _find_run(arguments: argparse.Namespace) -> Path:
    from touchline.algorithms import admit, label_of
    from touchline.envs.recipe import EnvRecipe
    from touchline.runs.storage.run_folder import find_run

    if arguments.run is not None:
        if (arguments.folder, arguments.algo, arguments.exp_id) != (None, None, None):
            raise InputError("Give either RUN, or -f, --algo and --exp-id to find a run.")
        return Path(arguments.run)
    algo = arguments.algo or "ppo"
    if ":" in algo:  # the user has named the module, which therefore needs no --trust
        algo = label_of(admit(algo))
    env_name = EnvRecipe(arguments.env or "CartPole-v1").name
    return find_run(arguments.folder or Path("logs"), algo, env_name, arguments.exp_id or 0)


def _play(arguments: argparse.Namespace, path: Path) -> None:
    from rich.progress import track

    from touchline.models.evaluation import Evaluation
    from touchline.models.playback import watch

    # Without RUN, --env has found the run, and does not replace its env.
    other_env = arguments.env if arguments.run else None
    model, recipe = model_flags.load_for_playing(arguments, path, other_env)
    steps = watch(
        model,
        recipe,
        steps=arguments.n_timesteps,
        n_envs=arguments.n_envs,
        seed=arguments.seed,
        deterministic=model_flags.is_deterministic(arguments),
        render=not arguments.no_render,
    )
    if arguments.reward_log is not None:
        steps = _monitored(steps, arguments.reward_log, recipe.name, arguments.n_envs)

    is_verbose = arguments.verbose > 0
    episodes = []
    shown = track(steps, "Playing", total=arguments.n_timesteps) if arguments.progress else steps
    for episode in chain.from_iterable(shown):
        episodes.append(episode)
        if is_verbose:
            print(f"Episode reward {episode.reward:.2f}, length {episode.length}")
    if is_verbose and episodes:
        print(f"{recipe.name}: {Evaluation(episodes)}")
    elif is_verbose:
        print(f"No episode ended in {arguments.n_timesteps:,} steps: raise -n.")


def _monitored(
    steps: Iterator[list["Episode"]], folder: Path, env_name: str, n_envs: int
) -> Iterator[list["Episode"]]:
    """Pass on the episodes that each step ended, and write them to monitor files."""
    from touchline.runs.observers.monitor_files import MonitorFiles

    if any(folder.glob("*.monitor.csv")):
        raise InputError(
            f"{folder} already holds monitor files. Give --reward-log a folder without any."
        )
    # The first step comes before the files, so that an env that is refused leaves the folder free.
    first = next(steps)
    folder.mkdir(parents=True, exist_ok=True)
    with closing(MonitorFiles(folder, env_name, n_envs).open()) as monitor:
        for ended in chain([first], steps):
            monitor.record(ended)
            yield ended
