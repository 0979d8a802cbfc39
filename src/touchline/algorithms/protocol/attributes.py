"""Saves and restores an algorithm's attributes, so that a user's resumes without further code.

What the constructor made is restored in place, as other objects may refer to it. What was made
later is replaced if it is plain data. Anything else is named as lost, and never passed over.
"""

import random
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import is_dataclass
from enum import Enum
from pathlib import PurePath
from types import ModuleType
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from pydantic import BaseModel
from torch import Tensor

_DEEPEST = 8
_SCALARS = (type(None), bool, int, float, str, bytes, np.number, np.bool_)
_SEQUENCES: dict[str, Any] = {"list": list, "tuple": tuple, "set": set, "deque": deque}
_STATELESS = (torch.device, torch.dtype, np.dtype, range, Enum, PurePath, ModuleType, spaces.Space)
_ABSENT = object()


class Attributes:
    """The attributes of `holder`. Make it when the holder's constructor has ended.

    `saved_elsewhere` are the objects that the run saves itself, such as the policy.
    """

    def __init__(self, holder: Any, saved_elsewhere: Iterable[Any], device: torch.device) -> None:
        self._holder = holder
        self._device = device
        self._elsewhere = {id(each): each for each in (holder, self, *saved_elsewhere)}
        self._first_values = dict(vars(holder))
        # Held, so that no later object can get one of their ids.
        self._originals = {id(each): each for each in self._walk(vars(holder), 0)}

    def save(self) -> dict[str, Any]:
        """Return the state of each attribute that may have changed."""
        saved = {}
        for name, value in vars(self._holder).items():
            # A constant may follow from the run's length, which a resume can raise.
            is_constant = _is_immutable(value) and self._first_values.get(name, _ABSENT) is value
            if not is_constant and (state := self._captured(value, 0))["kind"] != "kept":
                saved[name] = state
        return saved

    def load(self, saved: dict[str, Any]) -> list[str]:
        """Restore what `save` returned. Returns the names of whatever could not be restored."""
        lost: list[str] = []
        self._restore_attributes(self._holder, saved, "", lost)
        return lost

    def _walk(self, value: Any, depth: int) -> Iterator[Any]:
        yield value
        if depth < _DEEPEST and id(value) not in self._elsewhere:
            for inner in _contents(value):
                yield from self._walk(inner, depth + 1)

    def _captured(self, value: Any, depth: int) -> dict[str, Any]:
        if isinstance(value, _SCALARS) and not isinstance(value, Enum):
            return {"kind": "value", "state": value}
        if id(value) in self._elsewhere or _is_stateless(value):
            return {"kind": "kept"}
        if isinstance(value, Tensor) or _is_numeric_array(value):
            kind = "in place" if id(value) in self._originals else "value"
            return {"kind": kind, "state": value}
        if (state := _state_of_part(value)) is not _ABSENT:
            return {"kind": "part", "state": state}
        if depth >= _DEEPEST:
            return {"kind": "lost"}
        if type(value) in _SEQUENCES.values():
            items = [self._captured(item, depth + 1) for item in value]
            limit = getattr(value, "maxlen", None)
            return {"kind": type(value).__name__, "state": items, "maxlen": limit}
        if isinstance(value, dict) and all(map(_is_immutable, value)):
            pairs = [(key, self._captured(item, depth + 1)) for key, item in value.items()]
            return {"kind": "dict", "state": pairs}
        if hasattr(value, "__dict__") and not isinstance(value, dict | list | tuple | set):
            inner = {name: self._captured(item, depth + 1) for name, item in vars(value).items()}
            return {"kind": "object", "state": inner}
        return {"kind": "lost"}

    def _restore_attributes(
        self, holder: Any, saved: dict[str, Any], path: str, lost: list[str]
    ) -> None:
        for name, state in saved.items():
            value = self._restored(vars(holder).get(name, _ABSENT), state, path + name, lost)
            if value is not _ABSENT:
                vars(holder)[name] = value

    def _restored(self, current: Any, saved: dict[str, Any], path: str, lost: list[str]) -> Any:
        """Return the attribute's value: `current`, changed in place, or a replacement."""
        kind = saved["kind"]
        state: Any = saved.get("state")
        if kind == "in place" and getattr(current, "shape", None) == state.shape:
            _overwrite(current, state)
        elif kind in ("value", "in place"):
            return self._own_copy(state)
        elif kind in _SEQUENCES:
            return self._restored_sequence(current, saved, path, lost)
        elif kind == "dict":
            return self._restored_dict(current, state, path, lost)
        elif kind == "part" and _state_of_part(current) is not _ABSENT:
            _load_part(current, state)
        elif kind == "object" and hasattr(current, "__dict__"):
            self._restore_attributes(current, state, f"{path}.", lost)
        elif kind != "kept" or current is _ABSENT:
            lost.append(path)
        return current

    def _restored_sequence(
        self, current: Any, saved: dict[str, Any], path: str, lost: list[str]
    ) -> Any:
        kind = _SEQUENCES[saved["kind"]]
        earlier = list(current) if type(current) is kind else []
        earlier += [_ABSENT] * (len(saved["state"]) - len(earlier))
        pairs = zip(earlier, saved["state"], strict=False)
        items = [self._restored(old, state, path, lost) for old, state in pairs]
        items = [item for item in items if item is not _ABSENT]
        if kind is list and type(current) is list:
            current[:] = items
            return current
        return deque(items, saved["maxlen"]) if kind is deque else kind(items)

    def _restored_dict(self, current: Any, saved: list[Any], path: str, lost: list[str]) -> Any:
        target = current if isinstance(current, dict) else {}  # which keeps a defaultdict one
        items = {key: self._restored(target.get(key, _ABSENT), s, path, lost) for key, s in saved}
        target.clear()
        for key, item in items.items():
            if item is not _ABSENT:
                target[key] = item
        return target

    def _own_copy(self, value: Any) -> Any:
        if isinstance(value, Tensor):
            return value if value.is_cpu else value.to(self._device)
        return value.copy() if isinstance(value, np.ndarray) else value


def _is_immutable(value: Any) -> bool:
    if type(value) is tuple:
        return all(map(_is_immutable, value))
    return isinstance(value, _SCALARS)


def _is_numeric_array(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.dtype.kind in "biuf"


def _is_stateless(value: Any) -> bool:
    if isinstance(value, _STATELESS):
        return True
    if isinstance(value, BaseModel):
        return bool(value.model_config.get("frozen"))
    if is_dataclass(value) and not isinstance(value, type):
        return bool(value.__dataclass_params__.frozen)  # type: ignore[attr-defined]
    # A function, a method or a class. A callable object of the user's may well have state.
    return callable(value) and (hasattr(value, "__qualname__") or hasattr(value, "func"))


def _contents(value: Any) -> Iterable[Any]:
    if isinstance(value, dict):
        return value.values()
    if type(value) in _SEQUENCES.values():
        return list(value)
    if isinstance(value, Tensor) or hasattr(value, "state_dict") or _is_stateless(value):
        return ()
    return getattr(value, "__dict__", {}).values()


def _state_of_part(part: Any) -> Any:
    """Return the state of an object that has a way to give it, and otherwise `_ABSENT`."""
    if isinstance(part, np.random.Generator):
        return part.bit_generator.state
    if isinstance(part, torch.Generator | np.random.RandomState):
        return part.get_state()
    if isinstance(part, random.Random):
        return part.getstate()
    is_part = hasattr(part, "state_dict") and hasattr(part, "load_state_dict")
    return part.state_dict() if is_part else _ABSENT


def _load_part(part: Any, state: Any) -> None:
    if isinstance(part, np.random.Generator):
        part.bit_generator.state = state
    elif isinstance(part, torch.Generator | np.random.RandomState):
        part.set_state(state)
    elif isinstance(part, random.Random):
        part.setstate(state)
    else:
        part.load_state_dict(state)


@torch.no_grad()
def _overwrite(target: Any, source: Any) -> None:
    if isinstance(target, Tensor):
        target.copy_(source)
    else:
        target[...] = source
