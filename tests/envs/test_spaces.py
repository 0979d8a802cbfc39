import json

import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.utils.env_checker import data_equivalence
from hypothesis import given
from hypothesis import strategies as st

from touchline import InputError
from touchline.envs.format.spaces import Leaves, space_from_data, space_to_data

shapes = st.lists(st.integers(1, 3), max_size=3).map(tuple)
leaves = st.one_of(
    st.builds(spaces.Discrete, st.integers(1, 9), start=st.integers(-3, 3)),
    st.builds(spaces.MultiBinary, st.integers(1, 4) | shapes.filter(len)),
    st.builds(spaces.MultiDiscrete, st.lists(st.integers(1, 5), min_size=1, max_size=3)),
    st.builds(spaces.Box, st.just(0), st.just(255), shapes, st.just(np.uint8)),
    st.builds(
        spaces.Box,
        st.just(-np.inf),
        st.just(0.1),
        shapes,
        st.sampled_from([np.float32, np.float64]),
    ),
    st.just(spaces.Box(np.float32([-np.inf, 0.3]), np.float32([1.7, np.inf]))),
)
nested = st.recursive(
    leaves,
    lambda parts: (
        st.lists(parts, min_size=1, max_size=3).map(spaces.Tuple)
        | st.dictionaries(st.text("abc", min_size=1), parts, min_size=1, max_size=3).map(
            lambda named: spaces.Dict(list(named.items()))
        )
    ),
    max_leaves=6,
)


@given(nested)
def test_a_space_survives_json_with_its_order(space):
    restored = space_from_data(json.loads(json.dumps(space_to_data(space))))
    assert restored == space
    assert list(Leaves(restored).spaces) == list(Leaves(space).spaces)


@given(nested)
def test_join_undoes_split(space):
    space.seed(0)
    observation, flat = space.sample(), Leaves(space)
    assert data_equivalence(flat.join(flat.split(observation)), observation, exact=True)


def test_keys_that_would_clash_are_refused():
    leaf = spaces.Discrete(2)
    with pytest.raises(InputError, match=r"a\.b"):
        Leaves(spaces.Dict({"a.b": leaf, "a": spaces.Dict(b=leaf)}))
