"""What checkpoints cost, whether memory stays flat, and whether each kind of run is exact."""

import argparse
import gc
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil

import touchline
from touchline.callbacks import Callback
from touchline.runs.options import RunOptions
from touchline.runs.training.driver import Training

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from run_contents import contents_of
from toy_callbacks import Crash, Mishap

QUIET = {"seed": 0, "verbose": 0, "device": "cpu"}
PERIOD = RunOptions().checkpoint_seconds
EXACT = [
    ("ppo", "Hopper-v5"),
    ("ppo_lstm", "CartPoleNoVel-v1"),
    ("a2c", "LunarLander-v3"),
    ("mappo", "football/academy_3_vs_1_with_keeper"),
    ("rmappo", "mpe/simple_reference"),
    ("ippo", "pettingzoo/mpe2.simple_spread_v4"),
    ("dqn", "ALE/Breakout-v5"),
    ("qrdqn", "LunarLander-v3"),
    ("pqn", "CartPole-v1"),
    ("sac", "HalfCheetah-v5"),
    ("tqc", "Pendulum-v1"),
    ("td3", "LunarLanderContinuous-v3"),
    ("ddpg", "Pendulum-v1"),
]


def cost(folder: str) -> None:
    """Time a checkpoint. The Atari buffer is first filled and saved, as it would be by then."""
    saves, save = [], Training._checkpoint

    def timed(training: Training) -> None:
        started = time.perf_counter()
        save(training)
        saves.append(time.perf_counter() - started)

    Training._checkpoint = timed
    for algo, env, settings in (
        ("ppo", "CartPole-v1", {}),
        ("dqn", "PongNoFrameskip-v4", {"buffer_size": 10**6}),
    ):
        saves.clear()
        options = {
            "log_folder": folder,
            "eval_freq": 0,
            "n_timesteps": 10**9,
            "callbacks": [_StopAfter(saves, 2)],
            **QUIET,
        }
        settings |= {"learning_starts": 0} if settings else {}
        manager = touchline.ExperimentManager(algo, env, hyperparams=settings, **options)
        model = manager.setup_experiment()
        replays = manager.training().loop.replays
        for replay in replays:
            _fill(replay.store, manager.training().loop.feeds["agent"].raw)
        manager.learn(model)
        print(
            f"{algo} on {env}: a checkpoint takes {saves[1]:.3f} s, "
            f"{saves[1] / PERIOD:.2%} of its period",
            flush=True,
        )
        if replays:
            print(f"  All 1M frames took {saves[0]:.1f} s to write. A run never does that at once.")


class _StopAfter(Callback):
    def __init__(self, saves: list[float], count: int) -> None:
        self._saves, self._count = saves, count

    def on_step(self, progress: object) -> bool:
        return len(self._saves) < self._count


def _fill(store, frames: dict[str, np.ndarray]) -> None:
    zeros = np.zeros(store.n_envs, bool)
    for _ in range(store.capacity):
        store.add(zeros, zeros, zeros, zeros, frames, frames)


class _Memory(Callback):
    def __init__(self, period: int) -> None:
        self.period, self.sizes = period, []

    def on_step(self, progress) -> None:
        if progress.steps % self.period == 0:
            self.sizes.append(psutil.Process().memory_info().rss / 2**20)


def memory(folder: str) -> None:
    for algo, usual, less in (("ppo", 100_000, {}), ("dqn", 50_000, {"gradient_steps": 16})):
        watch = _Memory(usual)
        touchline.train(
            algo,
            "CartPole-v1",
            n_timesteps=10 * usual,
            callbacks=[watch],
            checkpoint_seconds=2,
            **less,
            log_folder=folder,
            **QUIET,
        )
        sizes = ", ".join(f"{megabytes:.0f}" for megabytes in watch.sizes)
        print(f"{algo} on CartPole-v1, MB after each {usual:,} steps: {sizes}", flush=True)


def exact(folder: str) -> None:
    for algo, env in EXACT:
        known = touchline.ExperimentManager(algo, env).read_hyperparameters()[1]
        less = {"n_envs": 2, "n_timesteps": 640, "eval_freq": 0, "batch_size": 32, "n_epochs": 2}
        less |= (
            {"learning_starts": 64, "train_freq": 8, "gradient_steps": 1, "buffer_size": 400}
            if "tau" in known
            else {"n_steps": 32}
        )
        options = (
            {key: value for key, value in less.items() if key in known} | QUIET | {"num_threads": 1}
        )
        for mode in ("off", "on"):
            unbroken = touchline.train(algo, env, compile=mode, log_folder=folder, **options)
            try:
                touchline.train(
                    algo,
                    env,
                    compile=mode,
                    log_folder=folder,
                    save_freq=302,
                    callbacks=[Mishap(400)],
                    **options,
                )
            except Crash:
                path = max(unbroken.path.parent.iterdir(), key=lambda path: path.stat().st_mtime)
            run = touchline.resume(path, callbacks=[Mishap()], verbose=0)
            is_exact = run.summary["exact"] and contents_of(path) == contents_of(unbroken.path)
            print(
                f"{algo} on {env}, {run.summary['mode']}: {'exact' if is_exact else 'DIFFERENT'}",
                flush=True,
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--only",
        nargs="+",
        choices=("cost", "memory", "exact"),
        default=("cost", "memory", "exact"),
    )
    for name in parser.parse_args().only:
        with tempfile.TemporaryDirectory() as scratch:
            globals()[name](scratch)
        gc.collect()
