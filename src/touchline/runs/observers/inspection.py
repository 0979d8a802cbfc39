"""Looks into users' values, to tell whether they have changed and whether they can be saved."""

import random
import zlib
from collections import deque
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from touchline.runs.storage.state_file import size_in_a_state

_DEEPEST = 6
_PLAIN_TYPES = (type(None), bool, int, float, str, bytes, np.ndarray, torch.Tensor)


def fingerprint(value: Any) -> int:
    """Return a checksum of a value.

    It covers numbers, text, arrays, generators and containers of them. Of any other object, only
    the type counts.
    """
    return zlib.crc32(ascii(_content(value, 0)).encode())


def attribute_fingerprints(holder: Any) -> dict[str, int]:
    """Return the fingerprint of each of an object's attributes, by name."""
    attributes = getattr(holder, "__dict__", {})
    return {name: fingerprint(value) for name, value in attributes.items()}


def saved_size(value: Any) -> int | None:
    """Return a value's bytes in a checkpoint, or None if it would not come back as it is."""
    size = size_in_a_state(value)
    if size is None or not _keeps_its_type(value):
        return None
    return size


def _content(value: Any, depth: int) -> Any:
    """Return plain data that changes whenever the value does."""
    match value:
        case None | int() | float() | str() | bytes() | np.generic():
            return value
        case torch.Tensor():
            return _content(value.detach().double().numpy(force=True), depth)
        case np.ndarray():
            return zlib.crc32(value.tobytes())
        case np.random.Generator():
            return value.bit_generator.state
        case random.Random():
            return value.getstate()
        case Mapping() if depth < _DEEPEST:
            return [_content(part, depth + 1) for pair in value.items() for part in pair]
        case list() | tuple() | deque() if depth < _DEEPEST:
            return [_content(item, depth + 1) for item in value]
        case set():
            return sorted(ascii(_content(item, depth + 1)) for item in value)
    return type(value).__name__


def _keeps_its_type(value: Any) -> bool:
    """Rule out what a checkpoint would simplify: an enum to its value, a named tuple to a tuple."""
    if type(value) is dict:
        return all(map(_keeps_its_type, value.items()))
    if type(value) in (list, tuple):
        return all(map(_keeps_its_type, value))
    return type(value) in _PLAIN_TYPES or isinstance(value, np.generic)
