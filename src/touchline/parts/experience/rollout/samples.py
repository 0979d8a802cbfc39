"""A rollout cut into samples, from which minibatches are drawn."""

import math
from collections.abc import Iterator
from itertools import repeat

import numpy as np
import torch
from torch import Tensor

from touchline.parts.experience.batch import Batch
from touchline.parts.hardware import moved
from touchline.parts.networks.view import MEMORY, Tensors
from touchline.parts.ranks import current_ranks


class RolloutBatch(Batch):
    """A minibatch of an actor-critic's rollout, which the losses of PPO and A2C get.

    A row is one agent in one step. A value is a row's, or an env step's if a team has one value.
    Columns that `on_rollout` added are here too, and so are `view` and `observations`.

    Attributes:
        actions: [row, size], with choices counted from zero and Box actions unclipped.
        log_probs: [row], of those actions when they were chosen.
        advantages: [row].
        present: [row], 1 where an agent acted, and 0 where it was absent or the row is padding.
        rewards: [value], as they were learned from.
        values: [value], as the critic predicted them then, in its own units.
        returns: [value], the critic's targets, in the same units.
        valued: [value], 1 where a value counts.
    """

    actions: Tensor
    log_probs: Tensor
    advantages: Tensor
    present: Tensor
    rewards: Tensor
    values: Tensor
    returns: Tensor
    valued: Tensor


class Samples(Batch):
    """A `RolloutBatch`'s columns as [sample, row, ...]. A minibatch takes whole samples.

    A sample is one step of one env, with all of its agents, so that a central critic runs once for
    them. For a recurrent network it is a chunk of consecutive steps.
    """

    def minibatch(self, rows: Tensor) -> RolloutBatch:
        """Return the samples with these indices, with their rows end to end."""
        return RolloutBatch(
            {name: each.flatten(0, 1) for name, each in self._gathered(rows).items()}
        )


def minibatches(
    size: int, batch_size: int, epochs: int, generator: np.random.Generator, device: torch.device
) -> Iterator[Tensor]:
    """Yield the indices of each minibatch of `size` rows, in a new order for each epoch.

    On several ranks, `size` counts this one's rows, and `batch_size` those of all.
    """
    batch_size = math.ceil(batch_size / current_ranks().shards)
    if size <= batch_size:  # the order makes no difference
        yield from repeat(torch.arange(size, device=device), epochs)
        return
    for _ in range(epochs):
        order = moved(torch.tensor(generator.permutation(size)), device)
        yield from order.split(batch_size)


def chunk_shape(n_steps: int, longest: int) -> tuple[int, int]:
    """Return how many chunks an env's rollout is cut into, and their length.

    They are as even as can be, to spare padding.
    """
    count = math.ceil(n_steps / longest)
    return count, math.ceil(n_steps / count)


def as_samples(steps: Tensors, n_envs: int, longest: int) -> Tensors:
    """Turn columns [time, row, ...] into [sample, row, ...], with up to `longest` steps in each.

    Short chunks are padded with zeros, so no step is dropped. A chunk keeps its first memory only.
    """
    samples = {}
    for name, column in steps.items():
        count, length = chunk_shape(len(column), longest)
        if padding := count * length - len(column):
            column = torch.cat([column, column.new_zeros(padding, *column.shape[1:])])
        chunks = column.reshape(count, length, n_envs, -1, *column.shape[2:]).transpose(1, 2)
        if name.startswith(MEMORY):
            chunks = chunks[:, :, :1]
        samples[name] = chunks.reshape(count * n_envs, -1, *column.shape[2:]).contiguous()
    return samples
