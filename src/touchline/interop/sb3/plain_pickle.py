"""A pickle read as plain data. Nothing that it names is imported or called."""

import io
import pickle
import pickletools
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from touchline.base.errors import InputError

MAX_BYTES = 2**26
_NUMBER_CODES = ("b1", "f2", "f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8")


class Record:
    """An inert stand-in for an object that a pickle would have built.

    Attributes:
        name: the name of the class or function that would have been called.
        arguments: the arguments of that call.
        state: what the object would then have been given.
    """

    name = ""
    arguments: tuple[Any, ...] = ()
    state: Any = None

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments

    @cached_property
    def entries(self) -> dict[Any, Any]:
        """The entries of an OrderedDict or the like."""
        return {}

    def __setstate__(self, state: Any) -> None:
        self.state = state

    def __setitem__(self, key: Any, value: Any) -> None:
        self.entries[key] = value

    def append(self, item: Any) -> None:
        """Drop an item of a deque or the like, as none is needed."""


class _Reader(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        return type("Record", (Record,), {"name": name})


def read_plain(path: Path) -> Any:
    """Read a pickle's file as plain data and records, or raise InputError."""
    with path.open("rb") as file:
        content = file.read(MAX_BYTES + 1)
    if len(content) > MAX_BYTES:
        raise InputError(f"{path} is larger than the limit of {MAX_BYTES:,} bytes.")
    try:
        return plain(content)
    except ValueError as error:
        raise InputError(f"{path} cannot be read as plain data: {error}") from error


def plain(content: bytes) -> Any:
    """Read a pickle as plain data and records. Raise ValueError if that would need it to run."""
    if len(content) > MAX_BYTES:
        raise ValueError(f"it is larger than the limit of {MAX_BYTES:,} bytes")
    try:
        _require_harmless_operations(content)
        return _Reader(io.BytesIO(content)).load()
    except Exception as error:
        raise ValueError(str(error)) from error


def as_mapping(value: Any) -> dict[Any, Any]:
    """Return the entries of a dict, or of the record of an OrderedDict."""
    return dict(value.entries if isinstance(value, Record) else value)


def as_dtype(value: Any) -> np.dtype:
    """Rebuild a NumPy dtype of numbers from its record."""
    match value:
        case Record(arguments=(code, *_), state=(_, byte_order, *_)) if code in _NUMBER_CODES:
            return np.dtype(code).newbyteorder(byte_order)
    raise ValueError("expected a dtype of numbers")


def as_array(value: Any) -> np.ndarray:
    """Return an array from a number, or from the record of a NumPy array or scalar of numbers."""
    match value:
        case int() | float():
            return np.array(value)
        case Record(name="_reconstruct", state=(_, shape, dtype, is_fortran, content)):
            return _from_bytes(content, dtype, shape, "F" if is_fortran else "C")
        case Record(name="_frombuffer", arguments=(content, dtype, shape, order)):
            return _from_bytes(content, dtype, shape, order)
        case Record(name="_frombuffer", arguments=(content, dtype, shape, "K", axes)):
            return _from_bytes(content, dtype, shape, "C").transpose(axes).copy()
        case Record(name="scalar", arguments=(dtype, content)):
            return _from_bytes(content, dtype, (), "C")
    raise ValueError("expected an array")


def as_floats(value: Any) -> np.ndarray:
    """Return `as_array` in float64."""
    return as_array(value).astype(float)


def _require_harmless_operations(content: bytes) -> None:
    argument: Any
    for operation, argument, _ in pickletools.genops(content):
        sizes_a_huge_table = operation.name.endswith("PUT") and argument > len(content)
        looks_up_a_real_object = operation.name.startswith("EXT")
        if sizes_a_huge_table or looks_up_a_real_object:
            raise ValueError(f"it uses {operation.name} {argument}")


def _from_bytes(content: Any, dtype: Any, shape: Any, order: Any) -> np.ndarray:
    if isinstance(content, Record):
        # Protocol 2 has no bytes, and spells them as a call that encodes text.
        content = content.arguments[0].encode("latin1")
    return np.frombuffer(content, as_dtype(dtype)).reshape(shape, order=order).copy()
