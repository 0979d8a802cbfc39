"""Trains the same seeds on 1, 2, 4 and 8 ranks, and prints their scores."""

import argparse
import json
import os
import tempfile
from functools import partial
from pathlib import Path

import torch._dynamo  # noqa: F401 - optimisers import it
from harness import describe_machine
from hosts import LoopbackLauncher

import touchline.runs.ranks.restarts  # noqa: F401 - so that no rank has to import it
from touchline.cli import main

WORK = {
    "cartpole": "--algo ppo --env CartPole-v1 -n 40000 --eval-episodes 16",
    "spread": "--algo mappo --env mpe/simple_spread -n 300000 --eval-episodes 400",
}
COMMON = "--verbose 0 --num-threads 1 --vec-env dummy --eval-freq 1e9 --n-eval-envs 400"

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=WORK, default=list(WORK))
    parser.add_argument("--ranks", nargs="+", type=int, default=[1, 2, 4, 8])
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--exchange", default="auto")
    arguments = parser.parse_args()
    print(describe_machine(), flush=True)
    launcher = LoopbackLauncher()
    for name in arguments.only:
        for count in arguments.ranks:
            scores = []
            for seed in arguments.seeds:
                with tempfile.TemporaryDirectory() as folder:
                    flags = f"{WORK[name]} {COMMON} --seed {seed} --exchange {arguments.exchange}"
                    words = ["train", *flags.split(), "-f", folder]
                    for pid in launcher.fork(count, partial(main, words)):
                        assert os.waitpid(pid, 0)[1] == 0, "a rank failed"
                    summary = json.loads(next(Path(folder).glob("*/*/summary.json")).read_text())
                scores.append(f"{summary['last_evaluation']['mean_reward']:.1f}")
            print(f"{name}, {count} ranks, {summary['exchange']}: {', '.join(scores)}", flush=True)
