import pytest
from pydantic import TypeAdapter, ValidationError

from touchline.parts.settings.schedules import Schedule, value_at


@pytest.mark.parametrize(
    ("schedule", "expected"),
    [
        (0.3, [0.3, 0.3, 0.3, 0.3]),
        ("3e-4", [3e-4] * 4),
        ("const_2", [2, 2, 2, 2]),
        ("lin_0.2", [0.2, 0.15, 0.1, 0]),
        ("lin_3_1", [3, 2.5, 2, 1]),
        ("cos_2", [2, 1 + 0.5**0.5, 1, 0]),
        ("exp_1e-2", [1e-2, 10**-2.5, 1e-3, 1e-4]),
        ("exp_16_1", [16, 8, 4, 1]),
    ],
)
def test_values_over_a_run(schedule, expected):
    schedule = TypeAdapter(Schedule).validate_python(schedule)
    assert [value_at(schedule, done) for done in (0, 0.25, 0.5, 1)] == pytest.approx(expected)
    assert value_at(schedule, 1.5) == pytest.approx(expected[-1])


@pytest.mark.parametrize(
    "bad",
    [
        "linear_1",
        "log_3e-4",
        "lin",
        "lin_",
        "lin_x",
        "lin_-1",
        "lin_nan",
        "exp_0",
        "const_1_2",
        "0,5",
        "lin_0.000_1",
        -1,
        True,
        None,
        abs,
    ],
)
def test_anything_else_is_refused(bad):
    with pytest.raises(ValidationError):
        TypeAdapter(Schedule).validate_python(bad)
