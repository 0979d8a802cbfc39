"""A digest of a Python object that is equal, in any process, for objects which would do the same.

The user's functions and classes count by their code and by the values that it can reach: defaults,
closures, globals and attributes. Installed ones count by their import path, and any other object by
what pickling would keep of it. Nothing is ever unpickled.
"""

import copyreg
import hashlib
import io
import sys
import threading
import uuid
import weakref
from types import FunctionType, MappingProxyType
from typing import Any

import numpy as np

from touchline.envs.wrappers.paths import public_path
from touchline.runs.identity.code import attributes_of, is_installed, parts_of_code

_DEEPEST = 80
_MOST_PARTS = 1_000_000
_ATOMS = (type(None), bool, int, float, complex, str, bytes, type(Ellipsis))
_LOCKS = (type(threading.Lock()), type(threading.RLock()))

# By an object's id: what tells when that id is free again, and the object's token.
_tokens: dict[int, tuple[Any, str]] = {}


class _TooLarge(Exception):
    """The object has too many parts or levels."""


def fingerprint(value: Any, ignored: tuple[type, ...] = ()) -> str:
    """Return the digest of `value`. Attributes that hold one of the `ignored` types do not count.

    What cannot be looked into, or has too many parts or levels, equals only itself, and only in
    this process.
    """
    try:
        return _Walk(ignored).whole(value)
    except Exception:  # the user's objects may raise anything, and that must not stop a run
        return _token(value)


def code_fingerprint(kind: type, without: tuple[str, ...]) -> str | None:
    """Return the digest of a class's code, or None if it is too large to be known.

    It is the same whether the class's file was imported or run as a script. Objects that cannot
    be looked into count by their type. Class attributes that are named in `without` do not count.
    """
    try:
        return _CodeWalk(without).whole(kind)
    except Exception:
        return None


class _Walk:
    """One pass over an object and all that it reaches."""

    def __init__(self, ignored: tuple[type, ...]) -> None:
        self._ignored = ignored
        self._count = 0
        self._above: list[int] = []  # the ids of the objects that hold the current one
        self._definitions: dict[int, Any] = {}  # the user's named functions and classes
        self._waiting: list[Any] = []

    def whole(self, value: Any) -> str:
        """Return the digest of `value`, with that of each definition which it reaches."""
        first = self._digest(value)
        others = []
        # Definitions are taken in turn and not nested, as a program's calls may go to any depth.
        while self._waiting:
            definition = self._waiting.pop()
            others.append(self._digest([self._name(definition), *self._parts(definition)]))
        return _hashed(" ".join([first, *sorted(others)]).encode())

    def _name(self, definition: type | FunctionType) -> str:
        name = definition.__qualname__
        # So that a digest outlives a move of one of Touchline's own wrappers.
        module = public_path(f"{definition.__module__}.{name}").removesuffix(f".{name}")
        return f"{module}:{name}"

    def _opaque(self, value: Any) -> Any:
        """Return what stands for an object that cannot be looked into."""
        return _token(value)

    def _digest(self, value: Any) -> str:
        self._count += 1
        if self._count > _MOST_PARTS or len(self._above) > _DEEPEST:
            raise _TooLarge
        if type(value) in _ATOMS:
            return _hashed(repr(value).encode())
        if isinstance(value, type | FunctionType) and "<" not in value.__qualname__:
            if id(value) not in self._definitions and not is_installed(value):
                self._definitions[id(value)] = value
                self._waiting.append(value)
            return self._name(value)
        if id(value) in self._above:
            return f"{len(self._above) - self._above.index(id(value))} levels up"
        self._above.append(id(value))
        parts = [type(value).__name__, *map(self._digest, self._parts(value))]
        self._above.pop()
        return _hashed(" ".join(parts).encode())

    def _parts(self, value: Any) -> list[Any]:
        if type(value) in (list, tuple):
            return list(value)
        if type(value) in (dict, MappingProxyType):
            return [item for item in value.items() if not isinstance(item[1], self._ignored)]
        if type(value) in (set, frozenset):  # their order differs from process to process
            return sorted(map(self._digest, value))
        if isinstance(value, _LOCKS + self._ignored):
            return []
        if isinstance(value, io.IOBase) and hasattr(value, "name"):
            return [str(value.name)]
        parts = _parts_of_array(value) or parts_of_code(value) or _pickled_parts(value)
        return parts or [self._opaque(value)]


class _CodeWalk(_Walk):
    """A pass whose result holds nothing that is particular to this process."""

    def __init__(self, without: tuple[str, ...]) -> None:
        super().__init__(ignored=())
        self._without = without

    def _parts(self, value: Any) -> list[Any]:
        if not isinstance(value, type):
            return super()._parts(value)
        attributes = attributes_of(value).items()
        kept = {name: part for name, part in attributes if name not in self._without}
        return [value.__name__, value.__bases__, sorted(kept.items())]

    def _name(self, definition: type | FunctionType) -> str:
        return super()._name(definition) if is_installed(definition) else definition.__qualname__

    def _opaque(self, value: Any) -> Any:
        return type(value).__name__


def _parts_of_array(value: Any) -> list[Any] | None:
    torch = sys.modules.get("torch")  # no tensor exists before it is imported, which takes seconds
    if torch is not None and isinstance(value, torch.Tensor):
        if value.layout != torch.strided or value.is_meta:
            return None
        content = value.detach().cpu().contiguous().reshape(-1).view(torch.uint8).numpy()
        return [str(value.dtype), tuple(value.shape), content]
    if type(value) in (np.ndarray, np.memmap) and not value.dtype.hasobject:
        content = np.ascontiguousarray(value).reshape(-1).view(np.uint8)
        return [str(value.dtype), value.shape, _hashed(content.data)]
    return None


def _pickled_parts(value: Any) -> list[Any] | None:
    """Return what pickling would keep of an object, or None if it cannot be pickled."""
    try:
        reducer: Any = copyreg.dispatch_table.get(type(value))
        reduced = reducer(value) if reducer else value.__reduce_ex__(4)
    except Exception:  # each extension refuses in its own way
        return None
    if isinstance(reduced, str):
        return [getattr(value, "__module__", None), reduced]
    make, arguments, state, items, pairs = (*reduced, None, None, None)[:5]
    return [make, arguments, state or {}, list(items or ()), list(pairs or ())]


def _token(value: Any) -> str:
    """Return random text that stays the same for as long as the object lives."""
    key = id(value)
    if key not in _tokens:
        try:
            holder = weakref.ref(value, lambda _: _tokens.pop(key, None))
        except TypeError:
            holder = value  # it is kept alive, so that no other object gets its id
        _tokens[key] = holder, uuid.uuid4().hex[:16]
    return _tokens[key][1]


def _hashed(content: bytes | memoryview) -> str:
    return hashlib.sha256(content).hexdigest()[:16]
