"""Reads a pickle as plain data. Nothing that it names is imported or called: each name gives an inert record."""

import io
import pickle
import pickletools
from pathlib import Path
from typing import Any

import numpy as np

from touchline.errors import InputError

MAX_BYTES = 2**26
_FLOATS = ("f4", "f8")


class Record:
    """What a pickle would have built: the arguments of the call, and the state that it would have been given."""

    name = ""
    arguments: tuple[Any, ...] = ()
    state: Any = None

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments

    def __setstate__(self, state: Any) -> None:
        self.state = state

    def __setitem__(self, key: Any, value: Any) -> None:
        """An OrderedDict's entries, such as a Dict space's, which are not needed."""


class _Reader(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        return type("Record", (Record,), {"name": name})


def read_plain(path: Path) -> Any:
    with path.open("rb") as file:
        content = file.read(MAX_BYTES + 1)
    if len(content) > MAX_BYTES:
        raise InputError(f"{path} is larger than the limit of {MAX_BYTES:,} bytes.")
    try:
        for operation, argument, _ in pickletools.genops(content):
            # The one would size a table, and the other would look a name up in a cache of real objects.
            if (operation.name.endswith("PUT") and argument > len(content)) or operation.name.startswith("EXT"):  # type: ignore[operator]
                raise ValueError(f"it uses {operation.name} {argument}")
        return _Reader(io.BytesIO(content)).load()
    except Exception as error:
        raise InputError(f"{path} cannot be read as plain data: {error}") from error


def as_floats(value: Any) -> np.ndarray:
    """A number, or the record of a NumPy array or scalar of floats."""
    match value:
        case int() | float():
            return np.array(value, float)
        case Record(name="_reconstruct", state=(_, shape, Record(arguments=(code, *_)), is_fortran, content)):
            order = "F" if is_fortran else "C"
        case Record(name="_frombuffer", arguments=(content, Record(arguments=(code, *_)), shape, order)):
            pass
        case Record(name="scalar", arguments=(Record(arguments=(code, *_)), content)):
            shape, order = (), "C"
        case _:
            raise ValueError("expected an array")
    if code not in _FLOATS:
        raise ValueError(f"expected floats, not {code}")
    return np.frombuffer(content, code).reshape(shape, order=order).astype(float)  # type: ignore[call-overload]
