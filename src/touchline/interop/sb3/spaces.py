"""The spaces in an SB3 zip, from their pickles or from what SB3 prints beside those."""

import re
from typing import Any

import numpy as np
from gymnasium import spaces

from touchline.interop.sb3.plain_pickle import Record, as_array, as_dtype, as_mapping


def from_record(record: Record) -> spaces.Space:
    """Rebuild a pickled space. Its fields tell its kind, so a subclass will do."""
    if "spaces" not in record.state:
        return _array_space(record)
    parts = as_mapping(record.state["spaces"])
    return spaces.Dict([(key, _array_space(part)) for key, part in parts.items()])


def from_printed_fields(fields: dict[str, Any], needs_bounds: bool) -> spaces.Space | None:
    """Rebuild a space from its printed fields, or return None if they say too little.

    Printing cuts long arrays short, and leaves a Dict out.
    """
    shape = _shape(fields)
    if "low" in fields:
        return _printed_box(fields, needs_bounds)
    if "nvec" in fields:
        return spaces.MultiDiscrete(_numbers(fields["nvec"]).reshape(shape))
    if "n" not in fields:
        return None
    if shape:
        return _multi_binary(shape)
    return spaces.Discrete(int(fields["n"]), start=int(fields.get("start", 0)))


def _array_space(record: Record) -> spaces.Space:
    fields = record.state
    dtype = as_dtype(fields["dtype"]).newbyteorder("=").type
    if "low" in fields:
        low = as_array(fields["low"]).astype(dtype)
        high = as_array(fields["high"]).astype(dtype)
        return spaces.Box(low, high, dtype=dtype)
    if "nvec" in fields:
        start = as_array(fields["start"]) if "start" in fields else None
        return spaces.MultiDiscrete(as_array(fields["nvec"]), dtype, start=start)
    shape = tuple(int(as_array(side)) for side in _shape(fields))
    if shape:
        return _multi_binary(shape)
    first = int(as_array(fields.get("start", 0)))
    return spaces.Discrete(int(as_array(fields["n"])), start=first)


def _printed_box(fields: dict[str, Any], needs_bounds: bool) -> spaces.Box | None:
    shape = _shape(fields)
    dtype = fields["dtype"]
    low = _numbers(fields["low"])
    high = _numbers(fields["high"])
    if low.size == high.size == np.prod(shape):
        low = low.astype(dtype).reshape(shape)
        high = high.astype(dtype).reshape(shape)
        return spaces.Box(low, high, dtype=dtype)
    return None if needs_bounds else spaces.Box(low.min(), high.max(), shape, dtype)


def _multi_binary(shape: tuple[int, ...]) -> spaces.MultiBinary:
    return spaces.MultiBinary(shape if len(shape) > 1 else shape[0])


def _shape(fields: dict[str, Any]) -> tuple[Any, ...]:
    # Old releases of Gym have no underscore.
    return tuple(fields.get("_shape", fields.get("shape")) or ())


def _numbers(printed: str) -> np.ndarray:
    words = re.split(r"[\[\]\s]+", printed)
    return np.array([word for word in words if word not in ("", "...")], float)
