"""The flags of the commands that start runs. Each is also an option of `ExperimentManager`."""

import argparse
from typing import Any

from touchline.cli import flags
from touchline.cli.flags import count, whole_number

ALGORITHMS = "ppo, ppo_lstm, a2c, mappo, rmappo, ippo, dqn, qrdqn, pqn, sac, tqc, td3 or ddpg"
ENVS = "a Gymnasium id, module:id, pettingzoo/MODULE, mpe/TASK or football/SCENARIO"


def add_one_run(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--algo", default="ppo", help=f"{ALGORITHMS} (default: ppo)")
    parser.add_argument("--env", default="CartPole-v1", help=ENVS)
    parser.add_argument(
        "--seed", type=whole_number, default=-1, help="default: a random one, which is recorded"
    )


def add_run_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--dry-run",
        action="store_true",
        help="check the settings, print them, and stop; but for a sweep, estimate memory too",
    )
    _add_settings(parser.add_argument_group("settings"))
    _add_machine(parser.add_argument_group("the machine"))
    _add_outputs(parser.add_argument_group("outputs"))
    add_safeguards(parser.add_argument_group("checkpoints and faults"))


def add_safeguards(group: Any) -> None:
    add = group.add_argument
    add("--save-freq", type=whole_number, metavar="N", help="keep a checkpoint every N steps")
    add(
        "--checkpoint-seconds",
        type=float,
        metavar="S",
        help="time between rolling checkpoints (default: 120)",
    )
    add(
        "--env-timeout",
        type=float,
        metavar="SECONDS",
        help="after this a silent worker counts as hung (default: 600)",
    )
    add(
        "--restart-workers",
        type=whole_number,
        metavar="N",
        help="replace failed workers, up to N times (default: 0)",
    )


def add_cluster(group: Any) -> None:
    add = group.add_argument
    add(
        "--ray",
        nargs="?",
        const="local",
        metavar="ADDRESS",
        help="run on Ray: an embedded one, or that cluster",
    )
    add(
        "--cpus-per-run",
        type=count,
        metavar="N",
        help="cores for each run (default: 1; in local tuning, a share)",
    )
    add(
        "--gpus-per-run",
        type=float,
        metavar="N",
        help="on Ray, GPUs for each run; may be a fraction (default: 0)",
    )


def add_tuning(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("tuning")
    add = group.add_argument
    add(
        "--n-trials",
        type=count,
        metavar="N",
        help="trials that this command adds to the study (default: 500)",
    )
    add(
        "--max-total-trials",
        type=count,
        metavar="N",
        help="instead, stop when the study has this many",
    )
    add(
        "--n-jobs",
        type=whole_number,
        metavar="N",
        help="trials at once; -1 for as many as fit (default: 1; on Ray -1)",
    )
    add(
        "--n-seeds",
        type=count,
        metavar="N",
        help="runs in each trial, whose scores are averaged (default: 1)",
    )
    add("--search-space", metavar="FILE", help="your own search space, in YAML")
    add("--sampler", choices=("tpe", "random", "auto"), help="default: tpe, which auto also means")
    add("--pruner", choices=("median", "halving", "none"), help="default: median")
    add(
        "--n-startup-trials",
        type=whole_number,
        metavar="N",
        help="trials before TPE and pruning begin (default: 10)",
    )
    add(
        "--n-evaluations",
        type=count,
        metavar="N",
        help="in each run (default: one in 100k steps, and at least 4)",
    )
    add(
        "--storage",
        metavar="URL",
        help="a database, or a .log file (default: a file in the study's folder)",
    )
    add("--study-name", metavar="NAME", help="tells studies of one algorithm and env apart")
    add(
        "--optimization-log-path",
        metavar="FOLDER",
        help="where the trials' runs go (default: the study's folder)",
    )
    add(
        "--no-optim-plots",
        action="store_true",
        default=None,
        help="write no report.html of the study",
    )
    add_cluster(group)


def manager_options(arguments: argparse.Namespace, *leave_out: str) -> dict[str, Any]:
    ours = ("command", "dry_run", "truncate_last_trajectory", *leave_out)
    options = {key: value for key, value in vars(arguments).items() if key not in ours}
    options |= {
        key: flags.parse_pairs(options[key])
        for key in ("hyperparams", "env_kwargs", "eval_env_kwargs")
    }
    options["n_timesteps"] = arguments.n_timesteps if arguments.n_timesteps > 0 else None
    return options | {
        key: options[key] or None for key in ("tensorboard_log", "trained_agent")
    }  # the Zoo's ""


def _add_settings(group: Any) -> None:
    add = group.add_argument
    add(
        "--preset",
        metavar="NAME",
        help="built-in settings: default; fast or gpu for Atari; paper for MAPPO",
    )
    add("-conf", "--conf-file", metavar="FILE", help="your own settings, in the Zoo's format")
    flags.add_pairs(
        group, "-params", "--hyperparams", help="settings that replace those of the preset or file"
    )
    add(
        "-n",
        "--n-timesteps",
        type=whole_number,
        default=-1,
        metavar="N",
        help="steps, summed over envs",
    )
    flags.add_pairs(
        group, "--env-kwargs", help="arguments for the env, in place of the setting env_kwargs"
    )
    flags.add_pairs(
        group, "--eval-env-kwargs", help="arguments for the evaluation env (default: the same)"
    )
    flags.add_gym_packages(group)
    add(
        "--eval-freq",
        type=whole_number,
        metavar="N",
        help="steps between evaluations; 0 for none (default: 25000)",
    )
    add("--eval-episodes", type=count, metavar="N", help="episodes in each (default: 5)")
    add("--n-eval-envs", type=count, metavar="N", help="envs that play them (default: 1)")
    add(
        "-i",
        "--trained-agent",
        metavar="MODEL",
        help="start from the weights of a run, a model file or an SB3 zip",
    )
    add(
        "--truncate-last-trajectory",
        type=_true,
        metavar="True",
        help="always so, for a replay buffer taken over by -i",
    )
    flags.add_trust(group)


def _add_machine(group: Any) -> None:
    add = group.add_argument
    add(
        "--vec-env",
        choices=("auto", "dummy", "subproc"),
        default="auto",
        help="envs in this process or in workers",
    )
    add("--workers", type=count, metavar="N", help="worker processes (default: at most one a core)")
    add(
        "--compile",
        choices=("auto", "on", "off"),
        default="auto",
        help="compile, or use CUDA graphs (default: if it pays)",
    )
    add("--device", default="auto", help="auto, cpu, cuda or cuda:N (default: auto)")
    add(
        "--num-threads",
        type=whole_number,
        metavar="N",
        help="torch threads (default: by the network's size)",
    )


def _add_outputs(group: Any) -> None:
    add = group.add_argument
    add(
        "-f", "--log-folder", default="logs", metavar="FOLDER", help="where runs go (default: logs)"
    )
    add("--name", help="a label that keeps runs apart, and names them in the report")
    add("-uuid", "--uuid", action="store_true", help="end the run folder's name with a UUID")
    add(
        "-tb",
        "--tensorboard-log",
        metavar="FOLDER",
        help="put TensorBoard events here, not in the run folder",
    )
    add(
        "--save-replay-buffer",
        action="store_true",
        help="write the replay buffer beside the final model",
    )
    add(
        "--log-interval",
        type=whole_number,
        default=-1,
        metavar="N",
        help="in updates, or with replay episodes; -2: never",
    )
    flags.add_display(group)
    add("--track", action="store_true", help="also log to Weights & Biases")
    add("--wandb-project-name", metavar="NAME", help="default: touchline")
    add("--wandb-entity", metavar="NAME", help="the team or user")
    add("--wandb-group", metavar="NAME", help="a group of runs")
    add("-tags", "--wandb-tags", nargs="+", metavar="TAG", help="tags for the run")


def _true(text: str) -> bool:
    if text.lower() not in ("true", "1", "yes"):
        raise argparse.ArgumentTypeError(
            "a new run starts new episodes, so the old ones are always truncated"
        )
    return True
