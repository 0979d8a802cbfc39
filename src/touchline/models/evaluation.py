"""Playing a model in a pool without learning, and the score of its episodes."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from statistics import fmean, pstdev
from typing import Any

import numpy as np

from touchline.base import seeds
from touchline.envs.format.step_format import Episode
from touchline.envs.pool.array_pool import ArrayPool
from touchline.envs.recipe import EnvRecipe
from touchline.envs.registry import is_deterministic_by_default
from touchline.models.model import Model
from touchline.parts.experience.feed import Feed


@dataclass(frozen=True)
class Evaluation:
    """Whole episodes, and their scores in the env's raw rewards.

    Attributes:
        episodes: in the order in which they ended, each with `reward`, `length`, `success`,
            `by_role` and its last `info`.
    """

    episodes: list[Episode]

    @property
    def mean_reward(self) -> float:
        """The mean of the episodes' rewards."""
        return fmean(episode.reward for episode in self.episodes)

    @property
    def std_reward(self) -> float:
        """The standard deviation of the episodes' rewards, as NumPy's `std` gives it."""
        return pstdev(episode.reward for episode in self.episodes)

    @property
    def mean_length(self) -> float:
        """The mean of the episodes' lengths."""
        return fmean(episode.length for episode in self.episodes)

    @property
    def success_rate(self) -> float | None:
        """The share of episodes that ended with `is_success`, or None if the env never says."""
        if all(episode.success is None for episode in self.episodes):
            return None
        return fmean(bool(episode.success) for episode in self.episodes)

    def to_data(self) -> dict[str, Any]:
        """Return the scores as plain data, as `touchline eval --json` prints them."""
        data: dict[str, Any] = {
            "mean_reward": self.mean_reward,
            "std_reward": self.std_reward,
            "mean_length": self.mean_length,
            "episodes": len(self.episodes),
        }
        if self.success_rate is not None:
            data["success_rate"] = self.success_rate
        if by_role := mean_by_role(self.episodes):
            data["mean_reward_by_role"] = by_role
        return data

    def __str__(self) -> str:
        episodes = "1 episode" if len(self.episodes) == 1 else f"{len(self.episodes)} episodes"
        text = (
            f"mean reward {self.mean_reward:.2f} +/- {self.std_reward:.2f} over {episodes}, "
            f"mean length {self.mean_length:.1f}"
        )
        if self.success_rate is not None:
            text += f", success rate {self.success_rate:.0%}"
        for role, mean in mean_by_role(self.episodes).items():
            text += f"; {role} {mean:.2f}"
        return text


def mean_by_role(episodes: Iterable[Episode]) -> dict[str, float]:
    """Return each role's mean return. That is empty unless the agents have several roles."""
    returns: dict[str, list[float]] = {}
    for episode in episodes:
        for role, value in (episode.by_role or {}).items():
            returns.setdefault(role, []).append(value)
    return {role: fmean(values) for role, values in returns.items()}


def play(
    model: Model,
    pool: ArrayPool,
    deterministic: bool | None,
    seed: int,
    recipe: EnvRecipe | None = None,
) -> Iterator[list[Episode]]:
    """Step the pool for as long as that is asked for, and yield the episodes that each step ended.

    Left open, `deterministic` follows the Zoo: true, except on Atari and MiniGrid, where that gets
    stuck in loops. `recipe` is the pool's, if that is not the model's own.
    """
    if deterministic is None:
        deterministic = is_deterministic_by_default((recipe or model.recipe()).name, pool.has)
    model.require_fit(pool.layout)
    generator = None if deterministic else np.random.default_rng(seeds.derive(seed, "actions"))
    pool.check("at the start of an evaluation")
    feeds = [
        Feed(pool.arrays, group, policy, learning=False) for group, policy in model.policies.items()
    ]
    while True:
        for feed in feeds:
            actions, memory = feed.policy.choose(feed.view, generator)
            feed.submit(actions, memory)
        episodes = pool.step("in an evaluation").episodes
        pool.check("in an evaluation")
        for feed in feeds:
            feed.advance()
        yield episodes


def collect_episodes(steps: Iterator[list[Episode]], n_envs: int, episodes: int) -> Evaluation:
    """Take this many episodes from the steps of `play`, or fewer if the steps run out first.

    Each env has a fixed share. Taking the first to finish would favour short episodes.
    """
    remaining = [(episodes + env) // n_envs for env in range(n_envs)]
    collected = []
    for ended in steps:
        for episode in ended:
            if remaining[episode.env]:
                remaining[episode.env] -= 1
                collected.append(episode)
        if len(collected) == episodes:
            break
    return Evaluation(collected)
