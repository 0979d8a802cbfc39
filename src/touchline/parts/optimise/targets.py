"""A slowly following copy of a network, for the targets of a loss."""

from collections.abc import Callable
from copy import deepcopy
from typing import Generic, Self, TypeVar

import torch
from torch import Tensor, nn

from touchline.parts.optimise.drivers.following import NativeFollowing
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
        self._is_compiled: Callable[[], bool] = bool
        self._natively = NativeFollowing(self._own_weights, self._their_weights)

    def compile_while(self, is_compiled: Callable[[], bool]) -> None:
        """Follow in native code, which rounds otherwise, whenever this says that updates do."""
        self._is_compiled = is_compiled

    def train(self, mode: bool = True) -> Self:
        """Stay in eval mode, so that targets have no dropout."""
        return super().train(False)

    def follow(self, tau: float) -> None:
        """Move the share `tau` of the way to the network. Running statistics are copied."""
        if not (self._is_compiled() and self._natively.follow(tau)):
            with torch.no_grad():
                lerp_each(self._own_weights, self._their_weights, tau)
        for ours, theirs in self._buffer_pairs:
            ours.detach().copy_(theirs.detach())
