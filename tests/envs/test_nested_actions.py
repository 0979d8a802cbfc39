"""Dict and Tuple actions on their way to an env, and their masks on the way back."""

import re

import gymnasium as gym
import numpy as np
import pytest
import toy_hybrids
from gymnasium import spaces
from gymnasium.utils.env_checker import data_equivalence
from hypothesis import given, settings
from hypothesis import strategies as st
from toy_hybrids import Workshop, flat_mask, nested_mask, right_action

from touchline import InputError
from touchline.envs import Pool
from touchline.envs.format.actions import ActionFormat
from touchline.envs.format.grouping import group_agents
from touchline.envs.format.masks import random_action, read_mask
from touchline.envs.format.spaces import require_action_space
from touchline.envs.format.step_format import Group

LEAVES = st.sampled_from(
    [
        spaces.Discrete(3, start=-7),
        spaces.Discrete(4, start=2**53 - 3),
        spaces.Discrete(3, start=2**24, dtype=np.uint32),
        spaces.MultiDiscrete([[2, 3], [4, 5]], dtype=np.uint8),
        spaces.MultiBinary((2, 2)),
        spaces.Box(-1, 1, ()),
        spaces.Box(-1, 1, (2,), np.float64),
        spaces.Box(0, 5, (2, 1), np.float16),
    ]
)


def nested(parts):
    lists = st.lists(parts, min_size=1, max_size=3)
    return lists.map(spaces.Tuple) | lists.map(
        lambda each: spaces.Dict(list(zip("zya", each, strict=False)))
    )


@settings(max_examples=40)
@given(nested(st.recursive(LEAVES, nested, max_leaves=3)))
def test_packing_loses_nothing(space):
    space.seed(0)
    packing = ActionFormat(space)
    actions = [space.sample(), space.sample()]
    packed = packing.pack(actions, (2,))
    # Gymnasium's own batching is the oracle.
    expected = gym.vector.utils.create_empty_array(space, 2)
    expected = gym.vector.utils.concatenate(space, actions, expected)
    assert data_equivalence(packing.unpack(packed), expected, exact=True)
    assert np.array_equal(packing.pack(expected, (2,)), packed)
    assert packing.for_env(packed[1]) in space


@pytest.mark.parametrize("workers", [None, 1])
def test_a_pool_hands_each_env_its_own_action(workers):
    with Pool(Workshop, 2, seed=0, workers=workers) as pool:
        observations, _ = pool.reset()
        for _ in range(6):
            actions = [right_action(int(cue)) for cue in observations.argmax(1)]
            observations, rewards, *_ = pool.step(actions)
            assert rewards.tolist() == [5, 5]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"move": 0.5}, "takes whole numbers"),
        ({"aim": [0, 0]}, "'aim' of shape (1, 1, 2), got (1, 2)"),
        ({"arm": (0,)}, "The action['arm'] must be a tuple of 2 parts"),
        ({"mvoe": 0}, "must be a dict of ['move', 'aim', 'arm']"),
    ],
)
def test_a_pool_refuses_an_action_that_does_not_fit(change, message):
    with Pool(Workshop) as pool, pytest.raises(InputError, match=re.escape(message)):
        pool.step([right_action(0) | change])


def test_a_list_of_a_tuples_parts_is_not_taken_for_a_list_of_envs():
    packing = ActionFormat(spaces.Tuple([spaces.Discrete(9), spaces.Discrete(9)]))
    assert packing.pack(([1, 2], [3, 4]), (2,)).tolist() == [[1, 3], [2, 4]]
    assert packing.pack([(1, 2), (3, 4)], (2,)).tolist() == [[1, 2], [3, 4]]
    with pytest.raises(InputError, match="a list with a dict or tuple for each env"):
        packing.pack([[1, 2], [3, 4]], (2,))


def deep(levels):
    return spaces.Tuple([deep(levels - 1)]) if levels else spaces.Discrete(2)


@pytest.mark.parametrize(
    ("space", "message"),
    [
        (deep(9), "nested 8 deep"),
        (spaces.Tuple([spaces.Discrete(2)] * 257), "257 parts, and may have 256"),
        (spaces.Dict(say=spaces.Text(3)), "Text actions (at 'say') are not supported"),
        (spaces.Dict(), "The action space Dict() is empty"),
        (spaces.Dict({"a.0": deep(0), "a": deep(1)}), "parts of the action would both be named"),
        (spaces.Tuple([spaces.Discrete(2, start=2**53)]), "within 2**53 of zero"),
        (spaces.Tuple([spaces.Discrete(2**24 + 1)]), "2**24 options"),
    ],
)
def test_the_limits(space, message):
    require_action_space(deep(8))
    require_action_space(spaces.Tuple([spaces.Discrete(2)] * 256))
    with pytest.raises(InputError, match=re.escape(message)):
        require_action_space(space)


@pytest.mark.parametrize(
    ("mask", "envs", "expected"),
    [
        (nested_mask(0), None, [[1, 0, 1, 1, 1, 1, 0, 1]]),
        ([1, 0, 1, 1, 1, 1, 0, 1], None, [[1, 0, 1, 1, 1, 1, 0, 1]]),
        ({"arm": [[0, 1, 1, 1, 0], None], "move": [0, 0, 1]}, None, [[0, 0, 1, 0, 1, 1, 1, 0]]),
        ({"arm": [0, 1, 1, 1, 0]}, None, [[1, 1, 1, 0, 1, 1, 1, 0]]),
        ([nested_mask(1), nested_mask(2)], 2, [flat_mask(1), flat_mask(2)]),
        (
            {"move": np.array([[0, 1, 0], [0, 0, 0]]), "_move": np.array([True, False])},
            2,
            [[0, 1, 0, 1, 1, 1, 1, 1], [1] * 8],
        ),
    ],
)
def test_each_form_of_a_mask(mask, envs, expected):
    flags = read_mask(mask, toy_hybrids.action_space(), envs)
    assert flags.tolist() == np.ravel(expected).astype(bool).tolist()


@pytest.mark.parametrize(
    ("mask", "message"),
    [
        ({"mvoe": [1, 1, 1]}, "has ['mvoe'], but the action's parts are"),
        ({"move": [1, 1]}, "mask['move'] must be shaped (3,), and has 2"),
        ({"aim": [1, 1]}, "mask['aim'] is for a Box"),
        ({"arm": (None, [1, 1])}, "mask['arm'][1] is for a MultiBinary"),
        ({"arm": ([1] * 5,)}, "has 1 parts, and the action has 2"),
        ([1] * 12, "must be shaped (8,), and has 12"),
    ],
)
def test_a_mask_that_does_not_fit_is_refused(mask, message):
    with pytest.raises(InputError, match=re.escape(message)):
        read_mask(mask, toy_hybrids.action_space())


def test_random_actions_keep_to_the_mask():
    space = toy_hybrids.action_space()
    space.seed(0)
    drawn = np.array([random_action(space, flat_mask(1).astype(bool)) for _ in range(40)])
    actions = ActionFormat(space).unpack(drawn)
    assert set(actions["move"]) == {-1, 0}
    assert set(actions["arm"][0][:, 1]) == {11, 12}


def test_agents_whose_parts_are_in_another_order_do_not_share_a_policy():
    parts = [("a", spaces.Discrete(2)), ("b", spaces.Discrete(3))]
    singles = {
        name: Group((name,), spaces.Discrete(2), spaces.Dict(order))
        for name, order in [("x_0", parts), ("x_1", parts[::-1]), ("x_2", parts)]
    }
    groups = group_agents(singles, True).values()
    assert [group.agents for group in groups] == [("x_0", "x_2"), ("x_1",)]
