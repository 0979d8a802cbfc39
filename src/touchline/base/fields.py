"""What all settings classes share: strictness, and the types of their fields."""

import logging
import os
from enum import Enum
from typing import Annotated, Any

import numpy as np
from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    ValidationError,
    WrapValidator,
)

from touchline.base import plain_data

logger = logging.getLogger("touchline")


Fault = tuple[tuple[Any, ...], str]
"""The path to a setting, such as ("policy_kwargs", "net_arch"), and what is wrong with it."""


class Settings(BaseModel):
    """The base of all settings: frozen, finite, and with no unknown keys."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


def setting(default: Any, description: str) -> Any:
    """Declare a field's default, and its meaning as the reference gives it."""
    return Field(default=default, description=description)


class Name(str):
    """A bare name in a settings expression, such as `nn.ReLU`, as opposed to quoted text."""


def _number(value: Any) -> Any:
    if isinstance(value, bool | np.bool_):
        raise ValueError("expected a number")
    if isinstance(value, str):
        try:
            return float(value)  # so that '1e4' can be a count
        except ValueError:
            raise ValueError(f"expected a number{comma_hint(value)}") from None
    return value


def comma_hint(text: str) -> str:
    return "; write it without commas, as in 0.99 or 10_000" if "," in text else ""


def one_message(message: str) -> WrapValidator:
    """For a union, which would otherwise give a fault for each of its members."""

    def validate(value: Any, handler: Any) -> Any:
        try:
            return handler(value)
        except ValidationError:
            raise ValueError(message) from None

    return WrapValidator(validate)


def _as_data(value: Any) -> Any:
    """The value in the types that a file gives back, so that a resumed run gets what the first one got."""
    if isinstance(value, Name):
        raise ValueError(
            f"the name {value} cannot be passed on; give numbers, quoted text, lists or mappings"
        )
    if isinstance(value, dict):
        return {_as_data(key): _as_data(item) for key, item in value.items()}
    if type(value) in (list, tuple):
        return type(value)(map(_as_data, value))
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    if isinstance(value, np.floating):
        return float(value)
    if isinstance(value, np.bool_ | np.integer | np.str_):
        return value.item()
    if not isinstance(value, None | int | float | str):
        raise ValueError(f"a {type(value).__name__} cannot be stored; {_instead_of(value)}")
    if isinstance(value, Enum):  # it stays a member, as the env may compare it with `is`
        logger.warning(
            "%r is stored as %r, which a resumed run or a loaded model gets.", value, value.value
        )
    return value


def _instead_of(value: Any) -> str:
    if isinstance(value, Enum):
        return f"give its value, {value.value!r}, and turn that back with {type(value).__name__}(value)"
    if hasattr(value, "tolist") and not isinstance(value, type):
        return "give its .tolist()"
    if isinstance(value, tuple | set | frozenset | range):
        return "give list(...) or tuple(...) of it"
    return "give numbers, text, paths, lists or mappings"


def _plain(value: Any) -> Any:
    data = _as_data(value)
    try:
        return plain_data.decode(data)
    except TypeError as error:
        raise ValueError(f"a malformed !mapping: {error}") from None


_Numeric = BeforeValidator(_number)
Number = Annotated[float, _Numeric]
Positive = Annotated[float, Field(gt=0), _Numeric]
NonNegative = Annotated[float, Field(ge=0), _Numeric]
Proportion = Annotated[float, Field(ge=0, le=1), _Numeric]
Integer = Annotated[int, _Numeric]
Count = Annotated[int, Field(ge=1), _Numeric]
# Keyword arguments for someone else's constructor. Only data, so that they can be stored.
Arguments = Annotated[
    dict[str, Any], BeforeValidator(_plain), PlainSerializer(plain_data.encode, when_used="json")
]
