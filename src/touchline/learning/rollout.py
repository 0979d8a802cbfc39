"""The steps that an on-policy algorithm has collected since it last learned."""

import math
from collections import defaultdict
from collections.abc import Iterator
from itertools import repeat
from typing import Any

import numpy as np
import torch
from torch import Tensor

from touchline.learning.hardware import moved
from touchline.learning.pipeline import Tensors
from touchline.learning.view import MEMORY


def minibatches(
    size: int, batch_size: int, epochs: int, generator: np.random.Generator, device: torch.device
) -> Iterator[Tensor]:
    """Each minibatch's indices."""
    if size <= batch_size:  # the order makes no difference
        yield from repeat(torch.arange(size, device=device), epochs)
        return
    for _ in range(epochs):
        order = moved(torch.tensor(generator.permutation(size)), device)
        yield from order.split(batch_size)


def chunk_shape(n_steps: int, longest: int) -> tuple[int, int]:
    """How many chunks an env's rollout is cut into, and their length. They are as even as can be, to spare padding."""
    count = math.ceil(n_steps / longest)
    return count, math.ceil(n_steps / count)


def as_samples(steps: Tensors, n_envs: int, longest: int) -> Tensors:
    """Columns [time, row, ...] -> [sample, row, ...]. A sample is up to `longest` steps of one env, with all agents.

    Short chunks are padded with zeros, so no step is dropped. Of the memories, a chunk keeps its first.
    """
    samples = {}
    for name, column in steps.items():
        count, length = chunk_shape(len(column), longest)
        if padding := count * length - len(column):
            column = torch.cat([column, column.new_zeros(padding, *column.shape[1:])])
        chunks = column.reshape(count, length, n_envs, -1, *column.shape[2:]).transpose(1, 2)
        chunks = chunks[:, :, :1] if name.startswith(MEMORY) else chunks
        samples[name] = chunks.reshape(count * n_envs, -1, *column.shape[2:]).contiguous()
    return samples


def _stacked(steps: list[Any]) -> Tensor:
    if not isinstance(steps[-1], Tensor):
        return torch.from_numpy(np.array(steps))
    device = steps[-1].device
    if steps[0].device != device:  # the first steps are from before a resume on another device
        steps = [step.to(device) for step in steps]
    return torch.stack(steps)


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
        return {name: _stacked(steps) for name, steps in self._columns.items()}

    def load_state_dict(self, state: dict[str, Tensor]) -> None:
        self._columns.clear()
        for name, column in state.items():
            self._columns[name] = list(column)
