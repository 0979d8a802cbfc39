"""Hindsight replay (Andrychowicz et al., 2017).

A step is learned from as if something that its episode achieved had been the goal.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from touchline.base.errors import InputError, RunError
from touchline.parts.experience.replay.store import Store
from touchline.parts.settings.replay import HindsightSettings

# The keys of a goal env's observation.
ACHIEVED = "achieved_goal"
DESIRED = "desired_goal"


class Hindsight:
    """Gives stored steps new goals, and the rewards that the env's `compute_reward` finds."""

    def __init__(
        self, settings: HindsightSettings, store: Store, compute_reward: Callable[..., Any]
    ) -> None:
        self._settings = settings
        self._store = store
        self._compute_reward = compute_reward

    def relabel(
        self, times: np.ndarray, envs: np.ndarray, generator: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Choose which of the steps at `times` [row] in `envs` [row] get a new goal.

        Returns their indices [chosen], their goals [chosen, ...] and their rewards [chosen].
        """
        infos = self._store.infos
        # One step in `n_sampled_goal` + 1 draws a zero, and keeps its own goal.
        draws = generator.integers(self._settings.n_sampled_goal + 1, size=len(times))
        chosen = np.flatnonzero(draws)
        if infos is not None:  # a step that stands in for a lost env's has no info
            chosen = chosen[infos.has(times[chosen], envs[chosen])]

        goals = self._draw_goals(times[chosen], envs[chosen], generator)
        if not len(chosen):
            return chosen, goals, np.zeros(0)
        return chosen, goals, self._rewards_for(times[chosen], envs[chosen], goals)

    def _draw_goals(
        self, times: np.ndarray, envs: np.ndarray, generator: np.random.Generator
    ) -> np.ndarray:
        """Draw for each step a goal [row, ...] that a step of the same episode achieved."""
        store = self._store
        strategy = self._settings.goal_selection_strategy
        last = store.episode_end(times, envs)
        if strategy == "future":
            first = times
        elif strategy == "final":
            first = last
        else:
            episode_start = times - store.read("age", times, envs)
            first = np.maximum(episode_start, store.oldest)
        return store.next_frames(ACHIEVED, generator.integers(first, last + 1), envs)

    def _rewards_for(self, times: np.ndarray, envs: np.ndarray, goals: np.ndarray) -> np.ndarray:
        """Return what each step would have earned, [row], with its goal in `goals` [row, ...]."""
        store = self._store
        count = len(times)
        achieved = store.next_frames(ACHIEVED, times, envs)
        infos = [{} for _ in times] if store.infos is None else store.infos.read(times, envs)
        rewards = np.asarray(self._compute_reward(achieved, goals, np.array(infos)), np.float32)
        if rewards.shape not in ((count,), (count, 1)):
            raise InputError(
                "The env's compute_reward must take a batch of goals and give a reward for each. "
                f"For {count} goals it gave the shape {rewards.shape}."
            )
        if not np.isfinite(rewards).all():
            raise RunError("The env's compute_reward gave a reward that is not finite.")
        return rewards.ravel()
