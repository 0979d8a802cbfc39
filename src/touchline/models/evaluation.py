"""Playing a model without learning, and scoring it on whole episodes."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from statistics import fmean, pstdev
from typing import Any

import numpy as np

from touchline.base import seeds
from touchline.envs.format.step_format import Episode
from touchline.envs.pool.array_pool import ArrayPool
from touchline.models.model import Model
from touchline.parts.experience.feed import Feed


def mean_by_role(episodes: Iterable[Episode]) -> dict[str, float]:
    """Empty unless the agents have several roles."""
    returns: dict[str, list[float]] = {}
    for episode in episodes:
        for role, value in (episode.by_role or {}).items():
            returns.setdefault(role, []).append(value)
    return {role: fmean(values) for role, values in returns.items()}


@dataclass(frozen=True)
class Evaluation:
    episodes: list[Episode]

    @property
    def mean_reward(self) -> float:
        return fmean(episode.reward for episode in self.episodes)

    def to_data(self) -> dict[str, Any]:
        data: dict[str, Any] = {
            "mean_reward": self.mean_reward,
            "std_reward": pstdev(episode.reward for episode in self.episodes),
            "mean_length": fmean(episode.length for episode in self.episodes),
            "episodes": len(self.episodes),
        }
        if any(episode.success is not None for episode in self.episodes):
            data["success_rate"] = fmean(bool(episode.success) for episode in self.episodes)
        if by_role := mean_by_role(self.episodes):
            data["mean_reward_by_role"] = by_role
        return data

    def __str__(self) -> str:
        data = self.to_data()
        episodes = "1 episode" if data["episodes"] == 1 else f"{data['episodes']} episodes"
        success = f", success rate {data['success_rate']:.0%}" if "success_rate" in data else ""
        roles = "".join(
            f"; {role} {value:.2f}" for role, value in data.get("mean_reward_by_role", {}).items()
        )
        return (
            f"mean reward {data['mean_reward']:.2f} +/- {data['std_reward']:.2f} over {episodes}, "
            f"mean length {data['mean_length']:.1f}{success}{roles}"
        )


def play(
    model: Model, pool: ArrayPool, deterministic: bool | None, seed: int
) -> Iterator[list[Episode]]:
    """Steps the pool for as long as it is asked to, and yields the episodes that each step ended.

    Left open, `deterministic` follows the Zoo: true, except on Atari and MiniGrid, where that gets stuck in loops.
    """
    if deterministic is None:
        deterministic = not (pool.has("ale") or "MiniGrid" in model.recipe().name)
    model.require_fit(pool.layout)
    generator = None if deterministic else np.random.default_rng(seeds.derive(seed, "actions"))
    pool.check("at the start of an evaluation")
    players = [
        (p, Feed(pool.arrays, name, p, learning=False)) for name, p in model.policies.items()
    ]
    while True:
        for policy, feed in players:
            feed.submit(*policy.choose(feed.view, generator))
        episodes = pool.step("in an evaluation").episodes
        pool.check("in an evaluation")
        for _, feed in players:
            feed.advance()
        yield episodes


def evaluate(steps: Iterator[list[Episode]], n_envs: int, episodes: int) -> Evaluation:
    """Scores `episodes` episodes; fewer if the steps run out first.

    Each env has a fixed share. Taking the first to finish would favour short episodes.
    """
    remaining = [(episodes + env) // n_envs for env in range(n_envs)]
    scored = []
    for ended in steps:
        for episode in ended:
            if remaining[episode.env]:
                remaining[episode.env] -= 1
                scored.append(episode)
        if len(scored) == episodes:
            break
    return Evaluation(scored)
