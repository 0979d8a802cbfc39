"""The short forms of settings, such as `dict(...)` strings, as the values that they stand for."""

from collections.abc import Mapping
from typing import Any, Literal, get_args, get_origin

from pydantic.fields import FieldInfo

from touchline.base.fields import Fault, alternatives
from touchline.parts.settings.schedules import takes_schedules
from touchline.settings import named_objects
from touchline.settings.expressions import parse_expression

_MAY_BE_EXPRESSIONS = (
    "env_kwargs",
    "eval_env_kwargs",
    "monitor_kwargs",
    "normalize",
    "opponents",
    "per_team",
    "policy_kwargs",
    "replay_buffer_kwargs",
    "self_play",
    "teams",
)
_SWITCHES = {"true": True, "false": False}


def spell_out(
    values: dict[str, Any], fields: Mapping[str, FieldInfo]
) -> tuple[dict[str, Any], list[Fault]]:
    """Return the values in their long forms, and a fault in place of each that is unreadable."""
    long_forms: dict[str, Any] = {}
    faults: list[Fault] = []
    for key, value in values.items():
        try:
            long_forms[key] = _long_form(key, value, fields.get(key))
        except ValueError as error:
            faults.append(((key,), str(error)))
    return long_forms, faults


def _long_form(key: str, value: Any, field: FieldInfo | None) -> Any:
    if field is not None and takes_schedules(field):
        value = _read_points(value)
    if isinstance(value, str):
        value = _read_text(key, value, field)
    if key == "normalize" and isinstance(value, bool):
        return {} if value else None
    if value is None and key == "frame_stack":
        return 1
    if value is None and key in ("policy_kwargs", "env_kwargs"):
        return {}
    return value


def _read_text(key: str, text: str, field: FieldInfo | None) -> Any:
    if key in _MAY_BE_EXPRESSIONS:
        word = text.strip().lower()
        return _SWITCHES[word] if word in _SWITCHES else parse_expression(text)
    if key in (*named_objects.KEYS, "log_info") and text.lstrip().startswith(("[", "{")):
        return parse_expression(text)
    if text == "none" and not (field and _takes_the_word_none(field)):
        return None
    return text


def _takes_the_word_none(field: FieldInfo) -> bool:
    """Tell whether "none" is a value of the setting, as it may be in a user's algorithm."""
    choices = [kind for kind in alternatives(field.annotation) if get_origin(kind) is Literal]
    return field.annotation is str or any("none" in get_args(kind) for kind in choices)


def _read_points(schedule: Any) -> Any:
    """Return a schedule through points as a mapping, and any other schedule as it is."""
    if isinstance(schedule, str) and schedule.lstrip().startswith("{"):
        return parse_expression(schedule)
    if not isinstance(schedule, dict):
        return schedule
    points = {}
    for share, value in schedule.items():
        if value is None and str(share).count(":") == 1:
            # YAML reads `{0:1, 1:0}`, which lacks a space after each colon, as keys alone.
            share, value = share.split(":")
        if share in points:
            raise ValueError("two points are at the same share of the run")
        points[share] = value
    return points
