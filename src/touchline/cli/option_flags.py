"""Flags that are generated from the fields of an options class, and the types of their values.

A field `n_jobs` becomes `--n-jobs`. Its type decides what the flag takes, and its description is
the help. Ranges are left for the class to check, so that a flag and an argument get one message.
"""

import argparse
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

from pydantic.fields import FieldInfo

from touchline.base.fields import Settings, alternatives


def add_options(
    parser: Any, kind: type[Settings], *names: str, unset_means: str | None = None
) -> None:
    """Add to a parser or a group a flag for each of these fields, or for every field of `kind`.

    A flag that is left out has its field's default. With `unset_means`, such as "the recorded
    one", it has None instead, and the help gives those words as the default.
    """
    for name in names or kind.model_fields:
        field = kind.model_fields[name]
        default = None if unset_means else field.default
        shown = unset_means or shown_default(field)
        text = f"{field.description} (default: {shown})" if shown else str(field.description)
        parser.add_argument(
            *spellings(name, field),
            default=default,
            help=text.replace("`", "").replace("%", "%%"),
            **_value_arguments(field),
        )


def given_options(arguments: argparse.Namespace, kind: type[Settings]) -> dict[str, Any]:
    """Return the values of the flags for the fields of `kind`, but for those that are None."""
    values = {name: getattr(arguments, name, None) for name in kind.model_fields}
    return {name: value for name, value in values.items() if value is not None}


def spellings(name: str, field: FieldInfo) -> list[str]:
    """Return the forms of a field's flag, with the short one first."""
    long = "--" + name.replace("_", "-")
    short = _looks(field).get("short")
    return [short, long] if short else [long]


def shown_default(field: FieldInfo) -> str:
    """Return a field's default as it would be typed, or nothing if it is unset, off or empty."""
    default = field.default
    if field.is_required() or default is False or default in (None, (), [], {}):
        return ""
    return f"{default:g}" if isinstance(default, float) else str(default)


def whole_number(text: str) -> int:
    """Read a flag's whole number, which may be written as `1e6` or `100_000`."""
    try:
        if float(text).is_integer():
            return int(float(text))
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"expected a whole number such as 100000 or 1e5, got '{text}'")


def _looks(field: FieldInfo) -> dict[str, Any]:
    """Return what `option` was told about the field's flag."""
    extra = field.json_schema_extra
    return extra if isinstance(extra, dict) else {}


def _value_arguments(field: FieldInfo) -> dict[str, Any]:
    """Return the arguments that tell argparse what the field's flag takes."""
    kind = next(alternatives(field.annotation))
    origin = get_origin(kind) or kind
    if origin is bool:
        return {"action": "store_true"}
    if origin is Literal:
        return {"choices": get_args(kind)}

    arguments: dict[str, Any] = {}
    if origin is dict:
        arguments = {"nargs": "+", "action": "extend", "metavar": "KEY:VALUE"}
    elif origin in (tuple, list):
        arguments = {"nargs": "+"}
    elif origin is int:
        arguments = {"type": whole_number, "metavar": "N"}
    elif origin is float:
        arguments = {"type": float, "metavar": "X"}
    elif origin is Path:
        arguments = {"metavar": "PATH"}

    looks = _looks(field)
    if looks.get("metavar"):
        arguments["metavar"] = looks["metavar"]
    if looks.get("bare"):
        arguments |= {"nargs": "?", "const": looks["bare"]}
    return arguments
