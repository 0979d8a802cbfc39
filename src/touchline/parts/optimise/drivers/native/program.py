"""A traced function, as a list of loops and calls over strided memory."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import torch


class CannotCompile(Exception):
    """A function cannot be compiled. The text is the reason, in a few words."""


@dataclass(eq=False)
class Buffer:
    """Memory for `size` elements. The caller's has a `slot`, and the rest lies in the arena."""

    size: int
    dtype: torch.dtype
    slot: int | None = None


class Lookup(NamedTuple):
    """An index that is read from memory, into an axis of this size and stride."""

    position: "Access"
    size: int
    stride: int


class Access(NamedTuple):
    """The element of a buffer that each turn of a loop touches. It has a stride for each axis.

    Without a buffer, it stands for the element's number itself.
    """

    buffer: Buffer | None
    offset: int
    strides: tuple[int, ...]
    lookups: tuple[Lookup, ...] = ()

    @property
    def dtype(self) -> torch.dtype:
        return torch.int64 if self.buffer is None else self.buffer.dtype


class Formula(NamedTuple):
    """A C expression, in which {0}, {1} and so on stand for the operands."""

    text: str
    dtype: torch.dtype
    operands: tuple["Value", ...] = ()


Value: TypeAlias = Access | Formula


class Loop(NamedTuple):
    """Stores `value` in `target`, at each index of `shape`.

    With `combine`, a formula's text, the value is combined with what the target holds. Over an
    axis on which the target's stride is 0, that is a reduction.
    """

    shape: tuple[int, ...]
    target: Access
    value: Value
    combine: str | None = None


class Call(NamedTuple):
    """A call of a handwritten C function. One without a target checks indices."""

    function: str
    target: Access | None
    arguments: tuple[Access | int, ...]


Step: TypeAlias = Loop | Call


def parts_of(value: Value) -> Iterator[Value]:
    """Yield the value, and all that it is computed from."""
    yield value
    if isinstance(value, Formula):
        for operand in value.operands:
            yield from parts_of(operand)
    else:
        yield from (lookup.position for lookup in value.lookups)


def reads_of(step: Step) -> list[Access]:
    """Return the distinct accesses by which a step gets its operands."""
    if isinstance(step, Call):
        return [argument for argument in step.arguments if isinstance(argument, Access)]
    parts = [*parts_of(step.value), *(lookup.position for lookup in step.target.lookups)]
    return list(dict.fromkeys(part for part in parts if isinstance(part, Access)))


def buffers_of(step: Step) -> list[Buffer]:
    """Return the buffers that a step writes or reads."""
    accesses = [step.target, *reads_of(step)]
    return [each.buffer for each in accesses if each is not None and each.buffer is not None]


def substituted(value: Value, change: Callable[[Access], Value]) -> Value:
    """Return the value with `change` applied to each access among its operands."""
    if isinstance(value, Access):
        return change(value)
    return value._replace(operands=tuple(substituted(each, change) for each in value.operands))


def simplified(loop: Loop) -> Loop:
    """Return the same loop over as few axes as possible, in the order of the target's memory."""
    accesses = [loop.target, *reads_of(loop)]
    axes = [axis for axis, size in enumerate(loop.shape) if size > 1]
    if not loop.target.lookups:  # of two stores in one place, the later must win
        axes.sort(key=lambda axis: -loop.target.strides[axis])
    kept: list[int] = []
    shape: list[int] = []
    for axis in axes:
        size = loop.shape[axis]
        if kept and all(each.strides[kept[-1]] == each.strides[axis] * size for each in accesses):
            kept.pop()
            size *= shape.pop()
        kept.append(axis)
        shape.append(size)

    def on_kept_axes(access: Access) -> Access:
        strides = tuple(access.strides[axis] for axis in kept)
        lookups = (each._replace(position=on_kept_axes(each.position)) for each in access.lookups)
        return Access(access.buffer, access.offset, strides, tuple(lookups))

    value = substituted(loop.value, on_kept_axes)
    return Loop(tuple(shape), on_kept_axes(loop.target), value, loop.combine)
