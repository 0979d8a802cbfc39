"""Train an agent."""

import argparse

from touchline.cli import flags

_UNSUPPORTED = (
    *("-i", "--trained-agent", "--truncate-last-trajectory", "--save-freq"),
    *("-optimize", "--optimize-hyperparameters", "--n-trials", "--max-total-trials", "--n-jobs", "--sampler"),
    *("--pruner", "--n-startup-trials", "--n-evaluations", "--storage", "--study-name", "--trial-id"),
    *("--optimization-log-path", "--no-optim-plots"),
    *("--track", "--wandb-project-name", "--wandb-entity", "--wandb-group", "-tags", "--wandb-tags"),
)
_KILLED_BY_SIGNAL = 128


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add, number, count = parser.add_argument, flags.whole_number, flags.count
    add("--algo", default="ppo", help="ppo (default), mappo, rmappo, ippo, dqn, qrdqn, pqn, sac, tqc, td3 or ddpg")
    add(
        "--env",
        default="CartPole-v1",
        help="a Gymnasium id, module:id, pettingzoo/MODULE, mpe/TASK or football/SCENARIO",
    )
    add("--preset", metavar="NAME", help="built-in settings: default; fast for Atari; paper for MAPPO")
    add("-conf", "--conf-file", metavar="FILE", help="your own settings, in the Zoo's format")
    flags.add_pairs(parser, "-params", "--hyperparams", help="settings that replace those of the preset or file")
    add("-n", "--n-timesteps", type=number, default=-1, metavar="N", help="steps, summed over envs")
    add("--seed", type=number, default=-1, help="default: a random one, which is recorded")
    add("--dry-run", action="store_true", help="check and print the settings, and stop")

    flags.add_pairs(parser, "--env-kwargs", help="arguments for the env, in place of the setting env_kwargs")
    flags.add_pairs(parser, "--eval-env-kwargs", help="arguments for the evaluation env (default: the same)")
    flags.add_gym_packages(parser)
    add("--eval-freq", type=number, metavar="N", help="steps between evaluations; 0 for none (default: 25000)")
    add("--eval-episodes", type=count, metavar="N", help="episodes in each (default: 5)")
    add("--n-eval-envs", type=count, metavar="N", help="envs that play them (default: 1)")

    add("--vec-env", choices=("auto", "dummy", "subproc"), default="auto", help="envs in this process or in workers")
    add("--workers", type=count, metavar="N", help="worker processes (default: at most one a core)")
    add("--compile", choices=("auto", "on", "off"), default="auto", help="compile the update (default: if it pays)")
    add("--device", default="auto", help="auto, cpu, cuda or cuda:N (default: auto)")
    add("--num-threads", type=number, metavar="N", help="torch threads (default: by the network's size)")

    add("-f", "--log-folder", default="logs", metavar="FOLDER", help="where runs go (default: logs)")
    add("-uuid", "--uuid", action="store_true", help="end the run folder's name with a UUID")
    add("-tb", "--tensorboard-log", metavar="FOLDER", help="put TensorBoard events here, not in the run folder")
    add("--save-replay-buffer", action="store_true", help="write the replay buffer beside the final model")
    add(
        "--log-interval",
        type=number,
        default=-1,
        metavar="N",
        help="log every N updates, or with replay N episodes; -2 for never",
    )
    add("--verbose", type=number, default=1, metavar="N", help="0 prints only warnings and errors")
    add("-P", "--progress", action="store_true", help="draw the progress bar even when not on a terminal")
    flags.refuse(parser, _UNSUPPORTED)


def run(arguments: argparse.Namespace) -> int:
    from touchline.manager import ExperimentManager

    options = {key: value for key, value in vars(arguments).items() if key not in ("command", "dry_run")}
    options |= {key: flags.parse_pairs(options[key]) for key in ("hyperparams", "env_kwargs", "eval_env_kwargs")}
    options["n_timesteps"] = arguments.n_timesteps if arguments.n_timesteps > 0 else None
    options["tensorboard_log"] = arguments.tensorboard_log or None
    manager = ExperimentManager(**options)
    if arguments.dry_run:
        print(manager.dry_run(), end="")
        return 0

    model = manager.setup_experiment()
    manager.learn(model)
    path = manager.save_trained_model(model)
    training = manager.training()
    if arguments.verbose > 0:
        summary = training.summary()
        print(f"{summary['status'].capitalize()} after {model.steps:,} steps, in {summary['wall_seconds']:.0f} s.")
        if last := training.last_evaluation():
            print(f"Score at {last[0]:,} steps: {last[1]}")
        print(f"Model: {path}")
    signal = training.stop_request.signal
    return 0 if signal is None else _KILLED_BY_SIGNAL + signal
