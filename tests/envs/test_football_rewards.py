"""Football's shaped rewards, on made-up scenes with worked numbers. No engine is needed."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from touchline import InputError
from touchline.envs.families.football.rewards import Rewards
from touchline.envs.families.football.scene import HELD, LEFT, NOBODY, RIGHT, Scene

LOOSE = (NOBODY, NOBODY)


def scene(metres, owner=LOOSE, aside=0, motion=(0, 0)):
    """The ball is `metres` from the goal line, with `owner` as (team, player). All is in metres."""
    return Scene(
        left=np.zeros((3, 4)),
        right=np.zeros((2, 4)),
        ball=np.array([1 - metres / 54.4, aside / 83.6, 0, motion[0] / 54.4, motion[1] / 83.6, 0]),
        owner_team=owner[0],
        owner=owner[1],
        controlled=np.array([1, 2]),
        held=np.zeros((2, len(HELD)), bool),
        mode=0,
        goals=(0, 0),
        step=0,
    )


def paid(names, start, moments):
    """Play (metres, owner, goal) moments, and return each one's reward, which both agents get."""
    rewards = Rewards(names, 2)
    rewards.start(start)
    steps = np.array([rewards.pay(scene(metres, owner), goal) for metres, owner, goal in moments])
    np.testing.assert_equal(steps[:, 0], steps[:, 1])
    return steps[:, 0].tolist()


def test_approach_pays_for_ground_only_until_the_goal_is_in_range():
    ours = (LEFT, 1)
    moments = [(26.5, ours, 0), (10, ours, 0), (3, ours, 0), (21.5, ours, 0), (0, LOOSE, 1)]
    assert paid("scoring,approach", scene(31.5), moments) == pytest.approx([0.2, 0.4, 0, -0.2, 1.2])


@pytest.mark.parametrize(
    ("owners", "expected"),
    [
        ([(LEFT, 1), LOOSE, (LEFT, 2), LOOSE, (LEFT, 1)], [0, 0, 0.3, 0, 0]),
        ([(LEFT, 1), LOOSE, (LEFT, 1)], [0, 0, 0]),
        ([(LEFT, 1), (RIGHT, 0), (LEFT, 2), (LEFT, 1)], [0, 0, 0, 0.3]),
    ],
    ids=["only the first", "not to oneself", "not by way of an opponent"],
)
def test_passing_pays_for_a_completed_pass(owners, expected):
    moments = [(20, owner, 0) for owner in owners]
    assert paid("scoring,passing", scene(20), moments) == pytest.approx(expected)


def test_the_kick_off_after_a_goal_against_is_no_pass():
    moments = [(100, (LEFT, 1), 0), (109, LOOSE, -1), (54, (LEFT, 2), 0)]
    assert paid("scoring,passing", scene(20), moments) == [0, -1, 0]


@pytest.mark.parametrize(
    ("kicker", "ball", "expected"),
    [
        ((LEFT, 1), scene(12, motion=(3, 0)), 0.3),
        ((LEFT, 1), scene(9, aside=9, motion=(2, -1.5)), 0.3),  # crosses 2.25 m from the middle
        ((LEFT, 1), scene(9, aside=9, motion=(2, -1)), 0),  # 4.5 m, which is wide
        ((LEFT, 1), scene(9, aside=9, motion=(2, 1.5)), 0),
        ((LEFT, 1), scene(12, motion=(1, 0)), 0),
        ((LEFT, 1), scene(12, motion=(-3, 0)), 0),
        ((LEFT, 1), scene(20, motion=(3, 0)), 0),
        ((LEFT, 1), scene(-1, motion=(3, 0)), 0),
        ((RIGHT, 1), scene(12, motion=(3, 0)), 0),
    ],
    ids=["straight", "angled", "wide", "outwards", "slow", "back", "far", "over", "an opponent's"],
)
def test_shooting_pays_once_for_a_fast_ball_between_the_posts(kicker, ball, expected):
    rewards = Rewards("scoring,shooting", 1)
    rewards.start(scene(20, kicker))
    assert [rewards.pay(ball, 0).item() for _ in range(2)] == [expected, 0]


ATTACKS = st.lists(
    st.tuples(
        st.floats(0, 100),
        st.sampled_from([LOOSE, (LEFT, 1), (LEFT, 2), (RIGHT, 0)]),
        st.just(0),
    ),
    max_size=12,
)


@given(ATTACKS)
def test_every_way_to_a_goal_earns_the_same(attack):
    steps = paid("scoring,approach,passing,shooting", scene(41.5), [*attack, (0, LOOSE, 1)])
    assert sum(steps) == pytest.approx(1 + 1 + 0.3 + 0.3)


@given(ATTACKS)
def test_the_critic_is_told_what_a_goal_would_still_pay(attack):
    rewards = Rewards("scoring,approach,passing,shooting", 2)
    rewards.start(scene(41.5))
    for metres, owner, goal in attack:
        rewards.pay(scene(metres, owner), goal)
    remainder = rewards.team_remainder
    assert rewards.pay(scene(0), 1) == pytest.approx(1 + remainder)


@given(ATTACKS, ATTACKS)
def test_restored_rewards_go_on_as_the_first_ones_do(before, after):
    first, restored = (Rewards("scoring,approach,passing,shooting", 2) for _ in range(2))
    first.start(scene(30))
    for metres, owner, goal in before:
        first.pay(scene(metres, owner), goal)
    restored.load_state_dict(first.state_dict())
    for metres, owner, goal in [*after, (0, LOOSE, 1)]:
        moment = scene(metres, owner)
        np.testing.assert_equal(restored.pay(moment, goal), first.pay(moment, goal))


def test_ground_is_not_paid_for_twice():
    with pytest.raises(InputError, match="progress and approach"):
        Rewards("scoring,progress,approach", 1)
