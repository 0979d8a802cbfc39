import contextlib
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from touchline.base import plain_data
from touchline.settings.expressions import parse_expression, parse_flag_value

data = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.text(),
    lambda inner: (
        st.lists(inner, max_size=4)
        | st.tuples(inner)
        | st.dictionaries(st.text() | st.integers(), inner, max_size=4)
    ),
    max_leaves=12,
)


def test_the_zoos_form():
    text = (
        " dict( log_std_init=-2, ortho_init=False,\n"
        " activation_fn=nn.ReLU, net_arch=dict(pi=[], vf=[256, 256]), ) "
    )
    expected = {"log_std_init": -2, "ortho_init": False, "activation_fn": "nn.ReLU"}
    assert parse_expression(text) == expected | {"net_arch": {"pi": [], "vf": [256, 256]}}


@given(data)
def test_reads_back_whatever_python_prints(value):
    assert parse_expression(repr(value)) == value


@given(data)
def test_stored_arguments_keep_their_types(value):
    assert repr(plain_data.decode(json.loads(json.dumps(plain_data.encode(value))))) == repr(value)


@pytest.mark.parametrize("text", ["1/3", "2**5", "np.pi", "2*np.pi", "-np.inf"])
def test_arithmetic_in_a_flag_is_refused_and_not_passed_on_as_text(text):
    with pytest.raises(ValueError, match=r"not (evaluated|allowed)"):
        parse_flag_value(text)


@given(
    st.text()
    | st.lists(st.sampled_from([*"()[]{},=:.-*'1e_a \n\0", "dict(", "lambda "])).map("".join)
)
def test_any_text_gives_data_or_a_value_error(text):
    for parse in (parse_expression, parse_flag_value):
        with contextlib.suppress(ValueError):
            assert isinstance(parse(text), None | int | float | str | list | tuple | dict)


@pytest.mark.parametrize(
    "text",
    [
        "open('made', 'w')",
        "dict(a=open('made', 'w'))",
        "dict(a=open('made', 'w').name)",
        "dict(**{'a': 1})",
        "dict([('a', 1)])",
        "dict(a=1, a=2)",
        "{'a': 1, **b}",
        "[64] * 2",
        "lambda: 0",
        "[x for x in y]",
        "f'{a}'",
        "[" * 1000 + "]" * 1000,
        "[" * 30 + "]" * 30,
        "-" * 9000 + "1",
        "a." * 4000 + "a",
        "1" * 20_000,
    ],
    ids=lambda text: text[:30],
)
def test_anything_else_is_refused_and_nothing_runs(text, tmp_path):
    with pytest.raises(ValueError):
        parse_expression(text)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("3e-4", 3e-4),
        ("lin_3e-4", "lin_3e-4"),
        ("'lin_3e-4'", "lin_3e-4"),
        ("true", True),
        ("False", False),
        ("no", False),
        ("None", None),
        ("none", "none"),
        ("(3,4)", (3, 4)),
        ("maps/big-1.txt", "maps/big-1.txt"),
        ("4x4", "4x4"),
        ("0,99", "0,99"),
        ("[64,64]", [64, 64]),
        ("dict(a=1)", {"a": 1}),
    ],
)
def test_flag_values(text, value):
    assert parse_flag_value(text) == value
