"""Fingerprints of an object's attributes, which show whether it has kept state."""

import random
import zlib
from collections import deque
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

_DEEPEST = 6


def fingerprint(value: Any) -> int:
    """Covers numbers, text, arrays, generators and containers of them; else only the type."""
    return zlib.crc32(ascii(_plain(value, 0)).encode())


def fingerprints(holder: Any) -> dict[str, int]:
    return {name: fingerprint(value) for name, value in getattr(holder, "__dict__", {}).items()}


def _plain(value: Any, depth: int) -> Any:
    match value:
        case None | int() | float() | str() | bytes() | np.generic():
            return value
        case torch.Tensor():
            return _plain(value.detach().double().numpy(force=True), depth)
        case np.ndarray():
            return zlib.crc32(value.tobytes())
        case np.random.Generator():
            return value.bit_generator.state
        case random.Random():
            return value.getstate()
        case Mapping() if depth < _DEEPEST:
            return [_plain(part, depth + 1) for pair in value.items() for part in pair]
        case list() | tuple() | deque() if depth < _DEEPEST:
            return [_plain(item, depth + 1) for item in value]
        case set():
            return sorted(ascii(_plain(item, depth + 1)) for item in value)
    return type(value).__name__
