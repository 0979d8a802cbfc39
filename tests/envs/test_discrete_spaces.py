"""Discrete spaces of any integer type, start and shape, and their masks."""

from functools import partial

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces
from toy_envs import Signal

from touchline.envs.format.masks import random_action
from touchline.parts.experience.pipeline import Pipeline

SPACES = [
    spaces.Discrete(3, dtype=np.uint64),
    spaces.Discrete(3, start=2**40, dtype=np.uint64),
    spaces.MultiDiscrete([3], start=np.uint64([2**63 + 1]), dtype=np.uint64),
    spaces.Discrete(100, start=150, dtype=np.uint8),
    spaces.Discrete(3, start=-128, dtype=np.int8),
    spaces.Discrete(3, start=7, dtype=np.uint16),
    spaces.MultiDiscrete([[2, 3], [4, 2]], start=[[1, 0], [0, 9]], dtype=np.uint64),
    spaces.MultiDiscrete([100, 100], start=[-100, 0], dtype=np.int8),
]


def extremes(space):
    return space.start, space.start + (space.nvec if space.shape else space.n) - 1


class Extremes(Signal):
    """Shows the first or the last member, and asserts that each action is in its space."""

    _two_members = staticmethod(extremes)


@pytest.mark.parametrize("space", SPACES, ids=str)
def test_any_integer_type_trains_and_predicts(train, space):
    make = partial(Extremes, space, space)
    for algo in ("ppo", "dqn") if isinstance(space, spaces.Discrete) else ("ppo",):
        action, _ = train(make, algo, n_timesteps=64).model.predict(make().cues[0])
        assert action.dtype == space.dtype
        assert space.contains(action)


@pytest.mark.parametrize("space", SPACES, ids=str)
def test_the_first_and_last_members_are_the_first_and_last_of_the_one_hot(space):
    counts = space.n if isinstance(space, spaces.Discrete) else space.nvec
    raw = np.stack(extremes(space))
    ends = np.cumsum(np.ravel(counts).tolist())
    pipeline = Pipeline(space, None, 1, False)
    eager = pipeline({"observation": raw})["observation"]
    assert eager[0].nonzero().ravel().tolist() == [0, *ends[:-1]]
    assert eager[1].nonzero().ravel().tolist() == (ends - 1).tolist()
    traced = pipeline.traced({"observation": torch.tensor(raw)}, {"observation": None})
    assert torch.equal(traced["observation"], eager)


def mask_for(legal, counts, form):
    """Only the action `legal` is allowed."""
    rows = [
        [np.eye(n, dtype=np.int8)[i] for i, n in zip(*row, strict=True)]
        for row in zip(legal, counts, strict=True)
    ]
    forms = {
        "tuples": lambda: tuple(map(tuple, rows)),
        "lists": lambda: [[flags.tolist() for flags in row] for row in rows],
        "rows": lambda: tuple(map(np.array, rows)),
        "array": lambda: np.array(rows),
        "flat": lambda: np.concatenate([flags for row in rows for flags in row]),
    }
    return forms[form]()


class Board(gym.Env):
    observation_space = spaces.Discrete(2)

    def __init__(self, counts, form):
        self.action_space, self.counts, self.form = spaces.MultiDiscrete(counts), counts, form

    def action_masks(self):
        return mask_for(self.legal, self.counts, self.form)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.legal = self.np_random.integers(self.counts)
        return 0, {}

    def step(self, action):
        assert np.array_equal(action, self.legal)
        return 1, 1.0, False, True, {}


UNEVEN, EVEN = [[2, 3], [4, 2]], [[3, 3], [3, 3]]


@pytest.mark.parametrize(
    ("counts", "form"),
    [
        (UNEVEN, "tuples"),
        (UNEVEN, "lists"),
        (UNEVEN, "flat"),
        (EVEN, "tuples"),
        (EVEN, "rows"),
        (EVEN, "array"),
    ],
)
def test_masks_of_a_two_dimensional_multidiscrete_hold(train, counts, form):
    model = train(partial(Board, counts, form)).model
    first, second = [[1, 2], [0, 1]], [[0, 1], [2, 0]]
    masks = [mask_for(legal, counts, form) for legal in (first, second)]
    assert model.predict(0, action_mask=masks[0])[0].tolist() == first
    if form != "rows":
        assert model.predict([0, 0], action_mask=masks)[0].tolist() == [first, second]


def test_a_random_action_keeps_to_a_two_dimensional_mask():
    legal = [[1, 2], [3, 0]]
    assert (
        random_action(spaces.MultiDiscrete(UNEVEN), mask_for(legal, UNEVEN, "flat")).tolist()
        == legal
    )
