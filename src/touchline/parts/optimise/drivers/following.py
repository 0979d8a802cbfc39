"""A target network's step towards the network that it follows, as native code."""

import ctypes
from typing import Any

import torch
from torch import Tensor

from touchline.parts.optimise.drivers.native import CannotCompile, NativeFunction, compile_natively


class NativeFollowing:
    """Moves each of `ours` towards its partner in `theirs`. It is built at its first use."""

    def __init__(self, ours: list[Tensor], theirs: list[Tensor]) -> None:
        self._ours = ours
        self._theirs = theirs
        self._tensors = [*ours, *theirs]
        self._native: NativeFunction | None = None
        self._addresses: list[int] = []
        self._has_failed = False
        self._share = ctypes.c_float()

    def __reduce__(self) -> tuple[Any, ...]:
        """Let a copy of a target build its own code."""
        return type(self), (self._ours, self._theirs)

    def follow(self, share: float) -> bool:
        """Move that share of the way, and return whether that was possible."""
        addresses = list(map(Tensor.data_ptr, self._tensors))
        if addresses != self._addresses and not self._has_failed:
            self._addresses = addresses
            self._build()
        if self._native is None:
            return False
        self._share.value = share
        self._native.run_at([ctypes.addressof(self._share), *addresses])
        return True

    def _build(self) -> None:
        arguments = [torch.zeros(()), *self._tensors]
        if self._native is not None and self._native.fits(arguments):
            return
        try:
            self._native = compile_natively(_follow, arguments)
        except CannotCompile:
            self._native = None
        if self._native is None or not self._native.fits(arguments):  # as one that is not dense
            self._native = None
            self._has_failed = True


def _follow(share: Tensor, *tensors: Tensor) -> list[Tensor]:
    count = len(tensors) // 2
    for ours, theirs in zip(tensors[:count], tensors[count:], strict=True):
        ours.lerp_(theirs, share.to(ours.dtype))
    return []
