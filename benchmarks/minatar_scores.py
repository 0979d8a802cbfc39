"""Trains DQN, Rainbow and BTR on MinAtar's games for equal steps, and prints their scores.

All run in this process, on one thread, with their presets' `minatar` entries.
"""

import argparse
import time
from itertools import product

from harness import describe_machine

import touchline

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--algo", nargs="+", default=["dqn", "rainbow", "btr"])
    parser.add_argument("--games", nargs="+", default=["Breakout", "SpaceInvaders"])
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--steps", type=int, help="in place of the presets' own")
    parser.add_argument("--log-folder", default="logs/benchmarks")
    arguments = parser.parse_args()
    print(describe_machine())
    length = {"n_timesteps": arguments.steps} if arguments.steps else {}
    for seed, game, algo in product(arguments.seeds, arguments.games, arguments.algo):
        started = time.process_time()
        summary = touchline.train(
            algo,
            f"MinAtar/{game}-v1",
            seed=seed,
            num_threads=1,
            device="cpu",
            verbose=0,
            log_folder=arguments.log_folder,
            **length,
        ).summary
        last = summary["last_evaluation"]
        print(
            f"{game}, {algo}, seed {seed}: {last['mean_reward']:.1f} over {last['episodes']} "
            f"episodes, {summary['steps']:,} steps, {time.process_time() - started:.0f} s of CPU",
            flush=True,
        )
