"""A digest of a Python object that is equal, in any process, for objects which would do the same.

The user's functions and classes count by their code and by the values that it can reach: defaults,
closures, globals and attributes. Installed ones count by their import path, and any other object by
what pickling would keep of it. Nothing is ever unpickled.
"""

import copyreg
import dis
import hashlib
import io
import site
import sys
import sysconfig
import threading
import uuid
import weakref
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, cached_property, partial
from pathlib import Path
from types import CodeType, FunctionType, MappingProxyType, MethodType, ModuleType
from typing import Any

import numpy as np
import torch

_DEEPEST = 80
_MOST_PARTS = 1_000_000
_ATOMS = (type(None), bool, int, float, complex, str, bytes, type(Ellipsis))
_LOCKS = (type(threading.Lock()), type(threading.RLock()))
# What Python itself keeps in a class. None of it is behaviour.
_BOOKKEEPING = {
    *(
        "__dict__",
        "__weakref__",
        "__doc__",
        "__module__",
        "__firstlineno__",
        "__static_attributes__",
    ),
    *("__slotnames__", "__annotations__", "__orig_bases__", "__parameters__", "_abc_impl"),
    *("__dataclass_fields__", "__dataclass_params__", "__annotate_func__", "__annotations_cache__"),
}
_tokens: dict[int, tuple[Any, str]] = {}


class _TooLarge(Exception):
    pass


def fingerprint(value: Any, ignored: tuple[type, ...] = ()) -> str:
    """Attributes that hold one of the `ignored` types do not count.

    What cannot be looked into, or has too many parts or levels, equals only itself, in this process.
    """
    try:
        return _Walk(ignored).whole(value)
    except Exception:  # the user's objects may raise anything, and that must not stop a run
        return _token(value)


def globals_read(function: FunctionType) -> dict[str, Any]:
    steps = (step for code in _codes(function.__code__) for step in dis.get_instructions(code))
    names = (step.argval for step in steps if step.opname in ("LOAD_GLOBAL", "LOAD_NAME"))
    return {name: function.__globals__[name] for name in names if name in function.__globals__}


def captured(function: FunctionType) -> list[Any]:
    values = []
    for cell in function.__closure__ or ():
        with suppress(ValueError):  # the variable has no value yet
            values.append(cell.cell_contents)
    return values


class _Walk:
    def __init__(self, ignored: tuple[type, ...]) -> None:
        self._ignored, self._count = ignored, 0
        self._above: list[int] = []
        self._definitions: dict[int, Any] = {}  # the user's named functions and classes
        self._waiting: list[Any] = []

    def whole(self, value: Any) -> str:
        """Definitions are taken in turn and not nested, as a program's calls may go to any depth."""
        first, others = self.digest(value), []
        while self._waiting:
            definition = self._waiting.pop()
            others.append(self.digest([_path(definition), *self._parts(definition)]))
        return _hashed(" ".join([first, *sorted(others)]).encode())

    def digest(self, value: Any) -> str:
        self._count += 1
        if self._count > _MOST_PARTS or len(self._above) > _DEEPEST:
            raise _TooLarge
        if type(value) in _ATOMS:
            return _hashed(repr(value).encode())
        if isinstance(value, type | FunctionType) and "<" not in value.__qualname__:
            if id(value) not in self._definitions and not _is_installed(value):
                self._definitions[id(value)] = value
                self._waiting.append(value)
            return _path(value)
        if id(value) in self._above:
            return f"{len(self._above) - self._above.index(id(value))} levels up"
        self._above.append(id(value))
        parts = [type(value).__name__, *map(self.digest, self._parts(value))]
        self._above.pop()
        return _hashed(" ".join(parts).encode())

    def _parts(self, value: Any) -> list[Any]:
        if type(value) in (list, tuple):
            return list(value)
        if type(value) in (dict, MappingProxyType):
            return [item for item in value.items() if not isinstance(item[1], self._ignored)]
        if type(value) in (set, frozenset):  # their order differs from process to process
            return sorted(map(self.digest, value))
        if isinstance(value, torch.Tensor) and value.layout == torch.strided and not value.is_meta:
            content = value.detach().cpu().contiguous().reshape(-1).view(torch.uint8).numpy()
            return [str(value.dtype), tuple(value.shape), content]
        if type(value) in (np.ndarray, np.memmap) and not value.dtype.hasobject:
            return [
                str(value.dtype),
                value.shape,
                _hashed(np.ascontiguousarray(value).reshape(-1).view(np.uint8).data),
            ]
        if isinstance(value, _LOCKS + self._ignored):
            return []
        if isinstance(value, io.IOBase) and hasattr(value, "name"):
            return [str(value.name)]
        return self._parts_of_code(value) or _pickled_parts(value)

    def _parts_of_code(self, value: Any) -> list[Any] | None:
        match value:
            case ModuleType():
                return [value.__name__]
            case type():
                own = {name: part for name, part in vars(value).items() if name not in _BOOKKEEPING}
                return [value.__name__, value.__bases__, own]
            case FunctionType():
                defaults = value.__defaults__, value.__kwdefaults__
                return [value.__code__, defaults, captured(value), *_reached_by(value)]
            case CodeType():  # without its file and lines, so that moving it changes nothing
                arguments = value.co_argcount, value.co_varnames
                return [value.co_code, value.co_consts, value.co_names, arguments]
            case MethodType():
                return [value.__func__, value.__self__]
            case partial():
                return [value.func, value.args, sorted(value.keywords.items())]
            case staticmethod() | classmethod():
                return [value.__func__]
            case property():
                return [value.fget, value.fset]
            case cached_property():
                return [value.func]
        return (
            [value.__wrapped__] if type(value) is type(_library_folders) else None
        )  # a cached function


def _reached_by(function: FunctionType) -> Iterator[Any]:
    """Its globals, and what it may read from the user's own modules, as in `config.LEVEL`."""
    read = globals_read(function)
    yield read
    names = sorted({name for code in _codes(function.__code__) for name in code.co_names})
    modules = [
        value for value in (*read.values(), *captured(function)) if isinstance(value, ModuleType)
    ]
    for module in modules:  # which grows by their submodules
        if not _is_library(module):
            found = {name: vars(module)[name] for name in names if name in vars(module)}
            inner = {name: value for name, value in found.items() if isinstance(value, ModuleType)}
            modules.extend(value for value in inner.values() if value not in modules)
            yield {name: value for name, value in found.items() if name not in inner}


def _pickled_parts(value: Any) -> list[Any]:
    try:
        reducer: Any = copyreg.dispatch_table.get(type(value))
        reduced = reducer(value) if reducer else value.__reduce_ex__(4)
    except Exception:  # each extension refuses in its own way
        return [_token(value)]
    if isinstance(reduced, str):
        return [getattr(value, "__module__", None), reduced]
    make, arguments, state, items, pairs = (*reduced, None, None, None)[:5]
    return [make, arguments, state or {}, list(items or ()), list(pairs or ())]


def _codes(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _codes(constant)


def _is_installed(definition: type | FunctionType) -> bool:
    module = sys.modules.get(definition.__module__)
    return module is not None and _is_library(module)


def _path(definition: type | FunctionType) -> str:
    return f"{definition.__module__}:{definition.__qualname__}"


def _is_library(module: ModuleType) -> bool:
    if module.__name__ == "__main__":
        return False
    file = vars(module).get("__file__")
    if file is None:  # it is built in, or a folder of modules
        return all(
            str(folder).startswith(_library_folders())
            for folder in vars(module).get("__path__", ())
        )
    return file.startswith(_library_folders())


@cache
def _library_folders() -> tuple[str, ...]:
    installed = [sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()]
    added = [
        entry
        for entry in map(str, sys.path)
        if Path(entry).name in ("site-packages", "dist-packages")
    ]
    return (*installed, *added, str(Path(__file__).parents[1]))


def _token(value: Any) -> str:
    """Random, and the same for as long as the object lives, after which another may get its id."""
    key = id(value)
    if key not in _tokens:
        try:
            holder = weakref.ref(value, lambda _: _tokens.pop(key, None))
        except TypeError:
            holder = value
        _tokens[key] = holder, uuid.uuid4().hex[:16]
    return _tokens[key][1]


def _hashed(content: bytes | memoryview) -> str:
    return hashlib.sha256(content).hexdigest()[:16]
