"""Trains presets to the end, one at a time, and prints each one's score and whole time."""

import argparse
import json
import re
import tempfile
from pathlib import Path
from statistics import median

from harness import describe_machine, run


def train(env: str, seed: int, options: argparse.Namespace) -> float:
    flags = [
        "--algo",
        options.algo,
        "--preset",
        options.preset,
        "-f",
        options.log_folder,
        *options.flags.split(),
    ]
    printed, seconds = run("-m", "touchline", "train", "--env", env, "--seed", seed, *flags)
    model = Path(re.search(r"^Model: (.*)$", printed, re.MULTILINE)[1])
    summary = json.loads(model.with_name("summary.json").read_text())
    last = summary["last_evaluation"]
    if options.eval_flags:
        last = json.loads(
            run("-m", "touchline", "eval", model, "--json", *options.eval_flags.split())[0]
        )
    score = (
        f"{last['mean_reward']:.2f} +/- {last['std_reward']:.2f} over {last['episodes']} episodes"
    )
    wins = f", {last['success_rate']:.0%} wins" if "success_rate" in last else ""
    print(
        f"{env}, seed {seed}: {score}{wins}, {summary['steps']:,} steps, {seconds:.0f} s",
        flush=True,
    )
    return seconds


def time_the_zoo(env: str, steps: int, flags: list[str]) -> float:
    with tempfile.TemporaryDirectory() as folder:
        words = [
            "--algo",
            "ppo",
            "--env",
            env,
            "-n",
            steps,
            "--eval-freq",
            -1,
            "--seed",
            0,
            "-f",
            folder,
            *flags,
        ]
        seconds = run("-m", "rl_zoo3.train", *words)[1]
    print(
        f"The Zoo's PPO on {env}, {steps:,} steps without evaluation: {seconds:.0f} s", flush=True
    )
    return seconds


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--algo", default="ppo")
    parser.add_argument("--env", nargs="+", default=["PongNoFrameskip-v4"])
    parser.add_argument("--preset", default="fast")
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--log-folder", default="logs/benchmarks")
    parser.add_argument("--flags", default="", help="more flags for `train`")
    parser.add_argument(
        "--eval-flags", default="", help="score with `eval` and these flags instead"
    )
    parser.add_argument("--zoo-steps", type=int, help="also time the Zoo over this many steps")
    parser.add_argument(
        "--zoo-flags", default="", help="its best threads and transport, as speed.py finds them"
    )
    arguments = parser.parse_args()
    print(describe_machine())
    for env_id in arguments.env:
        times = [train(env_id, seed, arguments) for seed in arguments.seeds]
        if arguments.zoo_steps:
            zoo = time_the_zoo(env_id, arguments.zoo_steps, arguments.zoo_flags.split())
            print(
                f"-> the median run took {median(times) / zoo:.2f} of that, "
                f"the slowest {max(times) / zoo:.2f}"
            )
