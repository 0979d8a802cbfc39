"""Drops the steps that nothing needs, and computes values in the loops that read them."""

import math
from collections import defaultdict
from functools import partial

from touchline.parts.optimise.drivers.native.program import (
    Access,
    Buffer,
    Formula,
    Loop,
    Step,
    Value,
    buffers_of,
    parts_of,
    reads_of,
    simplified,
    spans_of,
    substituted,
    with_accesses,
)

_LARGEST_VALUE = 120  # in formulas and accesses
_MOST_FORMULAS_REPEATED = 10
_MOST_COPIES_OF_CODE = 3


def fused(steps: list[Step]) -> list[Step]:
    """Return fewer steps that compute the same, to the last bit."""
    steps = _needed(steps)
    readers: dict[Buffer | None, list[int]] = defaultdict(list)
    writers: dict[Buffer | None, list[int]] = defaultdict(list)
    for number, step in enumerate(steps):
        for buffer in dict.fromkeys(access.buffer for access in reads_of(step)):
            readers[buffer].append(number)
        if step.target is not None:
            writers[step.target.buffer].append(number)

    kept: list[Step] = []
    for number, step in enumerate(steps):
        if isinstance(step, Loop):
            step = simplified(step)
            buffer = step.target.buffer
            if writers[buffer] == [number] and _defines_a_temporary(step):
                sources = {access.buffer for access in reads_of(step)}
                last = readers[buffer][-1]
                is_stale = any(number < each < last for one in sources for each in writers[one])
                if not is_stale and _move_into_readers(step, steps, readers[buffer]):
                    continue
        kept.append(step)
    return _without_copies(kept)


def is_costly(value: Value) -> bool:
    """Tell whether this formula, apart from its operands, divides or calls a function."""
    return isinstance(value, Formula) and any(sign in value.text for sign in ("/", "%", ","))


def _without_copies(steps: list[Step]) -> list[Step]:
    """Compute a temporary in the place that it would be copied to, as in a flat gradient."""
    spans = defaultdict(list)
    for number, step in enumerate(steps):
        for buffer, start, stop, writes in spans_of(step):
            spans[buffer].append((number, start, stop, writes))
    homes: dict[Buffer | None, Access] = {}
    kept = []
    for number, step in enumerate(steps):
        source = _whole_source_of_copy(step)
        if source is not None and source not in homes and step.target and step.target.buffer:
            first = step.target.offset
            is_finished = not any(writes and when > number for when, _, _, writes in spans[source])
            is_free = all(
                when == number or (when > number and not writes)
                for when, start, stop, writes in spans[step.target.buffer]
                if start < first + source.size and first < stop
            )
            if is_finished and is_free:
                homes[source] = step.target
                continue
        kept.append(step)

    def at_home(access: Access) -> Access:
        while home := homes.get(access.buffer):
            access = access._replace(buffer=home.buffer, offset=home.offset + access.offset)
        return access

    is_moved = homes.__contains__
    return [with_accesses(x, at_home) if any(map(is_moved, buffers_of(x))) else x for x in kept]


def _whole_source_of_copy(step: Step) -> Buffer | None:
    """Return the temporary that a step copies, as it is, into a part of another."""
    if not isinstance(step, Loop) or step.combine or not isinstance(step.value, Access):
        return None
    source, target = step.value.buffer, step.target.buffer
    if source is None or target is None or source.slot is not None or target.slot is not None:
        return None
    is_plain = step.target.strides == (1,) and not step.target.lookups and source is not target
    is_whole = step.value == Access(source, 0, (1,)) and step.shape == (source.size,)
    return source if is_plain and is_whole and source.dtype == target.dtype else None


def _needed(steps: list[Step]) -> list[Step]:
    wanted: set[Buffer | None] = set()
    needed = []
    for step in reversed(steps):
        buffer = None if step.target is None else step.target.buffer
        if buffer is None or buffer.slot is not None or buffer in wanted:
            needed.append(step)
            wanted.update(access.buffer for access in reads_of(step))
    return needed[::-1]


def _defines_a_temporary(loop: Loop) -> bool:
    buffer = loop.target.buffer
    assert buffer is not None
    is_whole = buffer.slot is None and buffer.size == math.prod(loop.shape)
    # A loop that looks indices up is not vectorised, so nothing is added to its work.
    looks_up = any(access.lookups for access in [loop.target, *reads_of(loop)])
    return is_whole and loop.combine is None and not looks_up


def _move_into_readers(loop: Loop, steps: list[Step], readers: list[int]) -> bool:
    """Put the loop's value in place of each read of its target, if all allow that and it pays."""
    changed = {}
    sizes_read = []
    for number in readers:
        reader = steps[number]
        if not isinstance(reader, Loop):
            return False
        reads = reads_of(reader)
        positions = [each.position for one in [reader.target, *reads] for each in one.lookups]
        values = {}
        for read in reads:
            if read.buffer is loop.target.buffer:
                value = _value_at(loop, read, reader.shape)
                if value is None or read in positions or _clashes(value, reader.target):
                    return False
                values[read] = value
                sizes_read.append(math.prod(reader.shape))
        changed[number] = reader._replace(value=substituted(reader.value, partial(_swap, values)))
    if not _pays(loop, sizes_read):
        return False
    for number, reader in changed.items():
        steps[number] = reader
    return True


def _swap(values: dict[Access, Value], access: Access) -> Value:
    return values.get(access, access)


def _clashes(value: Value, target: Access) -> bool:
    """Tell whether a loop that stores in `target` would overwrite what `value` has yet to read."""
    accesses = [part for part in parts_of(value) if isinstance(part, Access)]
    return any(access.buffer is target.buffer and access != target for access in accesses)


def _pays(loop: Loop, sizes_read: list[int]) -> bool:
    parts = list(parts_of(loop.value))
    formulas = {part for part in parts if isinstance(part, Formula) and part.operands}
    size = math.prod(loop.shape)
    if len(parts) > _LARGEST_VALUE:
        return False
    if sum(sizes_read) <= size and len(sizes_read) <= _MOST_COPIES_OF_CODE:
        return True  # no element is computed twice
    if max(sizes_read) > size:
        # Spread over a larger loop, it must be no more trouble than the read that it replaces.
        is_dense = all(read.strides == loop.target.strides for read in reads_of(loop))
        return not formulas and is_dense
    streams = [read for read in reads_of(loop) if 0 not in read.strides and read.strides]
    is_cheap = len(formulas) <= _MOST_FORMULAS_REPEATED and not any(map(is_costly, formulas))
    return is_cheap and len(streams) <= 1


def _value_at(loop: Loop, read: Access, shape: tuple[int, ...]) -> Value | None:
    """Return what the loop stores in the elements that `read` visits over `shape`.

    That is None unless each of the loop's indices is a linear function of the reader's.
    """
    if read.lookups:
        return None
    axes = list(zip(loop.target.strides, loop.shape, strict=True))

    def index_of(position: int) -> list[int]:
        return [position // stride % size for stride, size in axes]

    start = index_of(read.offset)
    moves = [index_of(stride) for stride in read.strides]
    for axis, size in enumerate(loop.shape):
        travel = sum(move[axis] * (turns - 1) for move, turns in zip(moves, shape, strict=True))
        if start[axis] + travel >= size:
            return None

    def moved(access: Access) -> Access:
        def position_of(index: list[int]) -> int:
            return sum(each * stride for each, stride in zip(index, access.strides, strict=True))

        offset = access.offset + position_of(start)
        return Access(access.buffer, offset, tuple(map(position_of, moves)))

    return substituted(loop.value, moved)
