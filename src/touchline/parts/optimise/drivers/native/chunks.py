"""Runs steps over large tensors a chunk of rows at a time, so that their data stays in the cache.

The chunks are dealt to a few lanes, which threads can run at once. A sum over all rows is taken in
each lane, and then over the lanes. Both numbers follow from the shapes, so threads change no bit.
"""

import math
from collections import defaultdict
from functools import partial, reduce

from touchline.parts.optimise.drivers.native.primitives import ADD, neutral_of
from touchline.parts.optimise.drivers.native.program import (
    Access,
    Buffer,
    Call,
    Chunked,
    Formula,
    Loop,
    Product,
    Step,
    Value,
    buffers_of,
    reach_of,
    reads_of,
    simplified,
    spans_of,
    with_accesses,
)
from touchline.parts.optimise.drivers.native.recording import within

LANES = 4
# Sizes are counts of numbers.
_LEAST_SIZE = 48 * 1024  # of a tensor that is worth cutting
_CHUNK_FOR_PRODUCTS = 32 * 1024  # several of these fit in the second-level cache
_CHUNK_FOR_LOOPS = 512  # and of these in the first
_LARGEST_WEIGHT = 16 * 1024  # which a product reads again for each chunk
_LEAST_ROWS = 32  # in a product's chunk
_STEPS_AHEAD = 16  # that decide on the count of chunks
_MOST_PASSED_OVER = 100  # steps in a row, after which no more are expected to join

_Use = tuple[Access, tuple[int, ...], bool]  # an access, its step's shape, and whether it writes


def chunked(steps: list[Step]) -> list[Step | Chunked]:
    """Return the same computation, with groups of its steps run in chunks."""
    uses: dict[Buffer, int] = defaultdict(int)
    for step in steps:
        for buffer in set(buffers_of(step)):
            uses[buffer] += 1
    return _chunked(steps, uses)


def _chunked(steps: list[Step], uses: dict[Buffer, int]) -> list[Step | Chunked]:
    done: list[Step | Chunked] = []
    while steps:
        if count := _count_of_chunks(steps[:_STEPS_AHEAD]):
            group = _Group(count)
            before, after = _gather(group, steps)
            if len(group.steps) > 1:
                done += [*_chunked(before, uses), *group.finished(uses)]
                steps = after
                continue
        done.append(steps[0])
        steps = steps[1:]
    return done


def _size_of(step: Step) -> int:
    """Return the numbers in the largest tensor of a step."""
    if isinstance(step, Call):
        return 0
    return max(_numbers_in(access, step.shape) for access in [step.target, *reads_of(step)])


def _numbers_in(access: Access, shape: tuple[int, ...]) -> int:
    return math.prod(size for size, stride in zip(shape, access.strides, strict=True) if stride)


def _count_of_chunks(steps: list[Step]) -> int | None:
    """Choose it for a group that begins with these steps, or return None if none should."""
    if _size_of(steps[0]) < _LEAST_SIZE:
        return None
    large = [step for step in steps if not isinstance(step, Call) and _size_of(step) >= _LEAST_SIZE]
    has_products = any(isinstance(step, Product) for step in large)
    wanted = max(map(_size_of, large)) / (_CHUNK_FOR_PRODUCTS if has_products else _CHUNK_FOR_LOOPS)
    rows = math.gcd(*(max(step.shape) for step in large))
    counts = range(max(int(wanted / 2), 2), int(wanted * 2) + 1)

    def misfit(count: int) -> float:
        return (
            abs(math.log(count / wanted)) + (rows // count % 16 > 0) / 2
        )  # whole vectors are best

    return min((count for count in counts if rows % count == 0), key=misfit, default=None)


class _Footprint:
    """The memory that some steps read and write."""

    def __init__(self) -> None:
        self._spans: dict[Buffer, set[tuple[int, int, bool]]] = defaultdict(set)
        self._checks_indices = False

    def add(self, step: Step) -> None:
        self._checks_indices |= step.target is None
        for buffer, *span in spans_of(step):
            self._spans[buffer].add(tuple(span))  # type: ignore[arg-type]

    def is_tied_to(self, step: Step) -> bool:
        """Tell whether the step has to keep its order with any of these."""
        # No argument may change before all indices have been checked.
        written = step.target and step.target.buffer
        if self._checks_indices and written and written.slot is not None:
            return True
        return any(
            (writes or they_write) and start < their_stop and their_start < stop
            for buffer, start, stop, writes in spans_of(step)
            for their_start, their_stop, they_write in self._spans.get(buffer, ())
        )


def _gather(group: "_Group", steps: list[Step]) -> tuple[list[Step], list[Step]]:
    """Add to the group the first step, and all that follow from it and can be cut alike.

    Returns the other steps: those that the group needs, and the rest.
    """
    if not group.try_to_add(steps[0]):
        return [], steps
    in_group, blocked = _Footprint(), _Footprint()
    in_group.add(steps[0])
    free: set[int] = set()  # steps that could come before the group or after it
    joined = [0]
    for number, step in enumerate(steps[1:], start=1):
        if number > joined[-1] + _MOST_PASSED_OVER:
            break
        if blocked.is_tied_to(step):
            blocked.add(step)
            continue
        is_tied = in_group.is_tied_to(step)
        if (is_tied or group.shares_data_with(step)) and group.try_to_add(step):
            in_group.add(step)
            joined.append(number)
        elif is_tied:
            blocked.add(step)
        else:
            free.add(number)
    needed = set()
    for number in sorted(free, reverse=True):
        step = steps[number]
        if number < joined[-1] and (step.target is None or in_group.is_tied_to(step)):
            needed.add(number)
            in_group.add(step)
    taken = needed.union(joined)
    after = [step for number, step in enumerate(steps) if number not in taken]
    return [steps[number] for number in sorted(needed)], after


class _Group:
    """Steps that each run on one chunk, before any runs on the next.

    Attributes:
        steps: as they run on the first chunk.
    """

    def __init__(self, count: int) -> None:
        self.steps: list[Loop | Product] = []
        self._count = count
        self._touched: dict[Buffer | None, list[_Use]] = defaultdict(list)

    def try_to_add(self, step: Step) -> bool:
        """Add the step, if one of its axes can be cut so that no chunk depends on another."""
        if isinstance(step, Call):
            return False
        for axis in sorted(range(len(step.shape)), key=lambda axis: -step.shape[axis]):
            if step.shape[axis] % self._count:
                continue
            shape = (*step.shape[:axis], step.shape[axis] // self._count, *step.shape[axis + 1 :])
            cut = with_accesses(step, partial(_cut, axis, shape[axis]))._replace(shape=shape)
            uses = [(cut.target, shape, True), *((read, shape, False) for read in reads_of(cut))]
            if _is_worth_cutting(cut, axis) and self._fits(uses):
                self.steps.append(cut)
                for use in uses:
                    if use[0].buffer is not None:
                        self._touched[use[0].buffer].append(use)
                return True
        return False

    def shares_data_with(self, step: Step) -> bool:
        """Tell whether the step reads a large tensor that passes through the group in chunks."""
        touches = (x for read in reads_of(step) for x, _, _ in self._touched.get(read.buffer, ()))
        return _size_of(step) >= _LEAST_SIZE and any(access.per_chunk for access in touches)

    def finished(self, uses: dict[Buffer, int]) -> list[Step | Chunked]:
        """Return the group, between the steps that begin and end its sums over all rows."""
        local = self._local_buffers(uses)

        def localised(access: Access) -> Access:
            buffer = local.get(access.buffer)
            return access if buffer is None else access._replace(buffer=buffer, per_chunk=0)

        lanes = min(LANES, self._count)
        before, inside, after = [], [], []
        for step in self.steps:
            if not step.target.per_chunk:
                start, step, end = _summed_in_lanes(step, lanes)
                before.append(start)
                after.append(end)
            inside.append(with_accesses(step, localised))
        return [*before, Chunked(self._count, lanes, inside), *after]

    def _fits(self, uses: list[_Use]) -> bool:
        for number, (access, shape, writes) in enumerate(uses):
            if access.buffer is None:
                if access.per_chunk:
                    return False
                continue
            own = [use for use in uses[:number] if use[0].buffer is access.buffer]
            for other, other_shape, they_write in [*self._touched.get(access.buffer, ()), *own]:
                if (writes or they_write) and self._may_cross(access, shape, other, other_shape):
                    return False
        target, shape, _ = uses[0]
        return not target.per_chunk or not self._may_cross(target, shape, target, shape)

    def _may_cross(
        self, one: Access, shape: tuple[int, ...], other: Access, other_shape: tuple[int, ...]
    ) -> bool:
        """Tell whether one access may touch, in some chunk, what the other does in another."""
        pairs = ((one, shape), (other, other_shape))
        ends = [
            x.offset + reach_of(x, sizes) + x.per_chunk * (self._count - 1) for x, sizes in pairs
        ]
        if ends[0] < other.offset or ends[1] < one.offset:
            return False
        if not one.per_chunk or one.per_chunk != other.per_chunk:
            return True
        # Memory falls into periods, in each of which every chunk must keep to a part of its own.
        period = one.per_chunk * self._count
        return not any(
            all((x.offset - base) % period + reach_of(x, s, period) < x.per_chunk for x, s in pairs)
            for base in (one.offset, other.offset, 0)
        )

    def _local_buffers(self, uses: dict[Buffer, int]) -> dict[Buffer | None, Buffer]:
        """Give each temporary that only this group uses a stand-in of one chunk's size."""
        own_uses: dict[Buffer, int] = defaultdict(int)
        for step in self.steps:
            for buffer in set(buffers_of(step)):
                own_uses[buffer] += 1
        local: dict[Buffer | None, Buffer] = {}
        for buffer in own_uses:
            touches = self._touched[buffer]
            size = buffer.size // self._count
            is_cut = all(
                access.per_chunk == size > access.offset + reach_of(access, shape)
                for access, shape, _ in touches
            )
            if is_cut and buffer.slot is None and own_uses[buffer] == uses[buffer]:
                local[buffer] = Buffer(size, buffer.dtype, is_local=True)
        return local


def _cut(axis: int, rows: int, access: Access) -> Access:
    return access._replace(per_chunk=access.strides[axis] * rows)


def _is_worth_cutting(step: Loop | Product, axis: int) -> bool:
    if isinstance(step, Loop):
        is_a_sum = step.combine is not None and not step.target.lookups
        return is_a_sum or step.target.per_chunk > 0
    whole = [each for each in (step.target, step.left, step.right) if not each.per_chunk]
    are_small = all(_numbers_in(access, step.shape) <= _LARGEST_WEIGHT for access in whole)
    return are_small and (axis == 0 or step.shape[axis] >= _LEAST_ROWS)


def _summed_in_lanes(step: Loop | Product, lanes: int) -> tuple[Loop, Loop | Product, Loop]:
    """Return a loop that clears the lanes' totals, the step on those, and a loop to join them."""
    target = step.target
    combine = (isinstance(step, Loop) and step.combine) or ADD
    size = reach_of(target, step.shape) + 1
    size += -size % 16  # so that no two threads write to one line of the cache
    buffer = Buffer(size * lanes, target.dtype)
    clearing = Loop((buffer.size,), Access(buffer, 0, (1,)), neutral_of(combine, target.dtype))
    step = step._replace(target=Access(buffer, 0, target.strides, per_lane=size))

    def joined(left: Value, right: Value) -> Value:
        return Formula(within(target.dtype, combine), target.dtype, (left, right))

    totals: list[Value] = [Access(buffer, lane * size, target.strides) for lane in range(lanes)]
    shape = tuple(n if stride else 1 for n, stride in zip(step.shape, target.strides, strict=True))
    joining = Loop(shape, target, reduce(joined, totals), combine)
    if isinstance(step, Product):
        return clearing, step._replace(adds=True), simplified(joining._replace(combine=None))
    return clearing, step, simplified(joining)
