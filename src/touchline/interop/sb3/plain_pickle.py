"""Reads a pickle as plain data. Nothing that it names is imported or called: each name gives an inert record."""

import io
import pickle
import pickletools
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from touchline.base.errors import InputError

MAX_BYTES = 2**26
_NUMBERS = ("b1", "f2", "f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8")


class Record:
    """What a pickle would have built: the arguments of the call, and the state that it would have been given."""

    name = ""
    arguments: tuple[Any, ...] = ()
    state: Any = None

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments

    @cached_property
    def entries(self) -> dict[Any, Any]:
        """Those of an OrderedDict or the like."""
        return {}

    def __setstate__(self, state: Any) -> None:
        self.state = state

    def __setitem__(self, key: Any, value: Any) -> None:
        self.entries[key] = value

    def append(self, item: Any) -> None:
        """The items of a deque or the like are not needed."""


class _Reader(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        return type("Record", (Record,), {"name": name})


def read_plain(path: Path) -> Any:
    with path.open("rb") as file:
        content = file.read(MAX_BYTES + 1)
    if len(content) > MAX_BYTES:
        raise InputError(f"{path} is larger than the limit of {MAX_BYTES:,} bytes.")
    try:
        return plain(content)
    except ValueError as error:
        raise InputError(f"{path} cannot be read as plain data: {error}") from error


def plain(content: bytes) -> Any:
    """Raises ValueError if `content` is not a pickle that can be read without running it."""
    if len(content) > MAX_BYTES:
        raise ValueError(f"it is larger than the limit of {MAX_BYTES:,} bytes")
    try:
        for operation, argument, _ in pickletools.genops(content):
            # The one would size a table, and the other would look a name up in a cache of real objects.
            if (
                operation.name.endswith("PUT") and argument > len(content)
            ) or operation.name.startswith("EXT"):  # type: ignore[operator]
                raise ValueError(f"it uses {operation.name} {argument}")
        return _Reader(io.BytesIO(content)).load()
    except Exception as error:
        raise ValueError(str(error)) from error


def as_mapping(value: Any) -> dict[Any, Any]:
    """A dict, or the record of an OrderedDict."""
    return dict(value.entries if isinstance(value, Record) else value)


def as_dtype(value: Any) -> np.dtype:
    """The record of a NumPy dtype of numbers."""
    match value:
        case Record(arguments=(code, *_), state=(_, byte_order, *_)) if code in _NUMBERS:
            return np.dtype(code).newbyteorder(byte_order)
    raise ValueError("expected a dtype of numbers")


def as_array(value: Any) -> np.ndarray:
    """A number, or the record of a NumPy array or scalar of numbers."""
    match value:
        case int() | float():
            return np.array(value)
        case Record(name="_reconstruct", state=(_, shape, dtype, is_fortran, content)):
            order = "F" if is_fortran else "C"
        case Record(name="_frombuffer", arguments=(content, dtype, shape, order)):
            pass
        case Record(name="_frombuffer", arguments=(content, dtype, shape, "K", axes)):
            return np.frombuffer(content, as_dtype(dtype)).reshape(shape).transpose(axes).copy()
        case Record(name="scalar", arguments=(dtype, content)):
            shape, order = (), "C"
        case _:
            raise ValueError("expected an array")
    if isinstance(
        content, Record
    ):  # protocol 2 has no bytes, and spells them as a call that encodes text
        content = content.arguments[0].encode("latin1")
    return np.frombuffer(content, as_dtype(dtype)).reshape(shape, order=order).copy()  # type: ignore[call-overload]


def as_floats(value: Any) -> np.ndarray:
    return as_array(value).astype(float)
