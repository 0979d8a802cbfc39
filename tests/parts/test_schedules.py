import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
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
        ("lin_0_2", [0, 0.5, 1, 2]),
        ("lin_1e-4_5e-4", [1e-4, 2e-4, 3e-4, 5e-4]),
        ("lin_0.001_0.005", [0.001, 0.002, 0.003, 0.005]),
        ("cos_0_2", [0, 1 - 0.5**0.5, 1, 2]),
        ("exp_1_16", [1, 2, 4, 16]),
        ({0: 0, 0.5: 4, 1: 1}, [0, 2, 4, 1]),
        ({"1": "1e-3", "0": "5e-3"}, [5e-3, 4e-3, 3e-3, 1e-3]),
        ({0.25: 8, 0.75: 2}, [8, 8, 5, 2]),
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
        "lin_0.000_25",
        "lin_1_2_3",
        {},
        {0: 1},
        {0: 1, 1000: 0},
        {0: 1, -0.5: 0},
        {0: 1, 1: -1},
        {0: 1, 1: float("inf")},
        {0: 1, float("nan"): 0},
        {0: True, 1: 0},
        {0: "lin_1", 1: 0},
        {0: 1, "0.0": 2, 1: 0},
        dict.fromkeys(np.linspace(0, 1, 1001).tolist(), 1),
        -1,
        True,
        None,
        abs,
    ],
)
def test_anything_else_is_refused(bad):
    with pytest.raises(ValidationError):
        TypeAdapter(Schedule).validate_python(bad)


@pytest.mark.parametrize(
    ("meant", "start", "end"), [("lin_0.00025", 0.00025, 0), ("lin_0.000000e+00_25", 0, 25)]
)
def test_digits_in_groups_are_refused_with_both_readings_spelt_out(meant, start, end):
    with pytest.raises(ValidationError) as refusal:
        TypeAdapter(Schedule).validate_python("lin_0.000_25")
    assert meant in str(refusal.value)
    schedule = TypeAdapter(Schedule).validate_python(meant)
    assert [value_at(schedule, 0), value_at(schedule, 1)] == [start, end]


shares = st.integers(0, 1000).map(lambda thousandths: thousandths / 1000)


@given(st.dictionaries(shares, st.floats(0, 1e3), min_size=2, max_size=6), st.floats(0, 1.5))
def test_points_in_any_order_are_joined_by_lines_and_survive_json(points, progress):
    schedule = TypeAdapter(Schedule).validate_python(points)
    expected = np.interp(progress, sorted(points), [points[share] for share in sorted(points)])
    assert value_at(schedule, progress) == pytest.approx(expected, abs=1e-9)
    assert TypeAdapter(Schedule).validate_python(json.loads(json.dumps(schedule))) == schedule


@given(st.sampled_from(["lin", "cos", "exp"]), st.floats(1e-6, 1e3), st.floats(1e-6, 1e3))
def test_a_curve_goes_from_its_start_to_its_end_without_turning(curve, start, end):
    schedule = TypeAdapter(Schedule).validate_python(f"{curve}_{start:.17e}_{end:.17e}")
    values = np.array([value_at(schedule, share) for share in np.linspace(0, 1, 11)])
    assert values[[0, -1]].tolist() == pytest.approx([start, end])
    assert (np.diff(values) * np.sign(end - start) >= -1e-9).all()
