"""The Python values that a loss may read. To compare them is far quicker than an audit.

They are found by name: each attribute or global that the loss's code spells out, in any object
that such names lead to from the loss.
"""

import inspect
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from operator import getitem, is_
from types import CellType, CodeType, FunctionType, MappingProxyType, MethodType, ModuleType
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

# A compiled step reads a weight's own memory, so a tensor matters only if it is replaced.
_FIXED = (type(None), int, float, str, bytes, np.generic, range, torch.dtype, torch.device, Tensor)
# The code of these packages reads no state but its own layers' settings, and is not searched.
_LIBRARIES = (
    *("torch.", "numpy.", "pydantic.", "builtins.", "math.", "functools.", "typing.", "abc."),
    *("enum.", "touchline.parts.", "touchline.algorithms.protocol."),
)
_CHANGING_PARTS = "touchline.parts.experience."  # such as a replay, whose properties count steps
_CALLED_UNNAMED = ("__call__", "__getitem__", "__getattr__")
_READ_BY_TORCH = ("_modules", "_parameters", "_forward_hooks", "_forward_pre_hooks")
_MOST_OBJECTS = 3000


class Readings:
    """The values as they are now."""

    def __init__(self, loss: Any) -> None:
        self._names = {*_CALLED_UNNAMED, *_READ_BY_TORCH}
        known = 0
        while known < len(self._names):  # each function that is met may bring more names
            known = len(self._names)
            self._seen: dict[int, Any] = {}
            self._containers: list[Any] = []
            self._tables: list[Any] = []  # with the keys, where each value is
            self._keys: list[Any] = []
            self._cells: list[CellType] = []
            self._is_complete = True
            self._visit(loss)
        self._sizes = list(map(len, self._containers))
        self._values = self._read()

    def may_have_changed(self) -> bool:
        """Tell whether any value is another now. Where that cannot be told, it may be."""
        # A new attribute counts too, as it may hide one of the class.
        if self._is_complete and list(map(len, self._containers)) == self._sizes:
            with suppress(KeyError):
                return not all(map(is_, self._read(), self._values))
        return True

    def _read(self) -> list[Any]:
        return [*map(getitem, self._tables, self._keys), *map(_contents_of, self._cells)]

    def _watch(self, table: Any, keys: Iterable[Any]) -> None:
        self._containers.append(table)
        for key in list(keys):
            self._tables.append(table)
            self._keys.append(key)
            self._visit(table[key])

    def _visit(self, value: Any) -> None:
        if isinstance(value, _FIXED) or id(value) in self._seen:
            return
        self._seen[id(value)] = value
        if len(self._seen) > _MOST_OBJECTS:
            self._is_complete = False
        elif isinstance(value, FunctionType):
            self._visit_function(value)
        elif (inner := _wrapped_by(value)) is not None:
            for each in inner:
                self._visit(each)
        elif isinstance(value, dict | MappingProxyType):
            self._watch(value, value)
        elif isinstance(value, list):
            self._watch(value, range(len(value)))
        elif isinstance(value, ModuleType):
            if not _is_library(value.__name__):
                self._watch(vars(value), vars(value).keys() & self._names)
        elif isinstance(value, type):
            self._visit_class(value)
        elif hasattr(value, "__dict__"):
            self._visit_object(value)
        elif not (inspect.isroutine(value) or inspect.isdatadescriptor(value)):
            self._is_complete = False  # such as an array, or a deque

    def _visit_function(self, function: FunctionType) -> None:
        self._visit(getattr(function, "__wrapped__", None))
        if _is_library(function.__globals__.get("__name__", "")):
            return
        names = _names_in(function.__code__)
        self._names |= names
        self._watch(function.__globals__, function.__globals__.keys() & names)
        self._visit(function.__defaults__)
        for cell in function.__closure__ or ():
            self._cells.append(cell)
            self._visit(_contents_of(cell))

    def _visit_class(self, kind: type) -> None:
        for each in kind.__mro__:
            if not _is_library(each.__module__):
                table = vars(each)
                names = table.keys() & self._names
                if issubclass(kind, nn.Module):  # its base may call any of its methods
                    names |= {name for name in table if not name.startswith("__")}
                self._watch(table, names)

    def _visit_object(self, value: Any) -> None:
        self._visit(type(value))
        table = vars(value)
        names = table.keys() & self._names
        if isinstance(value, nn.Module):
            settings = {name for name in table if isinstance(table[name], _FIXED)}
            names |= settings - {"training"}
        elif type(value).__module__.startswith(_CHANGING_PARTS):
            self._is_complete = False
            return
        self._watch(table, names)


def _wrapped_by(value: Any) -> Iterable[Any] | None:
    """Return what a value holds that cannot itself change, or None for any other."""
    if isinstance(value, MethodType):
        return value.__self__, value.__func__
    if isinstance(value, partial):
        return value.func, value.args, value.keywords
    if isinstance(value, property):
        return [value.fget]
    if isinstance(value, staticmethod | classmethod):
        return [value.__func__]
    return value if isinstance(value, tuple | frozenset) else None


def _contents_of(cell: CellType) -> Any:
    try:
        return cell.cell_contents
    except ValueError:  # its variable has not been assigned yet
        return None


def _names_in(code: CodeType) -> set[str]:
    """Return the attributes and globals that code spells out, as `getattr(x, "name")` does too."""
    names = set(code.co_names)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            names |= _names_in(constant)
        elif isinstance(constant, str) and constant.isidentifier():
            names.add(constant)
    return names


def _is_library(module: str) -> bool:
    return f"{module}.".startswith(_LIBRARIES)
