"""Trains the Zoo's entries with the Zoo and with Touchline, and compares scores and times.

Both have one thread, and are scored at the entry's last step, over the same number of episodes.
Finished runs are kept in the log folder and not made again.
"""

import argparse
import json
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from harness import describe_machine, run
from ruamel.yaml import YAML

PROGRAMS = {"zoo": "rl_zoo3.train", "touchline": "touchline.train"}
ENTRIES = [
    "dqn:CartPole-v1",
    "ppo:Pendulum-v1",
    "a2c:CartPole-v1",
    "td3:Pendulum-v1",
    "ddpg:Pendulum-v1",
    "qrdqn:CartPole-v1",
    "ppo_lstm:CartPoleNoVel-v1",
    "sac:Pendulum-v1",
    "tqc:Pendulum-v1",
    "dqn:Acrobot-v1",
    "qrdqn:Acrobot-v1",
    "trpo:CartPole-v1",
    "trpo:Pendulum-v1",
    "ars:CartPole-v1",
    "ars:Swimmer-v4",
    "crossq:Pendulum-v1",
]
EPISODES = 50
# The Zoo plays ARS's candidates in turn. Touchline's presets play them side by side.
OUR_FLAGS = {"ars": ["-params", "n_envs:2", "--vec-env", "dummy"]}


def score(side: str, algo: str, env: str, seed: int, root: Path) -> dict[str, float]:
    folder = root / f"{side}-{algo}-{env}-{seed}"
    result = folder / "result.json"
    if not result.exists():
        conf_file = Path(find_spec("rl_zoo3").origin).parent / "hyperparams" / f"{algo}.yml"
        steps = int(YAML(typ="safe").load(conf_file)[env]["n_timesteps"])
        flags = [
            "--algo",
            algo,
            "--env",
            env,
            "--seed",
            seed,
            "-conf",
            conf_file,
            "-f",
            folder,
            "--num-threads",
            1,
        ]
        if side == "touchline":
            flags += OUR_FLAGS.get(algo, [])
        evaluation = ["--eval-freq", steps, "--eval-episodes", EPISODES, "--n-eval-envs", 10]
        seconds = run("-m", PROGRAMS[side], *flags, *evaluation, "--verbose", 0, "--device", "cpu")[
            1
        ]
        newest = max(folder.glob("*/*/evaluations.npz"), key=lambda path: path.stat().st_mtime)
        result.write_text(
            json.dumps({"score": float(np.load(newest)["results"][0].mean()), "seconds": seconds})
        )
    return json.loads(result.read_text())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", default=ENTRIES, metavar="ALGO:ENV")
    parser.add_argument("--sides", nargs="+", choices=PROGRAMS, default=list(PROGRAMS))
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--log-folder", type=Path, default="logs/scores")
    arguments = parser.parse_args()
    print(describe_machine())
    for entry in arguments.only:
        for name in arguments.sides:
            runs = [
                score(name, *entry.split(":"), seed, arguments.log_folder)
                for seed in arguments.seeds
            ]
            scores = ", ".join(f"{one['score']:.1f}" for one in runs)
            print(
                f"{entry}, {name}: {scores}; {np.median([one['seconds'] for one in runs]):.0f} s",
                flush=True,
            )
