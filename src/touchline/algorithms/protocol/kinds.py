"""The kinds of value that an algorithm may hold, and how the state of each is read and written."""

import random
import zlib
from collections import deque
from collections.abc import Iterable
from dataclasses import is_dataclass
from enum import Enum
from functools import partial
from pathlib import PurePath
from types import ModuleType
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from pydantic import BaseModel
from torch import Tensor, nn

ABSENT: Any = object()

_SCALARS = (type(None), bool, int, float, str, bytes, np.number, np.bool_)
_CONSTANTS = (torch.device, torch.dtype, np.dtype, range, Enum, PurePath, ModuleType, spaces.Space)
_GENERATORS = (np.random.Generator, np.random.RandomState, torch.Generator, random.Random)
_SET_BY_THE_RUN = ("training", "in_bf16")
_CHECKSUM = "the checksum of its arrays"
_IS_TRAINED = "requires_grad"


def is_scalar(value: Any) -> bool:
    return isinstance(value, _SCALARS) and not isinstance(value, Enum)


def is_key(value: Any) -> bool:
    """Tell whether a checkpoint can hold the value as a key of a dict."""
    return all(map(is_key, value)) if type(value) is tuple else is_scalar(value)


def is_array(value: Any) -> bool:
    is_numeric = isinstance(value, np.ndarray) and value.dtype.kind in "biuf"
    return is_numeric or isinstance(value, Tensor)


def is_constant(value: Any) -> bool:
    """Tell whether the value cannot change, and so need not be saved."""
    if isinstance(value, _CONSTANTS):
        return True
    if isinstance(value, BaseModel):
        return bool(value.model_config.get("frozen"))
    if _is_frozen_dataclass(value):
        return True
    # A function, a method or a class. A callable object of the user's may well have state.
    return isinstance(value, partial) or (callable(value) and hasattr(value, "__qualname__"))


def stands_alone(part: Any) -> bool:
    """Tell whether a copy can stand for a part. That of an optimiser would train copied weights."""
    return isinstance(part, (nn.Module, *_GENERATORS))


def contents_of(value: Any) -> Iterable[tuple[Any, Any]]:
    """Return what a container or a plain object holds, with each one's key."""
    if isinstance(value, dict):
        return list(value.items())
    if isinstance(value, list | tuple | deque):
        return list(enumerate(value))
    if is_array(value) or hasattr(value, "state_dict") or is_constant(value):
        return ()
    return list(getattr(value, "__dict__", {}).items())


def state_of_part(part: Any) -> Any:
    """Return the state of an object that has a way to give it, and otherwise `ABSENT`."""
    if isinstance(part, np.random.Generator):
        return part.bit_generator.state
    if isinstance(part, torch.Generator | np.random.RandomState):
        return part.get_state()
    if isinstance(part, random.Random):
        return part.getstate()
    is_part = hasattr(part, "state_dict") and hasattr(part, "load_state_dict")
    return part.state_dict() if is_part else ABSENT


def load_part(part: Any, state: Any) -> None:
    if isinstance(part, np.random.Generator):
        part.bit_generator.state = state
    elif isinstance(part, torch.Generator | np.random.RandomState):
        part.set_state(state)
    elif isinstance(part, random.Random):
        part.setstate(state)
    else:
        part.load_state_dict(state)


@torch.no_grad()
def overwrite(target: Any, source: Any) -> None:
    if isinstance(target, Tensor):
        target.copy_(source)
    else:
        target[...] = source


def own_copy(value: Any, device: torch.device) -> Any:
    """Return a loaded value that may be changed. A tensor from any GPU goes to the run's device."""
    if isinstance(value, Tensor):
        return value if value.is_cpu else value.to(device)
    return value.copy() if isinstance(value, np.ndarray) else value


def marks_of(value: Any) -> dict[str, Any]:
    """Return the state that a value's usual saving leaves out.

    That is a module's plain attributes, whether a weight is frozen, and for a frozen dataclass
    a checksum that shows whether its arrays have changed after all.
    """
    if isinstance(value, nn.Parameter):
        return {_IS_TRAINED: value.requires_grad}
    if isinstance(value, nn.Module):
        return {
            name: item
            for name, item in vars(value).items()
            if name[0] != "_"
            and name not in _SET_BY_THE_RUN
            and (is_scalar(item) or is_array(item))
        }
    if _is_frozen_dataclass(value):
        arrays = [item for item in getattr(value, "__dict__", {}).values() if is_array(item)]
        on_host = [each.numpy(force=True) if isinstance(each, Tensor) else each for each in arrays]
        return {_CHECKSUM: sum(zlib.crc32(np.ascontiguousarray(each).data) for each in on_host)}
    return {}


def changed_marks(first: dict[str, Any], now: dict[str, Any]) -> dict[str, Any]:
    """Return the marks to save. An array may have been changed in place, so each is among them."""
    return {
        name: mark
        for name, mark in now.items()
        if is_array(mark) or name not in first or is_array(first[name]) or first[name] != mark
    }


def restore_marks(value: Any, marks: dict[str, Any], device: torch.device) -> bool:
    """Give a value its saved marks. Returns whether that was possible."""
    if not isinstance(value, nn.Module | nn.Parameter):
        return False
    for name, mark in marks.items():
        setattr(value, name, own_copy(mark, device))
    return True


def _is_frozen_dataclass(value: Any) -> bool:
    is_instance = is_dataclass(value) and not isinstance(value, type)
    return is_instance and bool(value.__dataclass_params__.frozen)
