"""Times PPO on batched envs against the same on single ones: `python benchmarks/batched.py`.

Both run in this process on one thread, a few updates at a time and by turns. Rates are steps for
each second of CPU time, so that other programs disturb them little.
"""

import argparse
import tempfile
import time
from importlib.util import find_spec
from statistics import median

import touchline
from touchline.callbacks import Callback

N_ENVS = 1024
N_STEPS = 32
SETTINGS = {"n_envs": N_ENVS, "n_steps": N_STEPS, "n_epochs": 2, "batch_size": 4096}
WARM_UP_UPDATES = 2


class Stopwatch(Callback):
    """Notes the CPU time at each update."""

    needs_infos = False

    def __init__(self) -> None:
        self.times: list[float] = []

    def on_step(self, progress) -> None:
        if progress.learned:
            self.times.append(time.process_time())


def rate(env: str, vec_env: str, updates: int, compile: str) -> float:
    """Train a whole run, with its logs, and return its rate after the warm-up."""
    stopwatch = Stopwatch()
    with tempfile.TemporaryDirectory() as folder:
        touchline.train(
            "ppo",
            env,
            vec_env=vec_env,
            n_timesteps=N_ENVS * N_STEPS * (WARM_UP_UPDATES + updates),
            callbacks=[stopwatch],
            log_folder=folder,
            compile=compile,
            seed=0,
            eval_freq=0,
            num_threads=1,
            device="cpu",
            verbose=0,
            **SETTINGS,
        )
    seconds = stopwatch.times[-1] - stopwatch.times[WARM_UP_UPDATES - 1]
    return N_ENVS * N_STEPS * updates / seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--turns", type=int, default=3)
    parser.add_argument("--updates", type=int, default=10, help="timed in each turn")
    parser.add_argument("--compile", default="on", choices=["on", "off"])
    arguments = parser.parse_args()

    contenders = {
        "single envs": ("CartPole-v1", "dummy"),
        "--vec-env native": ("CartPole-v1", "native"),
    }
    if find_spec("envpool"):
        contenders["envpool/CartPole-v1"] = ("envpool/CartPole-v1", "auto")
    rates: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(arguments.turns):
        for name, (env, vec_env) in contenders.items():
            rates[name].append(rate(env, vec_env, arguments.updates, arguments.compile))

    print("| Envs | Steps a CPU second | Against single envs (least to most) |\n|---|---|---|")
    for name, own in rates.items():
        ratios = [a / b for a, b in zip(own, rates["single envs"], strict=True)]
        spread = f"{min(ratios):.1f} to {max(ratios):.1f}"
        print(f"| {name} | {median(own):,.0f} | {median(ratios):.1f}x ({spread}) |")


if __name__ == "__main__":
    main()
