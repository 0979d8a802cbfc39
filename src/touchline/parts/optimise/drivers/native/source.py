"""Writes a program as C. The text is made of fixed templates and numbers, and of nothing else."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import torch

from touchline.parts.optimise.drivers.native.fusion import is_costly
from touchline.parts.optimise.drivers.native.primitives import ADD, neutral_of
from touchline.parts.optimise.drivers.native.program import (
    Access,
    Buffer,
    Chunked,
    Loop,
    Product,
    Step,
    Value,
    buffers_of,
    parts_of,
    reads_of,
)
from touchline.parts.optimise.drivers.native.recording import C_TYPES, within

_LANES = 16  # as in elementwise.h
_ALIGNMENT = 64
# The costs of parts of a loop, in vector instructions.
_COSTLY_FORMULA = 15
_STRIDED_ACCESS = 10
_FOLDING_LANES = 10
_PARAMETERS = "const struct runtime *runtime, char *arena, char **slots"


class Source(NamedTuple):
    """C that defines `run`, and the size of the arena that it needs."""

    text: str
    arena_bytes: int


def write_source(steps: list[Step | Chunked]) -> Source:
    """Write a function for each distinct loop and each group, and `run`, which calls them."""
    places, arena_bytes = _plan_arena(steps, is_local=False)
    writer = _CallWriter(places)
    shared_bytes = arena_bytes
    groups: list[str] = []
    calls = []
    for step in steps:
        if not isinstance(step, Chunked):
            calls.append(writer.call(step))
            continue
        count, lanes, inner = step
        local_places, lane_bytes = _plan_arena(inner, is_local=True)
        places |= local_places
        arena_bytes = max(arena_bytes, shared_bytes + lanes * lane_bytes)
        name = f"group{len(groups)}"
        first, stop = (f"{lane} * {count} / {lanes}" for lane in ("lane", "(lane + 1)"))
        body = [
            f"static ENTRY void {name}({_PARAMETERS}, int64_t lane) {{",
            f"char *local = arena + {shared_bytes} + lane * {lane_bytes};",
            f"for (int64_t chunk = {first}; chunk < {stop}; chunk++) {{",
            *map(writer.call, inner),
            "}\n}",
        ]
        groups.append("\n".join(body))
        calls.append(f"runtime->share(runtime, {name}, arena, slots, {lanes});")
    lines = [
        handwritten("runtime.h", "elementwise.h"),
        *(f"LOOP {name}{definition}" for definition, name in writer.names.items()),
        *groups,
        f"ENTRY int run({_PARAMETERS}) {{",
        *calls,
        "return 0;\n}\n",
    ]
    return Source("\n".join(lines), arena_bytes)


def handwritten(*names: str) -> str:
    """Return the text of C files in this folder."""
    return "\n".join(Path(__file__).with_name(name).read_text("utf-8") for name in names)


class _CallWriter:
    """Writes each step as a line of C.

    Attributes:
        names: of the functions that those lines call, by their definitions.
    """

    def __init__(self, places: dict[Buffer, int]) -> None:
        self.names: dict[str, str] = {}
        self._places = places

    def call(self, step: Step) -> str:
        if isinstance(step, Loop):
            writer = _LoopWriter(step)
            name = self.names.setdefault(writer.definition(), f"loop{len(self.names)}")
            return f"{name}({self._listed(writer.pointers)});"
        if isinstance(step, Product):
            shape, target, left, right, adds = step
            axes = ((target, (0, 1, 2)), (left, (0, 1, 3)), (right, (0, 3, 2)))
            strides = [access.strides[axis] for access, own in axes for axis in own]
            listed = self._listed([target, left, right, *strides, int(adds), *shape])
            return f"runtime->multiply(runtime, {listed});"
        if step.target is None:
            return f"if ({step.function}({self._listed(step.arguments)})) return 1;"
        if step.function == "call_back":
            listed = self._listed([step.target, *step.arguments])
            return f"if (runtime->call_back({listed})) return 1;"
        return f"runtime->{step.function}(runtime, {self._listed([step.target, *step.arguments])});"

    def _listed(self, arguments: Iterable[Access | int]) -> str:
        return ", ".join(self._address(x) if isinstance(x, Access) else str(x) for x in arguments)

    def _address(self, access: Access) -> str:
        buffer = access.buffer
        assert buffer is not None
        start = f"slots[{buffer.slot}]"
        if buffer.slot is None:
            start = f"({'local' if buffer.is_local else 'arena'} + {self._places[buffer]})"
        moves = (("chunk", access.per_chunk), ("lane", access.per_lane))
        terms = [str(access.offset), *(f"{name} * {size}" for name, size in moves if size)]
        return f"({C_TYPES[buffer.dtype]} *){start} + {' + '.join(terms)}"


def _plan_arena(steps: Sequence[Step | Chunked], is_local: bool) -> tuple[dict[Buffer, int], int]:
    """Give each temporary the first place that is free while it lives, as that is likely cached."""
    used = [
        [x for x in buffers_of(step) if x.slot is None and x.is_local == is_local] for step in steps
    ]
    last_use = {buffer: number for number, buffers in enumerate(used) for buffer in buffers}
    places: dict[Buffer, int] = {}
    live: dict[Buffer, tuple[int, int]] = {}
    total = 0
    for number, buffers in enumerate(used):
        for buffer in buffers:
            if buffer not in places:
                size = buffer.size * buffer.dtype.itemsize
                size += -size % _ALIGNMENT
                place = _first_gap(live.values(), size)
                places[buffer] = place
                live[buffer] = (place, place + size)
                total = max(total, place + size)
        live = {buffer: span for buffer, span in live.items() if last_use[buffer] > number}
    return places, total


def _first_gap(spans: Iterable[tuple[int, int]], size: int) -> int:
    place = 0
    for start, end in sorted(spans):
        if start - place >= size:
            break
        place = max(place, end)
    return place


def _type_of(value: Value) -> str:
    # As wide as a float, a truth value shares its vector lanes.
    return "int32_t" if value.dtype == torch.bool else C_TYPES[value.dtype]


def _repeat(index: str, count: int, body: str, kind: str = "int64_t") -> str:
    return f"for ({kind} {index} = 0; {index} < {count}; {index}++) {{\n{body}\n}}"


def _in_blocks(axis: int, size: int, body: str) -> str:
    """Run over an axis in whole vectors. The last overlaps the one before, to end at the end."""
    lanes = f"int64_t i{axis} = block * {_LANES} - repeated + lane;\n{body}"
    overlap = f"block == {size // _LANES} ? {-size % _LANES} : 0"
    block = f"int32_t repeated = {overlap};\n{_repeat('lane', _LANES, lanes, 'int32_t')}"
    return _repeat("block", -(-size // _LANES), block)


class _LoopWriter:
    """Writes one loop as a function of pointers, so that loops of the same form share code.

    Attributes:
        pointers: where each of the function's parameters points.
    """

    def __init__(self, loop: Loop) -> None:
        self.pointers: list[Access] = []
        self._loop = loop
        self._lines: list[str] = []
        self._names: dict[Value, str] = {}

    def definition(self) -> str:
        """Return the function's parameters and body."""
        loop = self._loop
        target = self._element(loop.target)
        value = self._name(loop.value)
        axes = list(range(len(loop.shape)))
        inner = min(reversed(axes), key=self._cost_as_innermost, default=None)
        if inner is not None and self._reduces_in_lanes(inner):
            axes.remove(inner)
            body = self._in_lanes(inner, target, value)
        else:
            if not loop.target.lookups:
                # Reduced axes go inside the others, so that the target stays in the cache.
                axes.sort(key=lambda axis: (axis == inner, loop.target.strides[axis] == 0))
            body = self._storing(target, self._combined(target, value))
            if inner is not None and self._stores_in_blocks(inner):
                body = _in_blocks(axes.pop(), loop.shape[inner], body)
        for axis in reversed(axes):
            body = _repeat(f"i{axis}", loop.shape[axis], body)
        parameters = ", ".join(
            f"{C_TYPES[pointer.dtype]} *restrict p{number}"
            for number, pointer in enumerate(self.pointers)
        )
        return f"({parameters}) {{\n{body}\n}}"

    def _reduces_in_lanes(self, axis: int) -> bool:
        target = self._loop.target
        is_reduced = target.strides[axis] == 0 and not target.lookups
        return is_reduced and self._loop.combine is not None and self._loop.shape[axis] >= _LANES

    def _stores_in_blocks(self, axis: int) -> bool:
        """Tell whether the axis ends in part of a vector, and its elements may be stored twice."""
        loop = self._loop
        is_uneven = loop.shape[axis] > _LANES and loop.shape[axis] % _LANES > 0
        reads_target = any(read.buffer is loop.target.buffer for read in reads_of(loop))
        return is_uneven and not (loop.combine or loop.target.lookups or reads_target)

    def _cost_as_innermost(self, axis: int) -> float:
        """Estimate the instructions for each element, if the compiler vectorises this axis."""
        loop = self._loop
        size = loop.shape[axis]
        work = sum(_COSTLY_FORMULA if is_costly(part) else 1 for part in set(parts_of(loop.value)))
        for access in [loop.target, *reads_of(loop)]:
            is_looked_up = any(each.position.strides[axis] for each in access.lookups)
            if access.strides[axis] > 1 or is_looked_up:
                work += _STRIDED_ACCESS
        if self._reduces_in_lanes(axis):
            return (work * -(-size // _LANES) + _FOLDING_LANES) / size
        if loop.target.strides[axis] == 0:
            return work
        if self._stores_in_blocks(axis):
            return work * -(-size // _LANES) / size
        # What whole vectors leave over is done in half a vector, and then one by one.
        return work * (size // _LANES + size % _LANES // 8 + size % 8) / size

    def _in_lanes(self, axis: int, target: str, value: str) -> str:
        """Reduce into several totals in an order that is fixed here, and not by the compiler."""
        loop = self._loop
        assert loop.combine is not None
        kind = _type_of(loop.value)
        neutral = neutral_of(loop.combine, loop.value.dtype).text
        total = self._combined("lanes[lane]", value)
        if loop.shape[axis] % _LANES:
            total = f"lane < repeated ? lanes[lane] : ({total})"
        lines = [
            f"{kind} lanes[{_LANES}] = {{{', '.join([neutral] * _LANES)}}};",
            _in_blocks(axis, loop.shape[axis], self._storing("lanes[lane]", total)),
        ]
        if kind == "float" and loop.combine == ADD:
            lines.append(f"{target} += sum_of_lanes(lanes);")
        else:
            folding = f"{target} = {self._combined(target, 'lanes[lane]')};"
            lines.append(_repeat("lane", _LANES, folding))
        return "\n".join(lines)

    def _combined(self, held: str, value: str) -> str:
        combine = self._loop.combine
        return within(self._loop.value.dtype, combine).format(held, value) if combine else value

    def _storing(self, target: str, value: str) -> str:
        return "\n".join([*self._lines, f"{target} = {value};"])

    def _name(self, value: Value) -> str:
        """Return the variable that holds a value, after writing the lines that compute it."""
        if value not in self._names:
            if isinstance(value, Access):
                text = self._element(value)
            else:
                text = value.text.format(*map(self._name, value.operands))
            self._names[value] = f"v{len(self._names)}"
            self._lines.append(f"{_type_of(value)} {self._names[value]} = {text};")
        return self._names[value]

    def _element(self, access: Access) -> str:
        terms = [f"i{axis} * {stride}" for axis, stride in enumerate(access.strides) if stride]
        for position, size, stride in access.lookups:
            index = self._name(position)
            terms.append(f"({index} < 0 ? {index} + {size} : {index}) * {stride}")
        if access.buffer is None:
            return " + ".join([*terms, str(access.offset)])
        pointer = access._replace(strides=(), lookups=())
        if pointer not in self.pointers:
            self.pointers.append(pointer)
        return f"p{self.pointers.index(pointer)}[{' + '.join(terms) or 0}]"
