"""The step format by itself: what it costs to import, and which numbers it refuses."""

import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from touchline.envs.format.bad_numbers import find_bad_number

LARGEST = float(np.finfo(np.float32).max)


def test_the_format_loads_no_heavy_package():
    program = (
        "import sys\n"
        "from touchline.envs.format import grouping, masks, spaces, step_format\n"
        "heavy = {'torch', 'cv2', 'ale_py', 'pettingzoo', 'av'} & set(sys.modules)\n"
        "assert not heavy, heavy\n"
    )
    subprocess.run([sys.executable, "-c", program], check=True)


@pytest.mark.filterwarnings("error")
@settings(max_examples=150, derandomize=True, deadline=None)
@given(arrays(st.sampled_from([np.float16, np.float32, np.float64]), (2, 1, 3)))
def test_the_first_number_that_float32_cannot_hold_is_found(array):
    bad = [index for index, value in np.ndenumerate(array) if not abs(float(value)) <= LARGEST]
    found = find_bad_number([("x", array)])
    assert (found.position if found else None) == (bad[0] if bad else None)


def test_a_long_array_is_searched_too():
    array = np.zeros((2, 1, 20_000))
    assert find_bad_number([("x", array)]) is None
    array[1, 0, 7] = -1e39
    assert find_bad_number([("x", array)]) == (
        "x is -1e+39, which is too large for float32",
        (1, 0, 7),
    )
