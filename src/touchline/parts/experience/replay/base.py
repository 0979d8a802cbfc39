"""What every kind of replay has, and what a run needs in order to save and restore it."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np

from touchline.base.errors import InputError
from touchline.parts.experience.feed import Feed, Outcome
from touchline.parts.experience.replay.rings import Arrays
from touchline.parts.experience.replay.schedule import UpdateSchedule
from touchline.parts.experience.replay.store import Store
from touchline.parts.ranks import current_ranks
from touchline.parts.settings.replay import BufferSettings


class Replay(ABC):
    """The base of `ReplayBuffer` and `SequenceReplay`. Checkpoints save each one piece by piece.

    On several ranks, each has the steps of its own `n_envs`, and draws its share of a batch.

    Attributes:
        store: holds the steps. A subclass makes it.
        schedule: says when a round of learning is due, and how many updates it has.
    """

    store: Store

    def __init__(self, settings: BufferSettings, n_envs: int) -> None:
        self._ranks = current_ranks()
        self.schedule = UpdateSchedule(settings, n_envs * self._ranks.count)
        self._capacity = max(settings.buffer_size // (n_envs * self._ranks.count), 1)
        self._learning_starts = settings.learning_starts
        self._inherited = 0  # steps of each env that came from another run

    @property
    def time(self) -> int:
        """The steps of each env that have been recorded, in this run or one that it inherits."""
        return self.store.time

    @property
    def steps(self) -> int:
        """The steps that this run has recorded, summed over the envs of all ranks."""
        return (self.store.time - self._inherited) * self.store.n_envs * self._ranks.count

    @property
    def is_warming_up(self) -> bool:
        """Whether actions are still to be uniformly random."""
        return self.steps < self._learning_starts

    @property
    def ready(self) -> bool:
        """Whether a round of learning is due."""
        return self.schedule.ready

    def state_dict(self) -> dict[str, Any]:
        """Return the state without the store, which is too large to be saved whole each time."""
        return {
            "waiting": [self.schedule.steps_waiting, self.schedule.episodes_waiting],
            "inherited": self._inherited,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Go on from what `state_dict` returned. The run restores the store."""
        self.schedule.steps_waiting, self.schedule.episodes_waiting = state["waiting"]
        self._inherited = state["inherited"]

    def inherit(self, store_state: dict[str, Any]) -> None:
        """Start with another run's steps, which do not count as this one's."""
        self.store.load_state_dict(store_state)
        self.store.start_afresh(self._frames())
        self._inherited = self.store.time

    def take_over(self, steps: int) -> None:
        """Go on after `steps` of each env in this run. The store has been filled by other ranks."""
        self._inherited = self.store.time - steps
        self.store.start_afresh(self._frames())

    def _share_of(self, count: int) -> int:
        """Return this rank's part of a batch."""
        return -(-count // self._ranks.count)

    @abstractmethod
    def _frames(self) -> Arrays:
        """Return what the envs show now, each [env, ...], as the store holds it."""


def rewards_to_store(feed: Feed, outcome: Outcome) -> np.ndarray:
    """Return a step's rewards. Normalised ones are stored raw, and scaled when they are drawn."""
    if feed.scaler is None:
        return outcome.rewards
    if not np.array_equal(outcome.rewards, feed.given_rewards.astype(np.float32)):
        raise InputError(
            "Under norm_reward, replay stores the env's raw rewards, so a changed outcome "
            "would be lost. Change them in a training_wrapper or the loss, or turn that off."
        )
    return feed.unscaled_rewards
