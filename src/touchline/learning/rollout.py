"""The steps that an on-policy algorithm has collected since it last learned."""

from collections import defaultdict
from typing import Any

import numpy as np
import torch
from torch import Tensor

from touchline.learning.pipeline import Tensors

_OBSERVATION = "observations/"


def observation_columns(observations: Tensors) -> Tensors:
    """Observations under names that cannot clash with other columns."""
    return {_OBSERVATION + key: tensor for key, tensor in observations.items()}


def observations_in(columns: Tensors) -> Tensors:
    return {name.removeprefix(_OBSERVATION): c for name, c in columns.items() if name.startswith(_OBSERVATION)}


class Rollout:
    """Named columns. It keeps what it is given without copying, so that must not change afterwards."""

    def __init__(self) -> None:
        self._columns: dict[str, list[Any]] = defaultdict(list)

    def add(self, entries: dict[str, Tensor | np.ndarray | None]) -> None:
        """Append one step's entries, each [row, ...], to their columns. None is left out."""
        for name, entry in entries.items():
            if entry is not None:
                self._columns[name].append(entry)

    def length(self, column: str) -> int:
        return len(self._columns.get(column, ()))

    def take(self) -> dict[str, Tensor]:
        """Each column as [time, row, ...]. The rollout is then empty."""
        columns = self.state_dict()
        self._columns.clear()
        return columns

    def state_dict(self) -> dict[str, Tensor]:
        return {
            name: torch.stack(steps) if isinstance(steps[-1], Tensor) else torch.from_numpy(np.array(steps))
            for name, steps in self._columns.items()
        }

    def load_state_dict(self, state: dict[str, Tensor]) -> None:
        self._columns.clear()
        for name, column in state.items():
            self._columns[name] = list(column)
