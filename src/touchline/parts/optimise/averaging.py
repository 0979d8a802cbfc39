"""Averages an update's gradients and metrics over the ranks, in one exchange."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

AddUp = Callable[[Tensor], Tensor]
"""Returns a vector's sum over the ranks. It may change the vector."""


def averaged(
    gradient: Tensor, metrics: Tensor, scalars: int, ranks: int, add_up: AddUp
) -> tuple[Tensor, Tensor]:
    """Return the mean of a flat `gradient`, and packed `metrics` with the means of their `scalars`.

    The metrics after those have an entry for each row, and so stay the rank's own.
    """
    means = add_up(torch.cat([gradient, metrics[:scalars].to(gradient.dtype)])) / ranks
    shared = means[len(gradient) :].to(metrics.dtype)
    return means[: len(gradient)], torch.cat([shared, metrics[scalars:]])


def average_gradients(
    weights: Sequence[Tensor], metrics: Tensor, scalars: int, ranks: int, add_up: AddUp
) -> Tensor:
    """Give each weight its mean gradient, and return the metrics as `averaged` does.

    A weight keeps having no gradient only if it has none on any rank.
    """
    are_used = torch.tensor([float(weight.grad is not None) for weight in weights])
    own = [torch.zeros_like(weight) if weight.grad is None else weight.grad for weight in weights]
    # A large network's gradient is copied once each way: any further copy costs as much as the sum.
    pieces = [*(each.flatten() for each in own), are_used.to(metrics.device)]
    pieces.append(metrics[:scalars].float())
    totals = add_up(torch.cat(pieces))
    *sums, ranks_using, shared = totals.split([len(piece) for piece in pieces])
    for index, weight in enumerate(weights):
        if weight.grad is not None or ranks_using[index] > 0:
            weight.grad = torch.div(sums[index].view(weight.shape), ranks, out=own[index])
    return torch.cat([(shared / ranks).to(metrics.dtype), metrics[scalars:]])
