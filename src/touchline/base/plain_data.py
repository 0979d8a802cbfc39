"""Python literals in strict JSON and back, keeping what JSON alone would lose.

An env that is given a list in place of a tuple, or "0" in place of 0, may go wrong with no error.
"""

import logging
import math
import os
from enum import Enum
from typing import Any

import numpy as np

logger = logging.getLogger("touchline")


class Name(str):
    """A bare name in a settings expression, such as `nn.ReLU`, as opposed to quoted text."""


def to_plain(value: Any) -> Any:
    """Return the value in the types that a file gives back, or raise a ValueError.

    A resumed run then gets what the first one got.
    """
    if isinstance(value, Name):
        raise ValueError(
            f"the name {value} cannot be passed on; give numbers, quoted text, lists or mappings"
        )
    if isinstance(value, dict):
        return {to_plain(key): to_plain(item) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map(to_plain, value))
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    if isinstance(value, np.floating):
        return float(value)
    if isinstance(value, np.bool_ | np.integer | np.str_):
        return value.item()
    if not isinstance(value, None | int | float | str):
        raise ValueError(f"a {type(value).__name__} cannot be stored; {_advice_on(value)}")
    if isinstance(value, Enum):
        # It stays a member, as the env may compare it with `is`.
        logger.warning(
            "%r is stored as %r, which a resumed run or a loaded model gets.", value, value.value
        )
    return value


def encode(value: Any) -> Any:
    """Return plain data as strict JSON's types, with a tag on each value that JSON lacks."""
    if isinstance(value, tuple):
        return {"!tuple": [encode(item) for item in value]}
    if isinstance(value, list):
        return [encode(item) for item in value]
    if isinstance(value, dict):
        if all(isinstance(key, str) for key in value):
            return {key: encode(item) for key, item in value.items()}
        return {"!mapping": [[encode(key), encode(item)] for key, item in value.items()]}
    if isinstance(value, float) and not math.isfinite(value):
        return {"!float": str(value)}
    return value


def decode(data: Any) -> Any:
    """Undo `encode`. What was never encoded passes through."""
    match data:
        case {"!tuple": list(items)}:
            return tuple(map(decode, items))
        case {"!mapping": list(pairs)}:
            return {decode(key): decode(item) for key, item in pairs}
        case {"!float": str(text)}:
            return float(text)
        case dict():
            return {key: decode(item) for key, item in data.items()}
        case list():
            return [decode(item) for item in data]
    return data


def _advice_on(value: Any) -> str:
    if isinstance(value, Enum):
        kind = type(value).__name__
        return f"give its value, {value.value!r}, and turn that back with {kind}(value)"
    if hasattr(value, "tolist") and not isinstance(value, type):
        return "give its .tolist()"
    if isinstance(value, tuple | set | frozenset | range):
        return "give list(...) or tuple(...) of it"
    return "give numbers, text, paths, lists or mappings"
