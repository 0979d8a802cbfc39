"""A slowly following copy of a network, for the targets of a loss."""

from copy import deepcopy
from typing import Generic, Self, TypeVar

import torch
from torch import Tensor, nn

from touchline.parts.optimise.drivers.foreach import lerp_each

Module = TypeVar("Module", bound=nn.Module)


class Target(nn.Module, Generic[Module]):
    """Holds a frozen `copy` of a network, which moves only when it is told to `follow`."""

    def __init__(self, network: Module) -> None:
        super().__init__()
        self.copy: Module = deepcopy(network).requires_grad_(False)
        self._own_weights: list[Tensor] = list(self.copy.parameters())
        self._their_weights: list[Tensor] = list(network.parameters())
        self._buffer_pairs = list(zip(self.copy.buffers(), network.buffers(), strict=True))

    def train(self, mode: bool = True) -> Self:
        """Stay in eval mode, so that targets have no dropout."""
        return super().train(False)

    @torch.no_grad()
    def follow(self, tau: float) -> None:
        """Move the share `tau` of the way to the network. Running statistics are copied."""
        lerp_each(self._own_weights, self._their_weights, tau)
        for ours, theirs in self._buffer_pairs:
            ours.copy_(theirs)
