"""Prioritised replay (Schaul et al., 2016): steps are drawn in proportion to a power of their last error."""

import math
from typing import Any

import numpy as np


class Priorities:
    """Weights in a square, with each line's sum beside it. Sums are worked out afresh, so no rounding builds up."""

    def __init__(self, size: int, alpha: float, floor: float) -> None:
        self._side = math.ceil(math.sqrt(size))
        self._alpha, self._floor = alpha, floor
        self._weights, self._sums = np.zeros((self._side, self._side)), np.zeros(self._side)
        self._highest = 1.0

    def add(self, places: np.ndarray) -> None:
        """New steps get the highest weight so far, so that each is soon seen."""
        self._set(places, self._highest)

    def update(self, places: np.ndarray, errors: np.ndarray) -> None:
        if not np.isfinite(errors).all():
            raise FloatingPointError("the loss is not finite")
        weights = (errors.astype(float) + self._floor) ** self._alpha
        self._highest = max(self._highest, float(weights.max()))
        self._set(places, weights)

    def sample(
        self, count: int, beta: float, generator: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Places [count], and the weights that correct for their chances, of which the largest is 1."""
        # Draws lie in (0, sum], so a place of weight 0 is never the first to reach one.
        totals = self._sums.cumsum()
        lines = totals.searchsorted((1 - generator.random(count)) * totals[-1])
        running = self._weights[lines].cumsum(1)
        columns = (running >= (1 - generator.random((count, 1))) * running[:, -1:]).argmax(1)
        weights = self._weights[lines, columns]
        return lines * self._side + columns, ((weights.min() / weights) ** beta).astype(np.float32)

    def state_dict(self) -> dict[str, Any]:
        return {"weights": self._weights, "sums": self._sums, "highest": self._highest}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._weights[:], self._sums[:], self._highest = (
            state["weights"],
            state["sums"],
            state["highest"],
        )

    def _set(self, places: np.ndarray, weights: np.ndarray | float) -> None:
        lines, columns = np.divmod(places, self._side)
        self._weights[lines, columns] = weights
        lines = np.unique(lines)
        self._sums[lines] = self._weights[lines].sum(1)
