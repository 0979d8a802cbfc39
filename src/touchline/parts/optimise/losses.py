"""Losses that several algorithms share."""

import torch
from torch import Tensor

# An illegal action's gap is cut to this, so that its chance of 0 times its logarithm is 0.
_WIDEST_GAP = 1e30
_LEAST_CHANCE = 1e-30


def quantile_losses(quantiles: Tensor, targets: Tensor, levels: Tensor | None = None) -> Tensor:
    """Return each quantile's Huber loss [..., row, n] (Dabney et al., 2018).

    `quantiles` is [..., row, n], and `targets` holds samples of the target, [row, m]. `levels`
    [row, n] says which quantiles they are. Unset, they are evenly spaced.
    """
    if levels is None:
        count = quantiles.shape[-1]
        levels = (torch.arange(count, device=quantiles.device) + 0.5) / count
    levels = levels[..., None]
    errors = targets[:, None] - quantiles[..., None]
    sizes = errors.abs()
    near = sizes.clamp(max=1)
    return (torch.where(errors < 0, 1 - levels, levels) * near * (sizes - near / 2)).mean(-1)


def categorical_losses(log_probs: Tensor, targets: Tensor) -> Tensor:
    """Return the KL divergence [row] of `log_probs` from the chances `targets`, both [row, atom].

    Its gradient is the cross-entropy's.
    """
    return (targets * (targets.clamp(min=_LEAST_CHANCE).log() - log_probs)).sum(1)


def soft_policy(values: Tensor, temperature: float) -> tuple[Tensor, Tensor]:
    """Return π = softmax(values / temperature), and temperature x ln π. All are [row, action]."""
    gaps = (values - values.amax(1, keepdim=True)).clamp(min=-_WIDEST_GAP)
    weights = (gaps / temperature).exp()
    total = weights.sum(1, keepdim=True)
    return weights / total, gaps - temperature * total.log()


def munchausen_bonus(
    values: Tensor, actions: Tensor, temperature: float, scale: float, floor: float
) -> Tensor:
    """Return what Munchausen RL adds to each reward, [row] (Vieillard et al., 2020).

    That is scale x max(temperature x ln π, floor), for `actions` [row] and `values` [row, action].
    """
    _, log_policy = soft_policy(values, temperature)
    return scale * log_policy.gather(1, actions[:, None]).squeeze(1).clamp(min=floor)
