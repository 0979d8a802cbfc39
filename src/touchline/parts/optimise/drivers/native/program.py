"""A traced function, as a list of loops and calls over strided memory."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias, TypeVar

import torch


class CannotCompile(Exception):
    """A function cannot be compiled. The text is the reason, in a few words."""


@dataclass(eq=False)
class Buffer:
    """Memory for `size` elements. The caller's has a `slot`, and the rest lies in the arena.

    One that `is_local` holds a single chunk, and each lane has its own.
    """

    size: int
    dtype: torch.dtype
    slot: int | None = None
    is_local: bool = False


class Lookup(NamedTuple):
    """An index that is read from memory, into an axis of this size and stride."""

    position: "Access"
    size: int
    stride: int


class Access(NamedTuple):
    """The element of a buffer that each turn of a loop touches. It has a stride for each axis.

    Without a buffer, it stands for the element's number itself. Among steps that run in chunks,
    the offset grows with the number of the chunk, or with that of the lane.
    """

    buffer: Buffer | None
    offset: int
    strides: tuple[int, ...]
    lookups: tuple[Lookup, ...] = ()
    per_chunk: int = 0
    per_lane: int = 0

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


class Product(NamedTuple):
    """Matrix products, which it stores in `target`, or `adds` to it.

    The axes are the matrix, the row, the column, and that which is summed.
    """

    shape: tuple[int, ...]
    target: Access
    left: Access
    right: Access
    adds: bool = False


class Call(NamedTuple):
    """A call of a handwritten C function. One without a target checks indices."""

    function: str
    target: Access | None
    arguments: tuple[Access | int, ...]


Step: TypeAlias = Loop | Product | Call
AnyStep = TypeVar("AnyStep", bound=Step)


class Chunked(NamedTuple):
    """Steps that are run for each of some chunks, which are dealt to the `lanes`."""

    count_of_chunks: int
    lanes: int
    steps: list[Loop | Product]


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
    if isinstance(step, Product):
        return [step.left, step.right]
    parts = [*parts_of(step.value), *(lookup.position for lookup in step.target.lookups)]
    return list(dict.fromkeys(part for part in parts if isinstance(part, Access)))


def buffers_of(step: Step | Chunked) -> list[Buffer]:
    """Return the buffers that a step writes or reads."""
    if isinstance(step, Chunked):
        return [buffer for each in step.steps for buffer in buffers_of(each)]
    accesses = [step.target, *reads_of(step)]
    return [each.buffer for each in accesses if each is not None and each.buffer is not None]


def reach_of(access: Access, shape: tuple[int, ...], period: int | None = None) -> int:
    """Return how far past its offset an access may go. Whole periods in a stride do not count."""
    axes = [*zip(shape, access.strides, strict=True), *(each[1:] for each in access.lookups)]
    return sum((size - 1) * (stride % period if period else stride) for size, stride in axes)


def spans_of(step: Step) -> Iterator[tuple[Buffer, int, int, bool]]:
    """Yield for each access its buffer, where it starts and stops, and whether it writes."""
    for number, access in enumerate([step.target, *reads_of(step)]):
        if access is None or access.buffer is None:
            continue
        if isinstance(step, Call):  # a check counts as a write, so that lookups stay after it
            yield access.buffer, 0, access.buffer.size, number == 0 or step.target is None
        else:
            stop = access.offset + reach_of(access, step.shape) + 1
            yield access.buffer, access.offset, stop, number == 0


def with_accesses(step: AnyStep, change: Callable[[Access], Access]) -> AnyStep:
    """Return the step with `change` applied to each of its accesses, those of indices too."""

    def changed(field: Any) -> Any:
        if isinstance(field, Access):
            lookups = tuple(x._replace(position=changed(x.position)) for x in field.lookups)
            return change(field._replace(lookups=lookups) if lookups else field)
        if isinstance(field, Formula):
            return substituted(field, changed)
        return tuple(map(changed, field)) if type(field) is tuple else field

    return type(step)(*map(changed, step))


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
