"""Kills runs with SIGKILL at random, resumes them, and compares each with an unbroken run.

Every other kill waits for a checkpoint's draft to appear, so that it falls into a save. Runs are
forked from this process, which spares each start the import of torch.
"""

import argparse
import json
import os
import random
import signal
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import torch._dynamo  # noqa: F401 - optimisers import it

import touchline.runs.training.driver  # noqa: F401
from touchline.cli import main

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from run_contents import contents_of

NARROW = "policy_kwargs:dict(net_arch=[32])"
WORK = [
    "--algo ppo --env CartPole-v1 -n 24000 --compile on",
    "--algo dqn --env LunarLander-v3 -n 5000 -params buffer_size:2000 learning_starts:100 "
    f"prioritized_replay:true gradient_steps:1 {NARROW}",
    f"--algo sac --env Hopper-v5 -n 1200 -params learning_starts:100 batch_size:32 {NARROW}",
    "--algo dqn --env ALE/Breakout-v5 --preset fast -n 3000 --workers 2 --eval-freq 0 "
    "-params n_envs:2 learning_starts:500 buffer_size:1000",
    "--algo rmappo --env mpe/simple_spread -n 16000 -params n_envs:8",
]
COMMON = (
    "--seed 0 --num-threads 1 --verbose 0 --checkpoint-seconds 0.05 "
    "--eval-freq 1000 --eval-episodes 1"
)


def start(*words: object) -> int:
    if pid := os.fork():
        return pid
    os._exit(main([str(word) for word in words]))


def is_saving(root: Path) -> bool:
    try:
        return any(root.glob("*/*/checkpoints/.*"))
    except OSError:
        return False


def has_ended(pid: int, seconds: float, or_when=lambda: False) -> bool:
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline and not or_when():
        ended, status = os.waitpid(pid, os.WNOHANG)
        if ended:
            assert status == 0, f"a run failed with status {status}"
            return True
        time.sleep(0.0005)
    return False


def train_with_kills(
    flags: list[str], root: Path, most: int, counts: Counter, chance: random.Random
) -> Path:
    for kills in range(most + 1):
        run = next((path.parent for path in root.glob("*/*/run.json")), None)
        pid = start("resume", run, "--verbose", 0) if run else start("train", *flags, "-f", root)
        if has_ended(pid, chance.uniform(0, 1.2) if kills < most else 1e9):
            break
        if kills % 2 and has_ended(pid, 5, lambda: is_saving(root)):
            break
        os.kill(pid, signal.SIGKILL)
        os.waitpid(pid, 0)
        counts.update({"kills": 1, "kills that left a save half done": is_saving(root)})
    return next(root.glob("*/*/run.json")).parent


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=200)
    total, tally, generator = parser.parse_args().kills, Counter(), random.Random(0)
    for index, work in enumerate(WORK, start=1):
        with tempfile.TemporaryDirectory() as folder:
            options = [*COMMON.split(), *work.split()]
            expected = contents_of(
                train_with_kills(options, Path(folder, "unbroken"), 0, tally, generator)
            )
            while (due := total * index // len(WORK) - tally["kills"]) > 0:
                path = train_with_kills(
                    options, Path(folder, str(tally["runs"])), due, tally, generator
                )
                summary = json.loads((path / "summary.json").read_text())
                is_exact = (
                    summary["status"] == "finished"
                    and summary["exact"]
                    and contents_of(path) == expected
                )
                tally.update({"runs": 1, "runs that ended exactly": is_exact})
        print(f"After {' '.join(work.split()[1:4:2])}: {dict(tally)}", flush=True)
    sys.exit(tally["runs"] != tally["runs that ended exactly"])
