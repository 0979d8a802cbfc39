"""The distribution of a Dict or Tuple action, and the choice of one for any space."""

import math
from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor, nn

from touchline.base.errors import InputError
from touchline.envs.format.actions import ActionFormat
from touchline.envs.format.spaces import is_nested
from touchline.parts.networks.distributions.base import ILLEGAL_LOGIT, Distribution
from touchline.parts.networks.distributions.discrete import Bernoulli, Categorical
from touchline.parts.networks.distributions.gaussian import Gaussian


class Joint(Distribution):
    """Independent distributions, one for each part of a Dict or Tuple, depth first.

    The parts' outputs lie end to end, and so do their actions, which are all float32.

    Attributes:
        parts: the distributions.
    """

    def __init__(self, space: spaces.Space, log_std_init: float = 0.0) -> None:
        packing = ActionFormat(space)
        parts = [distribution_for(part.space, log_std_init) for part in packing.parts]
        super().__init__(space, sum(part.width for part in parts))
        self.parts: Any = nn.ModuleList(parts)
        self._packing = packing
        self._widths = [part.width for part in parts]
        self._sizes = [math.prod(part.space.shape) for part in parts]

    def sample(self, outputs: np.ndarray, generator: np.random.Generator) -> np.ndarray:
        drawn = [part.sample(own, generator) for part, own in self._by_part(outputs)]
        return np.concatenate(drawn, 1, dtype=np.float32)

    def draw(self, rows: int, generator: np.random.Generator) -> np.ndarray:
        return np.concatenate([part.draw(rows, generator) for part in self.parts], 1)

    def traced_sample(self, outputs: Tensor, draws: Tensor) -> Tensor:
        pairs = zip(self._by_part(outputs), draws.split(self._widths, 1), strict=True)
        return torch.cat([part.traced_sample(own, its).float() for (part, own), its in pairs], 1)

    def mode(self, outputs: np.ndarray) -> np.ndarray:
        modes = [part.mode(own) for part, own in self._by_part(outputs)]
        return np.concatenate(modes, 1, dtype=np.float32)

    def traced_mode(self, outputs: Tensor) -> Tensor:
        return torch.cat([part.traced_mode(own).float() for part, own in self._by_part(outputs)], 1)

    def log_prob_and_entropy(self, outputs: Tensor, actions: Tensor) -> tuple[Tensor, Tensor]:
        pairs = zip(self._by_part(outputs), self._actions_by_part(actions), strict=True)
        results = [part.log_prob_and_entropy(own, taken) for (part, own), taken in pairs]
        log_probs, entropies = zip(*results, strict=True)
        return _total(log_probs), _total(entropies)

    def describe(self, outputs: Tensor) -> list[Any]:
        return [part.describe(own) for part, own in self._by_part(outputs)]

    def divergences(self, first: list[Any], second: list[Any]) -> Tensor:
        by_part = zip(self.parts, first, second, strict=True)
        return torch.cat([part.divergences(*pair) for part, *pair in by_part], 1)

    def masked(self, outputs: Tensor, masks: Tensor) -> Tensor:
        own_masks = masks.split([part.options for part in self.parts], 1)
        pairs = zip(self._by_part(outputs), own_masks, strict=True)
        columns = [part.masked(own, mask) if part.options else own for (part, own), mask in pairs]
        return torch.cat(columns, 1)

    def as_features(self, actions: Tensor) -> Tensor:
        pairs = zip(self.parts, self._actions_by_part(actions), strict=True)
        return torch.cat([part.as_features(taken) for part, taken in pairs], 1)

    def env_log_prob(self, outputs: Tensor, actions: Tensor) -> Tensor:
        pairs = zip(self._by_part(outputs), self._actions_by_part(actions), strict=True)
        return _total([part.env_log_prob(own, taken) for (part, own), taken in pairs])

    def probabilities(self, outputs: Tensor) -> Tensor:
        """Return the probabilities of the parts that are not a Box, end to end."""
        discrete = [pair for pair in self._by_part(outputs) if not isinstance(pair[0], Gaussian)]
        if not discrete:
            return super().probabilities(outputs)
        return torch.cat([part.probabilities(own) for part, own in discrete], 1)

    def log_barrier(self, outputs: Tensor) -> Tensor:
        choices = [(part, own) for part, own in self._by_part(outputs) if part.options]
        if not choices:
            return super().log_barrier(outputs)
        # Each legal option weighs the same, as it does within a MultiDiscrete.
        legal = torch.stack([(own > ILLEGAL_LOGIT).sum(1) for _, own in choices])
        barriers = torch.stack([part.log_barrier(own) for part, own in choices])
        return (legal * barriers).sum(0) / legal.sum(0).clamp(min=1)

    def metrics(self) -> dict[str, float]:
        log_stds: list[Tensor] = [part.log_std for part in self.parts if isinstance(part, Gaussian)]
        return {"std": torch.cat(log_stds).exp().mean().item()} if log_stds else {}

    def to_env(self, actions: np.ndarray) -> np.ndarray:
        """Turn actions [row, size] into members of the space, packed as the feed takes them."""
        pairs = zip(self.parts, self._packing.parts, strict=True)
        members = [part.to_env(actions[:, place.span]) for part, place in pairs]
        return self._packing.join(members, actions.shape[:1])

    def _by_part(self, outputs: Any) -> list[tuple[Distribution, Any]]:
        """Pair each part with its own columns of an array or a tensor of outputs."""
        if isinstance(outputs, Tensor):
            return list(zip(self.parts, outputs.split(self._widths, 1), strict=True))
        ends = accumulate(self._widths)
        pairs = zip(self.parts, ends, strict=True)
        return [(part, outputs[:, end - part.width : end]) for part, end in pairs]

    def _actions_by_part(self, actions: Tensor) -> list[Tensor]:
        pairs = zip(self.parts, actions.split(self._sizes, 1), strict=True)
        return [own.long() if part.options else own for part, own in pairs]


def _total(terms: Sequence[Tensor]) -> Tensor:
    return sum(terms[1:], terms[0])


def distribution_for(space: spaces.Space, log_std_init: float = 0.0) -> Distribution:
    """Return the usual distribution over an action space."""
    if is_nested(space):
        return Joint(space, log_std_init)
    if isinstance(space, spaces.MultiBinary):
        return Bernoulli(space)
    if not isinstance(space, spaces.Box):
        return Categorical(space)
    if not np.issubdtype(space.dtype, np.floating):
        raise InputError(
            f"Box actions must be floats, and these are {space.dtype}. Use MultiDiscrete instead."
        )
    return Gaussian(space, log_std_init)
