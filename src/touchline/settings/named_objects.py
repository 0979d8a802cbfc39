"""Wrappers and callbacks in settings: any spelling of them, as a list of `{path: arguments}`."""

from dataclasses import fields
from typing import Annotated, Any

from pydantic import BeforeValidator, TypeAdapter

from touchline.base.errors import did_you_mean
from touchline.base.fields import Arguments
from touchline.base.references import path_of
from touchline.envs.families.atari.options import AtariOptions
from touchline.envs.wrappers.entries import name_wrapper
from touchline.settings.zoo.names import ATARI_WRAPPER, our_callback, our_wrapper

KEYS = ("env_wrapper", "training_wrapper", "callback")
"""The settings that name objects."""


def as_list(value: Any) -> list[Any]:
    """Return the items of a list or a tuple, no item for None, and any other value as one item."""
    if value is None:
        return []
    return list(value) if isinstance(value, list | tuple) else [value]


def _split(entry: Any) -> tuple[Any, Any]:
    """Return what one entry names, and its arguments."""
    if not isinstance(entry, dict):
        return entry, {}
    if len(entry) != 1:
        raise ValueError("each is a path, or a path with its arguments indented beneath it")
    named, arguments = next(iter(entry.items()))
    return named, {} if arguments is None else arguments


def _import_path(named: Any) -> str:
    path = path_of(named) if isinstance(named, type) else named
    if not isinstance(path, str) or "." not in path:
        raise ValueError(
            "expected module.YourClass, or a class defined at the top level of an importable module"
        )
    return str(path)


def _read_wrapper(entry: Any) -> dict[str, Any]:
    named, arguments = _split(entry)
    if callable(named):
        # A function or a partial, which may bring arguments of its own.
        path, bound = name_wrapper(named)
    else:
        path, bound = _import_path(named), {}
    path = our_wrapper(path)
    if isinstance(arguments, dict):  # anything else is refused by the field's type
        arguments = bound | arguments
        if path == ATARI_WRAPPER:
            arguments = _all_atari_options(arguments)
    return {path: arguments}


def _all_atari_options(arguments: dict[str, Any]) -> dict[str, Any]:
    """Spell out every option, so that a stored model does not depend on today's defaults."""
    known = [option.name for option in fields(AtariOptions)]
    for key in arguments:
        if key not in known:
            raise ValueError(f"AtariWrapper has no option '{key}'.{did_you_mean(key, known)}")
    adapter = TypeAdapter(AtariOptions)
    return adapter.dump_python(adapter.validate_python(arguments), mode="json")


def _read_wrappers(value: Any) -> list[dict[str, Any]]:
    return [_read_wrapper(entry) for entry in as_list(value)]


def _read_callbacks(value: Any) -> list[dict[str, Any]]:
    pairs = map(_split, as_list(value))
    return [{our_callback(_import_path(named)): arguments} for named, arguments in pairs]


WrapperEntries = Annotated[list[dict[str, Arguments]], BeforeValidator(_read_wrappers)]
"""Wrappers, each as `{path: arguments}`."""

CallbackEntries = Annotated[list[dict[str, Arguments]], BeforeValidator(_read_callbacks)]
"""Callbacks, each as `{path: arguments}`."""
