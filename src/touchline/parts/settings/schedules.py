"""Values that change over a run, as pure functions of how far it has got."""

import math
import re
from collections.abc import Callable, Mapping
from functools import lru_cache
from itertools import pairwise
from typing import Annotated, Any, get_args

from pydantic import BeforeValidator
from pydantic.fields import FieldInfo

from touchline.base.fields import comma_hint

MOST_POINTS = 1000
_EXP_DEFAULT_FALL = 0.01

Points = dict[float, float]  # values by the share of the run

# From the start value, the end value and the share of the run that has passed.
_CURVES: dict[str, Callable[[float, float, float], float]] = {
    "const": lambda start, end, share: start,
    "lin": lambda start, end, share: end + (start - end) * (1 - share),
    "cos": lambda start, end, share: end + (start - end) * (1 + math.cos(math.pi * share)) / 2,
    "exp": lambda start, end, share: start * (end / start) ** share,
}


def value_at(schedule: float | str | Points, progress: float) -> float:
    """Return a schedule's value when the share `progress` of the run has passed.

    A run that overshoots its total stays at the end value.
    """
    if isinstance(schedule, str):
        curve, start, end = _parse_curve(schedule)
        return _CURVES[curve](start, end, min(progress, 1.0))
    if isinstance(schedule, dict):
        return _interpolate(schedule, progress)
    return schedule


def is_schedule(value: Any) -> bool:
    """Tell whether a validated value changes over a run."""
    if isinstance(value, dict):
        return bool(value) and all(isinstance(share, float) for share in value)
    return isinstance(value, str) and value.partition("_")[0] in _CURVES


def takes_schedules(field: FieldInfo) -> bool:
    """Tell whether a setting's type is `Schedule` or `Weight`, alone or beside None."""
    options = get_args(field.annotation)
    marks = [*field.metadata, *(mark for option in options for mark in get_args(option))]
    return any(mark is _AS_SCHEDULE or mark is _AS_WEIGHT for mark in marks)


def _interpolate(points: Points, progress: float) -> float:
    ordered = list(points.items())
    if progress <= ordered[0][0]:
        return ordered[0][1]
    for (left, left_value), (right, right_value) in pairwise(ordered):
        if progress < right:
            return left_value + (right_value - left_value) * (progress - left) / (right - left)
    return ordered[-1][1]


@lru_cache(maxsize=256)
def _parse_curve(text: str) -> tuple[str, float, float]:
    curve, *numbers = text.split("_") if text[:1].isalpha() else ("const", text)
    if curve not in _CURVES:
        raise ValueError(
            "expected a number or a schedule: lin_, cos_, exp_ or const_ and a value, as in "
            "lin_3e-4, or points, as in {0: 0, 0.05: 3e-4, 1: 0}"
        )
    try:
        values = [float(number) for number in numbers]
    except ValueError:
        raise ValueError(
            f"expected a number, or a schedule such as lin_3e-4{comma_hint(text)}"
        ) from None
    if not 1 <= len(values) <= (1 if curve == "const" else 2):
        raise ValueError(
            "a schedule takes a start value and, unless constant, may take an end, "
            "as in lin_1e-3_1e-4"
        )
    if not all(0 <= value < math.inf for value in values) or (curve == "exp" and 0 in values):
        raise ValueError("values must be finite and not negative, and for exp_ above 0")
    is_rising = values[-1] > values[0]
    if is_rising and re.fullmatch(r"\d*\.(\d{3})+_\d+(e-?\d+)?", "_".join(numbers)):
        raise ValueError(
            f"this could be the one number {''.join(numbers)}, or a rise from {numbers[0]} to "
            f"{numbers[1]}. Write {curve}_{''.join(numbers)}, or {curve}_{values[0]:e}_{numbers[1]}"
        )
    default_end = values[0] * _EXP_DEFAULT_FALL if curve == "exp" else 0.0
    return curve, values[0], values[1] if len(values) == 2 else default_end


def _parse_points(given: Mapping[Any, Any]) -> Points:
    if not 2 <= len(given) <= MOST_POINTS:
        raise ValueError(f"a schedule takes 2 to {MOST_POINTS} points, as in {{0: 1e-3, 1: 0}}")
    try:
        # Through text, so that true and false are no numbers.
        points = {float(str(share)): float(str(value)) for share, value in given.items()}
    except ValueError:
        raise ValueError(
            "each point is a share of the run and a number, as in {0: 0, 0.05: 3e-4, 1: 0}"
        ) from None
    if len(points) < len(given):
        raise ValueError("two points are at the same share of the run")
    if not all(0 <= share <= 1 for share in points):
        raise ValueError("points are placed by the share of the run, from 0 to 1, not by steps")
    if not all(0 <= value < math.inf for value in points.values()):
        raise ValueError("values must be finite and not negative")
    return dict(sorted(points.items()))


def _validate_schedule(value: Any) -> float | str | Points:
    if callable(value):
        raise ValueError(
            "a function cannot be stored with the run; use a schedule such as lin_3e-4 or "
            "cos_3e-4, or points, as in {0: 0, 0.05: 3e-4, 1: 0}"
        )
    if isinstance(value, Mapping):
        return _parse_points(value)
    text = str(value).strip()
    curve, start, _ = _parse_curve(text)
    return start if curve == "const" else text


def _validate_weight(value: Any) -> float | str | Points:
    text = str(value).strip()
    if re.match(r"-[\d.]", text):
        return -_parse_curve(text[1:])[1]
    return _validate_schedule(value)


_AS_SCHEDULE = BeforeValidator(_validate_schedule)
_AS_WEIGHT = BeforeValidator(_validate_weight)

Schedule = Annotated[float | str | Points, _AS_SCHEDULE]
"""A number that is not negative, a curve such as `lin_3e-4`, or points such as `{0: 1, 1: 0}`."""

Weight = Annotated[float | str | Points, _AS_WEIGHT]
"""A `Schedule`, or a number of either sign."""
