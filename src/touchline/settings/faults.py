"""Pydantic's validation errors, in words for the person who typed the setting."""

import reprlib
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from touchline.base.errors import InputError, did_you_mean
from touchline.base.fields import Fault, nested_classes

Checked = TypeVar("Checked", bound=BaseModel)


def faults_in(error: ValidationError, kind: type[BaseModel]) -> list[Fault]:
    """Return a fault for each thing that was wrong with the values for the class `kind`."""
    return [(detail["loc"], _explain(detail, kind)) for detail in error.errors()]


def validated(kind: type[Checked], values: dict[str, Any]) -> Checked:
    """Return the values as an object of `kind`, or raise an InputError that names each fault."""
    try:
        return kind.model_validate(values)
    except ValidationError as error:
        raise InputError("\n".join(map(describe, faults_in(error, kind)))) from None


def describe(fault: Fault) -> str:
    """Return a fault as one line, such as "policy_kwargs.net_arch: expected a list"."""
    path, message = fault
    return f"{'.'.join(map(str, path))}: {message}"


def _explain(detail: Any, kind: type[BaseModel]) -> str:
    if detail["type"] == "missing":
        hint = ". Give it in the entry, or with -n" if detail["loc"] == ("n_timesteps",) else ""
        return f"this setting is required{hint}"
    if detail["type"] == "extra_forbidden":
        hint = did_you_mean(str(detail["loc"][-1]), _keys_at_any_depth(kind))
        return f"there is no such setting.{hint}"
    given = reprlib.repr(detail["input"])
    if detail["type"] == "model_type":
        return f"expected a mapping or dict(key=value), got {given}"
    message = detail["msg"].removeprefix("Value error, ").replace("Input should be", "must be")
    return message if isinstance(detail["input"], dict | list) else f"{message} (got {given})"


def _keys_at_any_depth(kind: type[BaseModel]) -> list[str]:
    keys = list(kind.model_fields)
    for field in kind.model_fields.values():
        for nested in nested_classes(field):
            keys += _keys_at_any_depth(nested)
    return keys
