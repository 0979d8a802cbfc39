"""The flags of the commands that start runs. Each is also an argument of `ExperimentManager`."""

import argparse
from typing import Any

from touchline.algorithms import ALGORITHMS as RECORDS
from touchline.cli import flags
from touchline.cli.option_flags import add_options, shown_default
from touchline.runs.options import (
    MachineOptions,
    OutputOptions,
    Safeguards,
    SettingsSource,
    StartOptions,
)
from touchline.settings.run_settings import SETTINGS_WITH_FLAGS, RunSettings
from touchline.studies.options import TuningOptions

ALGORITHMS = f"{', '.join(RECORDS)}, or your own as module:Name"
ENVS = "a Gymnasium id, module:id, pettingzoo/MODULE, mpe/TASK or football/SCENARIO"
ONLY_FOR_TRAIN = ("optimize_hyperparameters", "trial_id")  # of the options of tuning


def add_one_run(parser: argparse.ArgumentParser) -> None:
    """Add the flags that choose one algorithm, env and seed, of which a sweep takes several."""
    if isinstance(parser, flags.Parser):
        parser.starts_runs = True
    parser.add_argument("--algo", default="ppo", help=f"{ALGORITHMS} (default: ppo)")
    parser.add_argument("--env", default="CartPole-v1", help=f"{ENVS} (default: CartPole-v1)")
    add_options(parser, StartOptions, "seed")


def add_run_options(parser: argparse.ArgumentParser) -> None:
    """Add all the other flags of a run."""
    parser.add_argument("--eval-env", metavar="ENV", help="evaluate on this env instead")
    parser.add_argument(
        "--dry-run",
        action="store_true",
        help="check the settings, print them, and stop; but for a sweep, estimate memory too",
    )
    settings = parser.add_argument_group("settings")
    add_options(settings, SettingsSource)
    for name in SETTINGS_WITH_FLAGS:
        fallback = shown_default(RunSettings.model_fields[name])
        default = f"as in the settings, or else {fallback}" if fallback else "as in the settings"
        add_options(settings, RunSettings, name, unset_means=default)

    start = parser.add_argument_group("the start")
    add_options(start, StartOptions, *(key for key in StartOptions.model_fields if key != "seed"))
    start.add_argument(
        "--truncate-last-trajectory",
        type=_only_true,
        metavar="True",
        help="always so, for a replay buffer taken over by -i",
    )
    add_options(parser.add_argument_group("the machine"), MachineOptions)
    add_options(parser.add_argument_group("outputs"), OutputOptions)
    add_options(parser.add_argument_group("checkpoints and faults"), Safeguards)


def add_tuning(parser: argparse.ArgumentParser) -> None:
    """Add the flags of a search for better settings."""
    names = [name for name in TuningOptions.model_fields if name not in ONLY_FOR_TRAIN]
    add_options(parser.add_argument_group("tuning"), TuningOptions, *names)


def manager_options(arguments: argparse.Namespace, *leave_out: str) -> dict[str, Any]:
    """Return the parsed flags as keyword arguments of `ExperimentManager`."""
    not_for_it = ("command", "dry_run", "truncate_last_trajectory", *leave_out)
    options = {key: value for key, value in vars(arguments).items() if key not in not_for_it}
    for key in ("hyperparams", "env_kwargs", "eval_env_kwargs"):
        options[key] = flags.parse_pairs(options[key])
    # Scripts for the Zoo say -1 and "" for what is unset.
    if arguments.n_timesteps is not None and arguments.n_timesteps <= 0:
        options["n_timesteps"] = None
    for key in ("tensorboard_log", "trained_agent"):
        options[key] = options[key] or None
    return options


def _only_true(text: str) -> bool:
    if text.lower() not in ("true", "1", "yes"):
        raise argparse.ArgumentTypeError(
            "a new run starts new episodes, so the old ones are always truncated"
        )
    return True
