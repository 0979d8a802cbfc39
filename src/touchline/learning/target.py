"""A slowly following copy of a network, for the targets of a loss."""

from copy import deepcopy

import torch
from torch import Tensor, nn


class Target(nn.Module):
    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.copy = deepcopy(network).requires_grad_(False)
        self._weights: tuple[list[Tensor], list[Tensor]] = (
            list(self.copy.parameters()),
            list(network.parameters()),
        )
        self._buffers_of_both = list(zip(self.copy.buffers(), network.buffers(), strict=True))

    @torch.no_grad()
    def follow(self, tau: float) -> None:
        """Move the share `tau` of the way to the network. Running statistics are copied."""
        torch._foreach_lerp_(*self._weights, tau)
        for ours, theirs in self._buffers_of_both:
            ours.copy_(theirs)
