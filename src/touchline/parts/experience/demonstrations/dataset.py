"""Recorded episodes in memory, just as the env gave and took them."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor

from touchline.envs.format.spaces import choice_counts, is_nested
from touchline.parts.experience.feed import Feed
from touchline.parts.networks.network import from_space

_NUMBERS_AT_ONCE = 2**22  # that are added to a normaliser, which makes float64 copies of them


@dataclass(frozen=True)
class Demonstrations:
    """Whole episodes, end to end. Each has one frame more than it has steps: its last observation.

    Attributes:
        frames: the raw observations by flat key, each [frame, ...].
        masks: [frame, option], or None if the run has no action masks.
        actions: [step, ...], as the env got them. Dict and Tuple actions are packed.
        rewards: [step].
        lengths: [episode], the steps of each.
        terminated: [episode]. Any other episode was truncated.
    """

    frames: dict[str, np.ndarray]
    masks: np.ndarray | None
    actions: np.ndarray
    rewards: np.ndarray
    lengths: np.ndarray
    terminated: np.ndarray

    def __len__(self) -> int:
        """The number of steps."""
        return len(self.rewards)

    def episodes(self) -> np.ndarray:
        """Return the episode [step] of each step. Step s of episode e acted on frame s + e."""
        return np.arange(len(self.lengths)).repeat(self.lengths)

    def ages(self) -> np.ndarray:
        """Return for each step, [step], how many steps of its episode came before it."""
        firsts = self.lengths.cumsum() - self.lengths
        return np.arange(len(self)) - firsts.repeat(self.lengths)

    def flat_actions(self, space: spaces.Space) -> Tensor:
        """Return the actions as a network holds them: [step, size], with choices from zero."""
        actions = self.actions
        if not is_nested(space):
            actions = actions.astype(np.int64 if choice_counts(space) else np.float32)
        return from_space(torch.tensor(actions), space)

    def discounted_sums(self, rewards: np.ndarray, gamma: float, ahead: bool) -> np.ndarray:
        """Sum `rewards` [step] from each step to its episode's end, or if not `ahead` its start."""
        order = -1 if ahead else 1
        sums: list[float] = []
        for episode in self._by_episode(rewards):
            totals = accumulate(episode[::order], lambda total, reward: reward + gamma * total)
            sums += list(totals)[::order]
        return np.array(sums)

    def add_to_normalisers(self, feed: Feed) -> None:
        """Count these steps in the statistics of `normalize`, as if the feed had shown them."""
        a_frame = sum(frames[0].size for frames in self.frames.values())
        at_once = max(_NUMBERS_AT_ONCE // a_frame, 1)
        for first in range(0, len(self) + len(self.lengths), at_once):
            feed.policy.pipeline.update(self.frames, slice(first, first + at_once))
        if feed.scaler is not None:
            gamma = feed.policy.settings.normalize.gamma
            feed.scaler.moments.update(self.discounted_sums(self.rewards, gamma, ahead=False))

    def _by_episode(self, column: np.ndarray) -> Iterator[list[float]]:
        for episode in np.split(column, self.lengths.cumsum()[:-1]):
            yield episode.tolist()
