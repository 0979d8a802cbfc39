"""What all settings classes share: strictness, descriptions, and the types of their fields."""

from collections.abc import Iterator
from types import NoneType, UnionType
from typing import Annotated, Any, Union, get_args, get_origin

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
from pydantic.fields import FieldInfo

from touchline.base import plain_data

Fault = tuple[tuple[Any, ...], str]
"""The path to a setting, such as ("policy_kwargs", "net_arch"), and what is wrong with it."""


class Settings(BaseModel):
    """The base of all settings: frozen, finite, and with no unknown keys.

    A field that a subclass declares again, as for another default, keeps its description.
    """

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    @classmethod
    def __pydantic_init_subclass__(cls, **kwargs: Any) -> None:
        super().__pydantic_init_subclass__(**kwargs)
        parents = [base for base in cls.__mro__[1:] if issubclass(base, Settings)]
        for parent in parents:
            for name, inherited in parent.model_fields.items():
                field = cls.model_fields.get(name)
                if field is not None and field.description is None:
                    field.description = inherited.description


def setting(default: Any, description: str) -> Any:
    """Declare a field's default, and its meaning as the reference gives it."""
    return Field(default=default, description=description)


def option(
    default: Any,
    description: str,
    *,
    short: str | None = None,
    metavar: str | None = None,
    bare: str | None = None,
) -> Any:
    """Declare a field as `setting` does, and say how its flag looks.

    `short` is the flag's short form, and `metavar` stands for its value in the help. If the flag
    may be given without a value, `bare` is the value that it then has.
    """
    flag: dict[str, Any] = {"short": short, "metavar": metavar, "bare": bare}
    return Field(default=default, description=description, json_schema_extra=flag)


def alternatives(annotation: Any) -> Iterator[Any]:
    """Yield the types that a field takes, in their order, without None and without validators."""
    origin = get_origin(annotation)
    if origin is Annotated:
        yield from alternatives(get_args(annotation)[0])
    elif origin in (Union, UnionType):
        for member in get_args(annotation):
            yield from alternatives(member)
    elif annotation is not NoneType:
        yield annotation


def nested_classes(field: FieldInfo) -> list[type[Settings]]:
    """Return the settings classes that a field takes, as `normalize` takes that of its options."""
    classes = [kind for kind in alternatives(field.annotation) if isinstance(kind, type)]
    return [kind for kind in classes if issubclass(kind, Settings)]


def one_message(message: str) -> WrapValidator:
    """Return a validator that gives a union one fault, in place of one for each of its members."""

    def validate(value: Any, handler: Any) -> Any:
        try:
            return handler(value)
        except ValidationError:
            raise ValueError(message) from None

    return WrapValidator(validate)


def comma_hint(text: str) -> str:
    """Return the end of a message about a number that was typed with commas, or nothing."""
    return "; write it without commas, as in 0.99 or 10_000" if "," in text else ""


def _read_number(value: Any) -> Any:
    if isinstance(value, bool | np.bool_):
        raise ValueError("expected a number")
    if not isinstance(value, str):
        return value
    try:
        return float(value)  # so that '1e4' can be a count
    except ValueError:
        raise ValueError(f"expected a number{comma_hint(value)}") from None


def _read_arguments(value: Any) -> Any:
    data = plain_data.to_plain(value)
    try:
        return plain_data.decode(data)
    except TypeError as error:
        raise ValueError(f"a malformed !mapping: {error}") from None


def _read_names(names: Any) -> Any:
    return (names,) if isinstance(names, str) else names


_AS_NUMBER = BeforeValidator(_read_number)

Number = Annotated[float, _AS_NUMBER]
"""Any finite number."""

Positive = Annotated[float, Field(gt=0), _AS_NUMBER]
"""A number above 0."""

NonNegative = Annotated[float, Field(ge=0), _AS_NUMBER]
"""A number that is 0 or more."""

Proportion = Annotated[float, Field(ge=0, le=1), _AS_NUMBER]
"""A number from 0 to 1."""

Integer = Annotated[int, _AS_NUMBER]
"""A whole number, which may be written as 1e4."""

Count = Annotated[int, Field(ge=1), _AS_NUMBER]
"""A whole number that is 1 or more."""

Names = Annotated[tuple[str, ...], BeforeValidator(_read_names)]
"""A list of names, or one name by itself."""

Arguments = Annotated[
    dict[str, Any],
    BeforeValidator(_read_arguments),
    PlainSerializer(plain_data.encode, when_used="json"),
]
"""Keyword arguments for someone else's constructor. They are data, so that they can be stored."""
