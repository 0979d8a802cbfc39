"""Trains presets to the end, one at a time, and prints the score and the whole process's time for each."""

import argparse
import json
import re
import tempfile
from pathlib import Path
from statistics import median

from harness import describe_machine, run


def train(env: str, preset: str, seed: int, folder: str) -> float:
    printed, seconds = run("-m", "touchline", "train", "--env", env, "--preset", preset, "--seed", seed, "-f", folder)
    model = Path(re.search(r"^Model: (.*)$", printed, re.MULTILINE)[1])
    last = json.loads(model.with_name("summary.json").read_text())["last_evaluation"]
    score = f"{last['mean_reward']:.1f} +/- {last['std_reward']:.1f} over {last['episodes']} episodes"
    print(f"{env}, seed {seed}: {score}, {last['steps']:,} steps, {seconds:.0f} s", flush=True)
    return seconds


def time_the_zoo(env: str, steps: int, flags: list[str]) -> float:
    with tempfile.TemporaryDirectory() as folder:
        words = ["--algo", "ppo", "--env", env, "-n", steps, "--eval-freq", -1, "--seed", 0, "-f", folder, *flags]
        seconds = run("-m", "rl_zoo3.train", *words)[1]
    print(f"The Zoo's PPO on {env}, {steps:,} steps without evaluation: {seconds:.0f} s", flush=True)
    return seconds


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--env", nargs="+", default=["PongNoFrameskip-v4"])
    parser.add_argument("--preset", default="fast")
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--log-folder", default="logs/benchmarks")
    parser.add_argument("--zoo-steps", type=int, help="also time the Zoo over this many steps")
    parser.add_argument("--zoo-flags", default="", help="its best threads and transport, as speed.py finds them")
    arguments = parser.parse_args()
    print(describe_machine())
    for env_id in arguments.env:
        times = [train(env_id, arguments.preset, seed, arguments.log_folder) for seed in arguments.seeds]
        if arguments.zoo_steps:
            zoo = time_the_zoo(env_id, arguments.zoo_steps, arguments.zoo_flags.split())
            print(f"-> the median run took {median(times) / zoo:.2f} of that, the slowest {max(times) / zoo:.2f}")
