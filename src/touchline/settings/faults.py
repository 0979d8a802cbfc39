"""Pydantic's validation errors, in words for the person who typed the setting."""

import reprlib
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ValidationError

from touchline.base.errors import InputError, did_you_mean

Fault = tuple[tuple[Any, ...], str]  # the path to a setting, and what is wrong with it
Checked = TypeVar("Checked", bound=BaseModel)


def faults_in(error: ValidationError, kind: type[BaseModel]) -> list[Fault]:
    return [(detail["loc"], _explain(detail, kind)) for detail in error.errors()]


def validated(kind: type[Checked], values: dict[str, Any]) -> Checked:
    try:
        return kind.model_validate(values)
    except ValidationError as error:
        raise InputError("\n".join(map(describe, faults_in(error, kind)))) from None


def describe(fault: Fault) -> str:
    path, message = fault
    return f"{'.'.join(map(str, path))}: {message}"


def _explain(detail: Any, kind: type[BaseModel]) -> str:
    if detail["type"] == "missing":
        return "this setting is required"
    if detail["type"] == "extra_forbidden":
        return (
            f"there is no such setting.{did_you_mean(str(detail['loc'][-1]), _nested_keys(kind))}"
        )
    given = reprlib.repr(detail["input"])
    if detail["type"] == "model_type":
        return f"expected a mapping or dict(key=value), got {given}"
    message = detail["msg"].removeprefix("Value error, ").replace("Input should be", "must be")
    return message if isinstance(detail["input"], dict | list) else f"{message} (got {given})"


def _nested_keys(kind: type[BaseModel]) -> list[str]:
    keys = []
    for name, field in kind.model_fields.items():
        keys.append(name)
        for option in (field.annotation, *get_args(field.annotation)):
            if isinstance(option, type) and issubclass(option, BaseModel):
                keys += _nested_keys(option)
    return keys
