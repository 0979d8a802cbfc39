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
from touchline.models.competition.games import play_against_opponents
from touchline.models.model import Model
from touchline.models.moving import fitted_to
from touchline.parts.experience.turn_feed import feed_for


@dataclass(frozen=True)
class Evaluation:
    """Whole episodes, and their scores in the env's raw rewards.

    Attributes:
        episodes: in the order in which they ended, each with `reward`, `length`, `success`,
            `by_role`, `by_side`, `wins` and its last `info`.
        rating: the model's, in an evaluation during self-play.
    """

    episodes: list[Episode]
    rating: float | None = None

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

    @property
    def win_rate(self) -> float | None:
        """The share of episodes that a team won, or None if it has sides or the env never says."""
        return self.scores.get("win_rate")

    @property
    def mean_reward_by_side(self) -> dict[str, float]:
        """Each side's mean return. That is empty unless there are several sides."""
        return _means(episode.by_side for episode in self.episodes)

    @property
    def win_rate_by_side(self) -> dict[str, float]:
        """The share of episodes that each of several sides won. A draw is a win for none."""
        rates = _win_rates(self.episodes)
        return rates if len(rates) > 1 else {}

    @property
    def scores(self) -> dict[str, float]:
        """All that the episodes give a number for, by the names that `best_by` takes."""
        scores = {"mean_reward": self.mean_reward}
        scores |= {f"mean_reward/{part}": mean for part, mean in self._mean_rewards().items()}
        if (success_rate := self.success_rate) is not None:
            scores["success_rate"] = success_rate
        rates = _win_rates(self.episodes)
        if len(rates) > 1:
            scores |= {f"win_rate/{side}": rate for side, rate in rates.items()}
        elif rates and success_rate is not None:
            scores["win_rate"] = success_rate
        scores |= logged_means(self.episodes)
        return scores if self.rating is None else scores | {"rating": self.rating}

    def score(self, name: str) -> float | None:
        """Return the score that `best_by` names, or None if the episodes do not give it."""
        if name.startswith("win_rate/"):  # where all episodes are drawn, no side is listed
            return self.scores.get(name, 0.0)
        return self.scores.get("success_rate" if name == "win_rate" else name)

    def describe_wins(self) -> str:
        """Say how many episodes were won, as in "wins 40%". Without wins, the text is empty."""
        if self.win_rate is not None:
            return f"wins {self.win_rate:.0%}"
        return ", ".join(f"{side} wins {rate:.0%}" for side, rate in self.win_rate_by_side.items())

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
        if by_side := self.mean_reward_by_side:
            data["mean_reward_by_side"] = by_side
        if self.win_rate is not None:
            data["win_rate"] = self.win_rate
        if self.win_rate_by_side:
            data["win_rate_by_side"] = self.win_rate_by_side
        if self.rating is not None:
            data["rating"] = self.rating
        return data

    def __str__(self) -> str:
        episodes = "1 episode" if len(self.episodes) == 1 else f"{len(self.episodes)} episodes"
        text = (
            f"mean reward {self.mean_reward:.2f} +/- {self.std_reward:.2f} over {episodes}, "
            f"mean length {self.mean_length:.1f}"
        )
        by_side = self.win_rate_by_side
        if self.win_rate is not None:  # it comes first, as a shaped reward can pass for it
            text = f"win rate {self.win_rate:.0%}, {text}"
        elif self.success_rate is not None and not by_side:
            text += f", success rate {self.success_rate:.0%}"
        for part, mean in self._mean_rewards().items():
            text += f"; {part} {mean:.2f}"
            if part in by_side:
                text += f", win rate {by_side[part]:.0%}"
        return text if self.rating is None else f"rating {self.rating:.1f}, {text}"

    def _mean_rewards(self) -> dict[str, float]:
        """Return the mean return of each side, and then of each role that is not one's name."""
        by_side = self.mean_reward_by_side
        return by_side | mean_by_role(self.episodes) | by_side


def mean_by_role(episodes: Iterable[Episode]) -> dict[str, float]:
    """Return each role's mean return. That is empty unless the agents have several roles."""
    return _means(episode.by_role for episode in episodes)


def logged_means(episodes: Iterable[Episode]) -> dict[str, float]:
    """Return the mean for each key of `log_info`, over the episodes that have a number for it."""
    return _means(episode.logged for episode in episodes)


def _means(of_episodes: Iterable[dict[str, float] | None]) -> dict[str, float]:
    by_key: dict[str, list[float]] = {}
    for numbers in of_episodes:
        for key, number in (numbers or {}).items():
            by_key.setdefault(key, []).append(number)
    return {key: fmean(values) for key, values in by_key.items()}


def _win_rates(episodes: list[Episode]) -> dict[str, float]:
    """Return each side's share of wins. That is empty if no episode has a result."""
    sides = dict.fromkeys(side for episode in episodes for side in episode.wins or ())
    return {side: fmean(episode.was_won_by(side) for episode in episodes) for side in sides}


def play(
    model: Model,
    pool: ArrayPool,
    deterministic: bool | None,
    seed: int,
    recipe: EnvRecipe | None = None,
    is_quiet: bool = False,
) -> Iterator[list[Episode]]:
    """Step the pool for as long as that is asked for, and yield the episodes that each step ended.

    Left open, `deterministic` follows the Zoo: true, except on Atari and MiniGrid, where that gets
    stuck in loops. `recipe` is the pool's, if that is not the model's own. Shared policies move to
    the pool's agents, and `is_quiet` leaves out the warnings of that.
    """
    if deterministic is None:
        deterministic = is_deterministic_by_default((recipe or model.recipe()).name, pool.has)
    model = fitted_to(model, pool.layout, is_quiet=is_quiet)
    if model.opponents.names:
        yield from play_against_opponents(model, pool, deterministic, seed)
    generator = None if deterministic else np.random.default_rng(seeds.derive(seed, "actions"))
    pool.check("at the start of an evaluation")
    feeds = [
        feed_for(pool.arrays, group, policy, learning=False)
        for group, policy in model.policies.items()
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
