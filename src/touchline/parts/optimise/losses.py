"""Losses that several algorithms share."""

import torch
from torch import Tensor


def quantile_losses(quantiles: Tensor, targets: Tensor) -> Tensor:
    """Return each quantile's Huber loss [..., row, n] (Dabney et al., 2018).

    `quantiles` is [..., row, n], and `targets` holds samples of the target, [row, m].
    """
    count = quantiles.shape[-1]
    levels = (torch.arange(count, device=quantiles.device)[:, None] + 0.5) / count
    errors = targets[:, None] - quantiles[..., None]
    sizes = errors.abs()
    near = sizes.clamp(max=1)
    return (torch.where(errors < 0, 1 - levels, levels) * near * (sizes - near / 2)).mean(-1)
