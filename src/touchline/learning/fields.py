"""What all settings classes share: strictness, and the types of their fields."""

from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, PlainSerializer, ValidationError, WrapValidator

from touchline import plain_data


class Settings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class Name(str):
    """A bare name in a settings expression, such as `nn.ReLU`, as opposed to quoted text."""


def _number(value: Any) -> Any:
    if isinstance(value, bool):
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


def _require_plain(value: Any) -> None:
    if isinstance(value, Name):
        raise ValueError(f"the name {value} cannot be passed on; give numbers, quoted text, lists or mappings")
    if type(value) in (list, tuple) or isinstance(value, dict):
        for item in value.items() if isinstance(value, dict) else value:
            _require_plain(item)
    elif not isinstance(value, None | int | float | str):
        raise ValueError(f"a {type(value).__name__} cannot be stored; give numbers, text, lists or mappings")


def _plain(value: Any) -> Any:
    _require_plain(value)
    try:
        return plain_data.decode(value)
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
Arguments = Annotated[dict[str, Any], BeforeValidator(_plain), PlainSerializer(plain_data.encode, when_used="json")]
