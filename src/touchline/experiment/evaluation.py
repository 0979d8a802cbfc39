"""Playing a model without learning, and scoring it on whole episodes."""

import logging
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from statistics import fmean, pstdev
from typing import Any

import gymnasium as gym
import torch

from touchline.envs.array_pool import ArrayPool
from touchline.envs.scoring import is_atari, wrappers_of
from touchline.envs.step_format import Episode
from touchline.experiment.model import Model
from touchline.learning.feed import Feed

LONGEST_EPISODE = 100_000

logger = logging.getLogger("touchline")


@dataclass(frozen=True)
class Evaluation:
    episodes: list[Episode]

    @property
    def mean_reward(self) -> float:
        return fmean(episode.reward for episode in self.episodes)

    def to_data(self) -> dict[str, Any]:
        data = {
            "mean_reward": self.mean_reward,
            "std_reward": pstdev(episode.reward for episode in self.episodes),
            "mean_length": fmean(episode.length for episode in self.episodes),
            "episodes": len(self.episodes),
        }
        if any(episode.success is not None for episode in self.episodes):
            data["success_rate"] = fmean(bool(episode.success) for episode in self.episodes)
        return data

    def __str__(self) -> str:
        data = self.to_data()
        episodes = "1 episode" if data["episodes"] == 1 else f"{data['episodes']} episodes"
        success = f", success rate {data['success_rate']:.0%}" if "success_rate" in data else ""
        return (
            f"mean reward {data['mean_reward']:.2f} +/- {data['std_reward']:.2f} over {episodes}, "
            f"mean length {data['mean_length']:.1f}{success}"
        )


class _Backstop(gym.wrappers.TimeLimit):
    def step(self, action: Any) -> Any:
        result = super().step(action)
        if self._elapsed_steps == LONGEST_EPISODE:
            logger.warning("An episode was cut at %d steps, as the env has no time limit.", LONGEST_EPISODE)
        return result


def with_backstop(make_env: Callable[[], gym.Env]) -> gym.Env:
    """An env in which a policy that goes in circles cannot hold up an evaluation for ever."""
    env = make_env()
    limited = is_atari(env) or any(isinstance(wrapper, gym.wrappers.TimeLimit) for wrapper in wrappers_of(env))
    return env if limited else _Backstop(env, LONGEST_EPISODE)


def play(model: Model, pool: ArrayPool, deterministic: bool | None, seed: int) -> Iterator[list[Episode]]:
    """Steps the pool for as long as it is asked to, and yields the episodes that each step ended.

    Left open, `deterministic` follows the Zoo: true, except on Atari and MiniGrid, where that gets stuck in loops.
    """
    if deterministic is None:
        deterministic = not (pool.call("has_wrapper_attr", "ale")[0] or "MiniGrid" in model.recipe().name)
    model.require_fit(pool.groups)
    generator = None if deterministic else torch.Generator().manual_seed(seed)
    pool.check("at the start of an evaluation")
    players = [(p, Feed(pool.arrays[name], p.pipeline, learning=False)) for name, p in model.policies.items()]
    while True:
        for policy, feed in players:
            feed.submit(policy.choose(feed.observations, feed.action_masks, generator))
        episodes = pool.step().episodes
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
