"""Quantile regression (Dabney et al., 2018)."""

import torch
from torch import Tensor


def quantile_losses(quantiles: Tensor, targets: Tensor) -> Tensor:
    """Quantiles [..., row, n] and samples of the target [row, m] -> each quantile's Huber loss, [..., row, n]."""
    count = quantiles.shape[-1]
    levels = (torch.arange(count, device=quantiles.device)[:, None] + 0.5) / count
    errors = targets[:, None] - quantiles[..., None]
    sizes = errors.abs()
    near = sizes.clamp(max=1)
    return (torch.where(errors < 0, 1 - levels, levels) * near * (sizes - near / 2)).mean(-1)
