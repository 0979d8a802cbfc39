"""Trains every entry of the Zoo's files for a few updates, and lists those that are refused."""

import argparse
import logging
import tempfile
from collections import defaultdict
from importlib.util import find_spec
from pathlib import Path

import touchline
from touchline.settings.yaml_file import read_yaml

ALGORITHMS = ("a2c", "ddpg", "dqn", "ppo", "ppo_lstm", "qrdqn", "sac", "td3", "tqc")
ALGORITHMS += ("ars", "crossq", "trpo")


def train(algo: str, name: str, conf_file: Path) -> None:
    """Only the amounts are cut down."""
    env = {
        "atari": "PongNoFrameskip-v4",
        "default": "FrozenLake-v1" if "dqn" in algo else "HalfCheetah-v5",
    }.get(name, name)
    settings = touchline.ExperimentManager(algo, env, conf_file=conf_file).read_hyperparameters()[1]
    less = {"n_envs": min(settings["n_envs"], 2), "n_timesteps": 48, "batch_size": 8}
    if "buffer_size" in settings:
        less |= {"buffer_size": 2000, "learning_starts": 16, "gradient_steps": 1}
        less |= {} if isinstance(settings["train_freq"], list) else {"train_freq": 4}
    elif algo == "ars":
        less |= {"n_delta": 1, "training_time_limit": 8}
    else:
        less |= {"n_steps": 8, "n_epochs": 1, "n_critic_updates": 1}
    with tempfile.TemporaryDirectory() as folder:
        options = {
            "log_folder": folder,
            "eval_freq": 0,
            "verbose": 0,
            "seed": 0,
            "vec_env": "dummy",
        }
        less = {key: value for key, value in less.items() if key in settings}
        manager = touchline.ExperimentManager(
            algo, env, conf_file=conf_file, hyperparams=less, **options
        )
        manager.learn(manager.setup_experiment())
        loop = manager.training().loop
        assert loop.finished
        assert algo == "ars" or loop.updaters[0].count


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--algo", nargs="+", default=ALGORITHMS)
    logging.getLogger("touchline").setLevel(logging.ERROR)
    trained, refused = 0, defaultdict(list)
    for algorithm in parser.parse_args().algo:
        path = Path(find_spec("rl_zoo3").origin).parent / "hyperparams" / f"{algorithm}.yml"
        for entry in read_yaml(path):
            try:
                train(algorithm, entry, path)
                trained += 1
            except touchline.InputError as error:
                refused[f"{entry}: {str(error).splitlines()[0]}"].append(algorithm)
    for reason, algorithms in sorted(refused.items()):
        print(f"{reason} ({', '.join(algorithms)})")
    print(f"{trained} entries trained; {sum(map(len, refused.values()))} were refused")
