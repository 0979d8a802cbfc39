"""Finds the numbers that would poison learning: NaN, infinity, and what overflows float32."""

import math
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from touchline.envs.format.tensors import on_host

_LARGEST = float(np.finfo(np.float32).max)  # networks compute in float32
_LONGEST_LIST = 24  # up to this, Python's arithmetic is quicker than a call to NumPy's
_LONGEST_DOT = 10_000  # beyond this, a BLAS may wake its threads

NamedArray = tuple[str, Any]  # an array, or a tensor on a GPU


class BadNumber(NamedTuple):
    """What is wrong with a number, in words that name its array, and its position there."""

    fault: str
    position: tuple[int, ...]


def float_arrays(*flat_dicts: Mapping[str, Any]) -> list[NamedArray]:
    """List the arrays of floats in some flat dicts, each with its key in quotes."""
    found = []
    for flat in flat_dicts:
        for key, array in flat.items():
            if "float" in str(array.dtype):
                found.append((f"'{key}'", array))
    return found


def find_bad_number(arrays: Iterable[NamedArray]) -> BadNumber | None:
    """Return the first bad number in some arrays of floats, or None if all are usable."""
    for name, array in arrays:
        if type(array) is not np.ndarray:
            if (array.abs() <= _LARGEST).all():
                continue
            array = on_host(array)
        # This runs at every step. A sum of squares within bounds clears an array in one call.
        if array.size <= _LONGEST_LIST:
            if math.hypot(*array.ravel().tolist()) <= _LARGEST:
                continue
        elif array.size <= _LONGEST_DOT and float(np.vdot(array, array)) <= _LARGEST:
            continue
        usable = np.abs(array) <= _LARGEST if array.itemsize > 4 else np.isfinite(array)
        if usable.all():
            continue
        index = tuple(np.argwhere(~usable)[0].tolist())
        value = array[index]
        if np.isfinite(value):
            return BadNumber(f"{name} is {value:g}, which is too large for float32", index)
        return BadNumber(f"{name} is not finite", index)
    return None
