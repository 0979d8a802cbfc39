"""Which stored steps a batch is made of: any with equal chance, or by their last errors."""

import math
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor

from touchline.parts.experience.replay.store import Store
from touchline.parts.ranks import current_ranks
from touchline.parts.settings.replay import PrioritySettings


class Draw(NamedTuple):
    """Stored steps by their times and envs, and any weights that correct for their chances."""

    times: np.ndarray
    envs: np.ndarray
    weights: np.ndarray | None = None


class UniformSampler:
    """Draws each stored step with the same chance. It is the base of the other samplers."""

    can_draw_ahead = True  # no update changes what the next one draws

    def __init__(self, store: Store) -> None:
        self._store = store

    def draw(self, count: int, progress: float, generator: np.random.Generator) -> Draw:
        """Draw `count` steps, with replacement."""
        store = self._store
        times = generator.integers(store.oldest, store.time, count)
        if store.n_envs == 1:  # NumPy would draw nothing, but take its time
            return Draw(times, np.zeros(count, np.int64))
        return Draw(times, generator.integers(store.n_envs, size=count))

    def add(self, start: int, stop: int) -> None:
        """Learn of new steps, of all envs from the time `start` up to `stop`."""

    def update(self, errors: Tensor) -> None:
        """Learn of the sizes of the last draw's errors, [row]."""

    def state_dict(self) -> dict[str, Any] | None:
        return None

    def load_state_dict(self, state: Any) -> None:
        """Go on from what `state_dict` returned."""


class PrioritySampler(UniformSampler):
    """Prioritised replay (Schaul et al., 2016): a step's chance goes with a power of its error."""

    can_draw_ahead = False

    def __init__(self, store: Store, settings: PrioritySettings) -> None:
        super().__init__(store)
        size = store.capacity * store.n_envs
        alpha = settings.prioritized_replay_alpha
        self._priorities = Priorities(size, alpha, settings.prioritized_replay_eps)
        self._first_beta = settings.prioritized_replay_beta0

    def draw(self, count: int, progress: float, generator: np.random.Generator) -> Draw:
        store = self._store
        beta = self._first_beta + (1 - self._first_beta) * min(progress, 1)
        self._places, weights = self._priorities.sample(count, beta, generator)
        rows, envs = np.divmod(self._places, store.n_envs)
        return Draw(store.oldest + (rows - store.oldest) % store.capacity, envs, weights)

    def add(self, start: int, stop: int) -> None:
        store = self._store
        rows = np.arange(start, stop) % store.capacity
        places = rows[:, None] * store.n_envs + np.arange(store.n_envs)
        self._priorities.add(places.ravel())

    def update(self, errors: Tensor) -> None:
        self._priorities.update(self._places, errors.cpu().numpy())

    def state_dict(self) -> dict[str, Any]:
        return self._priorities.state_dict()

    def load_state_dict(self, state: Any) -> None:
        self._priorities.load_state_dict(state)


class Priorities:
    """Weights in a square, with each line's sum beside it.

    Sums are worked out afresh, so no rounding builds up.
    """

    def __init__(self, size: int, alpha: float, floor: float) -> None:
        self._side = math.ceil(math.sqrt(size))
        self._alpha = alpha
        self._floor = floor
        self._weights = np.zeros((self._side, self._side))
        self._sums = np.zeros(self._side)
        self._highest = 1.0

    def add(self, places: np.ndarray) -> None:
        """Give new steps the highest weight so far, so that each is soon seen."""
        self._set(places, self._highest)

    def update(self, places: np.ndarray, errors: np.ndarray) -> None:
        """Set the weights of `places` [count] from the sizes of their errors [count]."""
        if not np.isfinite(errors).all():
            raise FloatingPointError("the loss is not finite")
        weights = (errors.astype(float) + self._floor) ** self._alpha
        self._highest = max(self._highest, float(weights.max()))
        self._set(places, weights)

    def sample(
        self, count: int, beta: float, generator: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return places [count], and the corrections for their chances, whose largest is 1."""
        # Draws lie in (0, sum], so a place of weight 0 is never the first to reach one.
        totals = self._sums.cumsum()
        lines = totals.searchsorted((1 - generator.random(count)) * totals[-1])
        running = self._weights[lines].cumsum(1)
        columns = (running >= (1 - generator.random((count, 1))) * running[:, -1:]).argmax(1)
        weights = self._weights[lines, columns]
        least = weights.min()
        if (ranks := current_ranks()).count > 1:  # the unlikeliest step of any rank's gets the 1
            least = ranks.gathered(least / totals[-1]).min() * totals[-1]
        corrections = (least / weights) ** beta
        return lines * self._side + columns, corrections.astype(np.float32)

    def state_dict(self) -> dict[str, Any]:
        return {"weights": self._weights, "sums": self._sums, "highest": self._highest}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._weights[:] = state["weights"]
        self._sums[:] = state["sums"]
        self._highest = state["highest"]

    def _set(self, places: np.ndarray, weights: np.ndarray | float) -> None:
        lines, columns = np.divmod(places, self._side)
        self._weights[lines, columns] = weights
        lines = np.unique(lines)
        self._sums[lines] = self._weights[lines].sum(1)
