"""Hindsight replay (Andrychowicz et al., 2017): a step is learned from as if what was achieved had been the goal."""

from collections.abc import Callable
from typing import Any

import numpy as np

from touchline.base.errors import InputError, RunError
from touchline.parts.experience.replay.store import Store
from touchline.parts.settings.replay import HindsightSettings

ACHIEVED, DESIRED = "achieved_goal", "desired_goal"


class Hindsight:
    def __init__(
        self, settings: HindsightSettings, store: Store, compute_reward: Callable[..., Any]
    ) -> None:
        self._settings, self._store, self._compute_reward = settings, store, compute_reward

    def relabel(
        self, times: np.ndarray, envs: np.ndarray, generator: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Which of the steps get a new goal; those goals, [chosen, ...]; and their rewards, [chosen]."""
        store, strategy = self._store, self._settings.goal_selection_strategy
        (chosen,) = generator.integers(self._settings.n_sampled_goal + 1, size=len(times)).nonzero()
        if store.infos is not None:  # a step that stands in for a lost env's has none
            chosen = chosen[store.infos.has(times[chosen], envs[chosen])]
        times, envs = times[chosen], envs[chosen]
        last = store.episode_end(times, envs)
        start = np.maximum(times - store.read("age", times, envs), store.oldest)
        first = {"future": times, "final": last, "episode": start}[strategy]
        goals = store.next_frames(ACHIEVED, generator.integers(first, last + 1), envs)
        if not len(chosen):
            return chosen, goals, np.zeros(0)
        infos = np.array(
            [{} for _ in chosen] if store.infos is None else store.infos.read(times, envs)
        )
        rewards = np.asarray(
            self._compute_reward(store.next_frames(ACHIEVED, times, envs), goals, infos), np.float32
        )
        if rewards.shape not in (chosen.shape, (*chosen.shape, 1)):
            raise InputError(
                f"The env's compute_reward must take a batch of goals and give a reward for each. For {len(chosen)} "
                f"goals it gave the shape {rewards.shape}."
            )
        if not np.isfinite(rewards).all():
            raise RunError("The env's compute_reward gave a reward that is not finite.")
        return chosen, goals, rewards.ravel()
