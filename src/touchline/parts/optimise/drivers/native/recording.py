"""The program so far, and which of its buffers each of the trace's tensors lies in.

A tensor is a storage, an offset and strides. So a view of any kind needs no code, and a change in
place is seen through every view, just as in torch.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch import Tensor

from touchline.parts.optimise.drivers.native.program import (
    Access,
    Buffer,
    Call,
    CannotCompile,
    Formula,
    Lookup,
    Loop,
    Step,
    Value,
)

C_TYPES = {
    torch.float32: "float",
    torch.float64: "double",
    torch.int64: "int64_t",
    torch.int32: "int32_t",
    torch.int16: "int16_t",
    torch.int8: "int8_t",
    torch.uint8: "uint8_t",
    torch.bool: "uint8_t",
}
OUTSIDE_TENSOR = "the network uses a tensor that is not one of its weights"


def cast(value: Value, dtype: torch.dtype) -> Value:
    """Convert a value as torch does."""
    if value.dtype == dtype:
        return value
    return Formula("{0} != 0" if dtype == torch.bool else "{0}", dtype, (value,))


def within(dtype: torch.dtype, text: str) -> str:
    """Return a formula's text, amended so that a truth value stays 0 or 1."""
    return f"({text}) != 0" if dtype == torch.bool else text


def literal(number: float, dtype: torch.dtype) -> Formula:
    """Return a number that is written into the source."""
    if not dtype.is_floating_point:
        whole = bool(number) if dtype == torch.bool else number
        return Formula("INT64_MIN" if whole == -(2**63) else str(int(whole)), dtype)
    if math.isinf(number):
        return Formula("INFINITE" if number > 0 else "-INFINITE", dtype)
    return Formula(float(number).hex(), dtype)


class Recording:
    """Collects the steps of a program.

    Attributes:
        steps: the loops and calls, in order.
        slots: the buffers whose addresses each call is given.
        numbers: for each floating type, the Python numbers that the function used. They are
            passed in too, so that other values need no other code.
        changes: the Python functions that it calls back, each with an example of its vector.
    """

    def __init__(self) -> None:
        self.steps: list[Step] = []
        self.slots: list[Buffer] = []
        self.numbers: dict[torch.dtype, list[float]] = {torch.float32: [], torch.float64: []}
        self.changes: list[tuple[Callable[[Tensor], object], Tensor]] = []
        self._number_buffers = {dtype: self._new_slot(0, dtype) for dtype in self.numbers}
        self._buffers: WeakKeyDictionary[Any, Buffer] = WeakKeyDictionary()
        self._checked: set[Call] = set()

    def add_slot(self, tensor: Tensor) -> None:
        """Note that each call will pass a tensor like this one, which must own its storage."""
        self._buffers[tensor.untyped_storage()] = self._new_slot(tensor.numel(), tensor.dtype)

    def add_temporary(self, tensor: Tensor) -> None:
        """Give the tensor's storage a new buffer in the arena."""
        storage = tensor.untyped_storage()
        self._buffers[storage] = Buffer(storage.nbytes() // tensor.element_size(), tensor.dtype)

    def access(self, tensor: Tensor, shape: Sequence[int] | None = None) -> Access:
        """Return the tensor's elements, broadcast over a loop of this shape."""
        buffer = self._buffers.get(tensor.untyped_storage())
        if buffer is None:
            raise CannotCompile(OUTSIDE_TENSOR)
        if tensor.dtype not in C_TYPES or tensor.dtype != buffer.dtype:
            raise CannotCompile(f"tensors of {tensor.dtype} are not compiled")
        spread = tensor if shape is None else tensor.expand(tuple(shape))
        axes = zip(spread.shape, spread.stride(), strict=True)
        strides = tuple(stride if size > 1 else 0 for size, stride in axes)
        return Access(buffer, int(tensor.storage_offset()), strides)

    def operand(self, given: Tensor | float, shape: Sequence[int], dtype: torch.dtype) -> Value:
        """Return a tensor or a Python number as a value of this type, in a loop of this shape."""
        if isinstance(given, Tensor):
            return cast(self.access(given, shape), dtype)
        if dtype not in self.numbers:
            return literal(given, dtype)
        self.numbers[dtype].append(float(given))
        return Access(self._number_buffers[dtype], len(self.numbers[dtype]) - 1, (0,) * len(shape))

    def lookup(
        self, index: Tensor, shape: Sequence[int], size: int, stride: int, wraps: bool = False
    ) -> Lookup:
        """Have indices checked, and return them for use on an axis of this size and stride."""
        if index.dtype not in (torch.int64, torch.int32):
            raise CannotCompile("indexing by a mask gives a shape that depends on the data")
        dense = index
        if index.dtype != torch.int64 or not index.is_contiguous():
            dense = torch.empty(index.shape, dtype=torch.int64)
            self.define(dense, self.access(index))
        bounds = (-size if wraps else 0, size)
        check = Call("any_outside", None, (self.access(dense), dense.numel(), *bounds))
        if check not in self._checked:
            self._checked.add(check)
            self.steps.append(check)
        return Lookup(self.access(dense, shape), size, stride)

    def call_back(self, vector: Tensor, change: Callable[[Tensor], object]) -> Tensor:
        """Return a new tensor, for a copy of the vector that Python changes at each call."""
        given, result = (torch.empty(vector.shape, dtype=vector.dtype) for _ in range(2))
        self.define(given, self.access(vector))
        self.add_temporary(result.copy_(vector))
        arguments = (self.access(given), len(self.changes))
        self.steps.append(Call("call_back", self.access(result), arguments))
        self.changes.append((change, given))
        return result

    def define(self, result: Tensor, value: Value) -> None:
        """Record that a new tensor holds `value`."""
        self.add_temporary(result)
        self.store(result.shape, self.access(result), value)

    def store(
        self, shape: Sequence[int], target: Access, value: Value, combine: str | None = None
    ) -> None:
        """Record a loop."""
        if target.dtype == torch.int64:
            self._checked.clear()  # it may overwrite indices that have been checked
        if math.prod(shape):
            self.steps.append(Loop(tuple(shape), target, cast(value, target.dtype), combine))

    def _new_slot(self, size: int, dtype: torch.dtype) -> Buffer:
        self.slots.append(Buffer(size, dtype, slot=len(self.slots)))
        return self.slots[-1]
