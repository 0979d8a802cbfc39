"""Python literals in strict JSON and back, keeping what JSON alone would lose.

An env that is given a list in place of a tuple, or "0" in place of 0, may go wrong without any error.
"""

import math
from typing import Any


def encode(value: Any) -> Any:
    if isinstance(value, tuple):
        return {"!tuple": [encode(item) for item in value]}
    if isinstance(value, list):
        return [encode(item) for item in value]
    if isinstance(value, dict):
        if all(isinstance(key, str) for key in value):
            return {key: encode(item) for key, item in value.items()}
        return {"!mapping": [[encode(key), encode(item)] for key, item in value.items()]}
    return (
        {"!float": str(value)} if isinstance(value, float) and not math.isfinite(value) else value
    )


def decode(data: Any) -> Any:
    """The inverse of `encode`. What was never encoded passes through."""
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
