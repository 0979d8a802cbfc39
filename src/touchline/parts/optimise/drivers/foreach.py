"""Operations on many tensors in one call, which torch offers only under private names."""

from collections.abc import Iterable

import torch
from torch import Tensor


def clip_gradients(weights: Iterable[Tensor], limit: float) -> None:
    """Do what `clip_grad_norm_` does, whose sorting by device outweighs a small network."""
    gradients = [weight.grad for weight in weights if weight.grad is not None]
    if gradients:
        norm = torch.linalg.vector_norm(torch.stack(torch._foreach_norm(gradients)))
        torch._foreach_mul_(gradients, (limit / (norm + 1e-6)).clamp(max=1))


def lerp_each(tensors: list[Tensor], ends: list[Tensor], share: float) -> None:
    """Move each tensor, in place, that share of the way to its end."""
    torch._foreach_lerp_(tensors, ends, share)
