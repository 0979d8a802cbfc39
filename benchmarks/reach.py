"""When runs reached a score: `python reach.py SCORE RUN...`.

A run's score is the mean of its last 20 training games.
"""

import csv
import json
import sys
from pathlib import Path

import numpy as np
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

GAMES = 20


def report(score: float, run: Path) -> str:
    games = []
    for file in run.glob("*.monitor.csv"):
        header, *lines = file.read_text().splitlines()
        started = json.loads(header.removeprefix("#"))["t_start"]
        games += [(float(row["t"]), float(row["r"])) for row in csv.DictReader(lines)]
    seconds, rewards = np.array(sorted(games)).T
    reached = np.flatnonzero(
        np.lib.stride_tricks.sliding_window_view(rewards, GAMES).mean(1) >= score
    )
    if not len(reached):
        return "not reached"
    moment = seconds[reached[0] + GAMES - 1]
    points = EventAccumulator(str(run), size_guidance={"scalars": 0}).Reload().Scalars("time/fps")
    steps = np.interp(
        started + moment, [point.wall_time for point in points], [point.step for point in points]
    )
    return f"after {steps:,.0f} steps and {moment:.0f} s of training"


if __name__ == "__main__":
    for name in sys.argv[2:]:
        print(f"{name}: {report(float(sys.argv[1]), Path(name))}")
