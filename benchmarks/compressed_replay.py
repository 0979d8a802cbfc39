"""Measures what `compress_replay` saves in memory and costs in speed, on real Atari frames.

Each game is played at random under the Zoo's preprocessing. Its steps are then added to a store
over and over. Blocks are compressed one by one, so repeating them makes them no smaller.
"""

import argparse
import time
from collections import deque
from itertools import cycle, islice
from statistics import median

import numpy as np
import psutil
import torch
from harness import describe_machine

import touchline
from touchline.envs import make_atari_env
from touchline.parts.experience.replay.store import Store

GAMES = ["Pong", "Breakout", "Qbert", "MsPacman", "Enduro", "BattleZone", "UpNDown", "YarsRevenge"]
PLAYED_STEPS = 2000
MILLION = 10**6

Played = tuple[np.ndarray, np.ndarray]
"""Frames [step, 84, 84, 1], and whether each step ended an episode or lost a life."""


def play(game: str) -> Played:
    env = make_atari_env(f"{game}NoFrameskip-v4", frame_stack=None)
    env.action_space.seed(0)
    env.reset(seed=0)
    frames = []
    ends = []
    for _ in range(PLAYED_STEPS):
        frame, _, terminated, truncated, _ = env.step(env.action_space.sample())
        ends.append(terminated or truncated)
        frames.append(env.reset()[0] if ends[-1] else frame)
    return np.array(frames), np.array(ends)


def fill(store: Store, played: Played, steps: int) -> None:
    """Add that many steps, summed over envs. Each env is at another place in the recording."""
    frames, ends = played
    places = np.arange(store.n_envs) * len(frames) // store.n_envs
    zeros = np.zeros(store.n_envs, np.int64)
    for step in range(steps // store.n_envs):
        rows = (places + step) % len(frames)
        shown = frames[rows]
        shown[:, 0, 0] = step // len(frames) % 256  # so that no block is found already unpacked
        observations = {"observation": shown}
        store.add(zeros, zeros, ends[rows], ends[rows], observations, observations)


def empty_store(played: Played, steps: int, n_envs: int) -> Store:
    first = {"observation": played[0][:n_envs]}
    return Store(first, np.zeros(n_envs, np.int64), steps // n_envs, stack=4, compress=True)


def bytes_a_step(played: Played) -> float:
    """Return the compressed frames' share, and that of each episode's last frame, which is raw."""
    store = empty_store(played, PLAYED_STEPS, n_envs=1)
    fill(store, played, PLAYED_STEPS)
    frames, ends = played
    return store.frames["observation"].packed_bytes / PLAYED_STEPS + ends.mean() * frames[0].nbytes


def growth_over_a_million_steps(played: Played) -> int:
    before = psutil.Process().memory_info().rss
    store = empty_store(played, MILLION, n_envs=64)
    fill(store, played, MILLION)
    return psutil.Process().memory_info().rss - before


def speeds(game: str, played: Played, turns: int) -> dict[bool, list[float]]:
    """Return the steps in a second of CPU of each turn, with and without compression."""
    loops = {}
    for compress in (False, True):
        manager = touchline.ExperimentManager(
            "dqn",
            f"{game}NoFrameskip-v4",
            hyperparams={"compress_replay": compress, "learning_starts": 0},
            seed=0,
            eval_freq=0,
            verbose=0,
            device="cpu",
            vec_env="dummy",
            log_folder="logs/benchmarks",
        )
        manager.setup_experiment()
        loop = manager.training().loop
        fill(loop.replays[0].store, played, 50_000)
        loops[compress] = iter(loop)
    torch.set_num_threads(1)
    rates: dict[bool, list[float]] = {False: [], True: []}
    for compress in islice(cycle(loops), 2 * (turns + 1)):
        started = time.process_time()
        deque(islice(loops[compress], 40), maxlen=0)
        rates[compress].append(40 / (time.process_time() - started))
    return {compress: each[1:] for compress, each in rates.items()}  # the first warms up


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--games", nargs="+", default=GAMES)
    parser.add_argument("--turns", type=int, default=25)
    arguments = parser.parse_args()
    print(describe_machine())
    recordings = {game: play(game) for game in arguments.games}
    sizes = {game: bytes_a_step(played) for game, played in recordings.items()}
    for game, size in sizes.items():
        print(f"{game}: {size:,.0f} bytes of frames a step", flush=True)

    busiest = max(sizes, key=sizes.__getitem__)
    growth = growth_over_a_million_steps(recordings[busiest])
    print(f"A million steps of {busiest} grow the process by {growth / 1e9:.2f} GB", flush=True)

    rates = speeds(busiest, recordings[busiest], arguments.turns)
    ratio = median(ours / raw for ours, raw in zip(rates[True], rates[False], strict=True))
    print(
        f"The Zoo's DQN on {busiest}: {median(rates[False]):.0f} steps/s raw, and "
        f"{median(rates[True]):.0f} compressed. Turn by turn, the median ratio is {ratio:.3f}"
    )
