"""Draws runs' learning curves: `python curve.py OUTPUT.png RUN...`.

They show wins if the env reports them, and otherwise rewards.
"""

import json
import sys
from pathlib import Path

import matplotlib.pyplot as plt
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator


def draw(output: str, *runs: str) -> None:
    figure, axes = plt.subplots(figsize=(8, 3.6), layout="constrained")
    for index, run in enumerate(runs):
        summary = json.loads((Path(run) / "summary.json").read_text())
        events = EventAccumulator(run, size_guidance={"scalars": 0}).Reload()
        has_wins = "eval/success_rate" in events.Tags()["scalars"]
        tags = (
            ("rollout/success_rate", "eval/success_rate")
            if has_wins
            else ("rollout/ep_rew_mean", "eval/mean_reward")
        )
        name = f"{summary['algo']}, seed {summary['seed']}"
        for tag, style, label in zip(tags, ("-", "o"), (name, None), strict=True):
            steps, values = zip(
                *((point.step / 1e6, point.value) for point in events.Scalars(tag)), strict=True
            )
            axes.plot(
                steps,
                values,
                style,
                color=f"C{index}",
                lw=1,
                alpha=0.6 if style == "-" else 1,
                label=label,
            )
        axes.set(
            title=f"{summary['env']}\nthe last 100 training episodes, and evaluations as dots",
            xlabel="steps (millions)",
            ylabel="share of wins" if has_wins else "reward",
        )
    axes.grid(alpha=0.3)
    axes.legend(loc="lower right")
    figure.savefig(output, dpi=100)


if __name__ == "__main__":
    draw(*sys.argv[1:])
