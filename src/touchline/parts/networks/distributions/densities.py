"""The log-density of a Box action as the env gets it, after a Gaussian is clipped or squashed.

Means, deviations and actions are [row, size], and results are [row]. These serve a model's
`log_prob`. Training has its own forms, for actions that it has kept as they were drawn.
"""

import torch
from gymnasium import spaces
from torch import Tensor

from touchline.parts.networks.network import bounds_of, squashed

Normals = tuple[Tensor, Tensor]
"""The means and the deviations of Gaussian actions."""

# A float32 tanh that has rounded to 1 is taken to be this, whose inverse is finite.
_LARGEST_TANH = 1 - torch.finfo(torch.float32).eps


def clipped_log_density(
    means: Tensor, deviations: Tensor, actions: Tensor, space: spaces.Box
) -> Tensor:
    """Return the log-density of Gaussian actions that are clipped to the space's bounds.

    A number that lies on a bound has the probability of the whole tail that is clipped to it.
    """
    low, high = bounds_of(space, actions)
    scores = (actions - means) / deviations
    log_densities = _normal(means, deviations).log_prob(actions)
    log_densities = torch.where(actions <= low, torch.special.log_ndtr(scores), log_densities)
    log_densities = torch.where(actions >= high, torch.special.log_ndtr(-scores), log_densities)
    return log_densities.where(low < high, 0).sum(1)


def squashed_log_density(
    means: Tensor, deviations: Tensor, actions: Tensor, space: spaces.Box
) -> Tensor:
    """Return the log-density of Gaussian actions that tanh squashes into the space's bounds."""
    low, high = bounds_of(space, actions)
    tanh = squashed(actions, space).clamp(-_LARGEST_TANH, _LARGEST_TANH)
    slopes = (1 - tanh) * (1 + tanh) * (high - low) / 2
    log_densities = _normal(means, deviations).log_prob(tanh.atanh()) - slopes.log()
    return log_densities.where(low < high, 0).sum(1)


def normal_divergences(first: Normals, second: Normals) -> Tensor:
    """Return KL(first || second) for each number of the action, [row, size]."""
    return torch.distributions.kl_divergence(_normal(*first), _normal(*second))


def _normal(means: Tensor, deviations: Tensor) -> torch.distributions.Normal:
    return torch.distributions.Normal(means, deviations, validate_args=False)
