"""Values that change over a run, as pure functions of how far it has got."""

import math
import re
from collections.abc import Callable
from typing import Annotated, Any

from pydantic import BeforeValidator

from touchline.base.fields import comma_hint

_EXP_DEFAULT_FALL = 0.01

# From the start value, the end value and the share of the run that is done.
_CURVES: dict[str, Callable[[float, float, float], float]] = {
    "const": lambda start, end, done: start,
    "lin": lambda start, end, done: end + (start - end) * (1 - done),
    "cos": lambda start, end, done: end + (start - end) * (1 + math.cos(math.pi * done)) / 2,
    "exp": lambda start, end, done: start * (end / start) ** done,
}


def _parse(schedule: float | str) -> tuple[str, float, float]:
    text = str(schedule).strip()
    curve, *numbers = text.split("_") if text[:1].isalpha() else ("const", text)
    if curve not in _CURVES:
        raise ValueError(
            "expected a number or a schedule: lin_, cos_, exp_ or const_ and a value, as in lin_3e-4"
        )
    try:
        values = [float(number) for number in numbers]
    except ValueError:
        raise ValueError(
            f"expected a number, or a schedule such as lin_3e-4{comma_hint(text)}"
        ) from None
    if not 1 <= len(values) <= (1 if curve == "const" else 2):
        raise ValueError(
            "a schedule takes a start value and, unless constant, may take an end, as in lin_1e-3_1e-4"
        )
    if not all(0 <= value < math.inf for value in values) or (curve == "exp" and 0 in values):
        raise ValueError("values must be finite and not negative, and for exp_ above 0")
    if values[-1] > values[0]:  # also catches lin_0.000_25
        raise ValueError("a schedule falls from its first value to its second, as in lin_1e-3_1e-4")
    default_end = values[0] * _EXP_DEFAULT_FALL if curve == "exp" else 0.0
    return curve, values[0], values[1] if len(values) == 2 else default_end


def value_at(schedule: float | str, done: float) -> float:
    """The value when the share `done` of the run has passed. A run that overshoots stays at the end value."""
    if not isinstance(schedule, str):
        return schedule
    curve, start, end = _parse(schedule)
    return _CURVES[curve](start, end, min(done, 1.0))


def is_schedule(value: Any) -> bool:
    return isinstance(value, str) and value.partition("_")[0] in _CURVES


def _validate(value: Any) -> float | str:
    if callable(value):
        raise ValueError(
            "a function cannot be stored with the run; use a schedule such as lin_3e-4 or cos_3e-4"
        )
    curve, start, _ = _parse(value)
    return start if curve == "const" else str(value).strip()


def _validate_weight(value: Any) -> float | str:
    return (
        -float(_validate(text[1:]))
        if re.match(r"-[\d.]", text := str(value).strip())
        else _validate(value)
    )


Schedule = Annotated[float | str, BeforeValidator(_validate)]
Weight = Annotated[
    float | str, BeforeValidator(_validate_weight)
]  # a schedule, or a number of either sign
