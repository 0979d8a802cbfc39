import gymnasium as gym
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from toy_envs import Arcade

from touchline import InputError
from touchline.envs import (
    ClipRewardEnv,
    EpisodicLifeEnv,
    FireResetEnv,
    FrameStack,
    MaxAndSkipEnv,
    NoopResetEnv,
    Pool,
    WarpFrame,
)


def frames_in(screen):
    return np.flatnonzero(screen[0]).tolist()


def test_noops_cover_one_to_the_maximum_and_follow_the_seed():
    env = NoopResetEnv(Arcade(), noop_max=4)
    counts = [frames_in(env.reset(seed=seed)[0])[0] for seed in range(60)]
    assert set(counts) == {1, 2, 3, 4}
    assert set(env.unwrapped.actions) == {0}
    assert counts == [frames_in(env.reset(seed=seed)[0])[0] for seed in range(60)]


def test_a_game_that_ends_during_the_noops_is_really_reset():
    env = NoopResetEnv(Arcade(ends_at=3), noop_max=30)
    for seed in range(20):
        screen, _ = env.reset(seed=seed)
        assert frames_in(screen) == [env.unwrapped.frame]
        assert env.unwrapped.frame < 3
        assert screen[1, 0] == env.unwrapped.games


@pytest.mark.parametrize(
    ("skip", "frames", "reward"), [(1, [1], 5), (2, [1, 2], 10), (4, [3, 4], 15)]
)
def test_a_skip_sums_rewards_and_pools_the_last_two_frames(skip, frames, reward):
    env = MaxAndSkipEnv(Arcade(points=(1, 2, 4, 5)), skip)
    env.reset()
    screen, total, *_ = env.step(2)
    assert (frames_in(screen), total, env.unwrapped.actions) == (frames, reward, [2] * skip)


@pytest.mark.parametrize(("ends_at", "frames"), [(5, [5]), (6, [6]), (7, [7]), (8, [7, 8])])
def test_a_game_that_ends_inside_a_skip_shows_no_stale_frame(ends_at, frames):
    env = MaxAndSkipEnv(Arcade(ends_at))
    env.reset()
    env.step(0)
    screen, _, terminated, *_ = env.step(0)
    assert (frames_in(screen), terminated) == (frames, True)


def test_a_lost_life_ends_the_episode_but_not_the_game():
    env = EpisodicLifeEnv(Arcade(deaths=(2,)))
    env.reset()
    assert [env.step(1)[2] for _ in range(2)] == [False, True]
    screen, _ = env.reset()
    assert (frames_in(screen), screen[1, 0]) == ([3], 1)


@pytest.mark.parametrize(("ends_at", "steps", "seed"), [(3, 2, None), (60, 2, 0), (60, 1, None)])
def test_other_resets_start_a_new_game(ends_at, steps, seed):
    """The game ends on the no-op after a lost life; a seed is given; no life was lost."""
    env = EpisodicLifeEnv(Arcade(ends_at, deaths=(2,)))
    env.reset()
    for _ in range(steps):
        env.step(0)
    screen, _ = env.reset(seed=seed)
    assert (frames_in(screen), screen[1, 0]) == ([0], 2)


@pytest.mark.parametrize(
    ("meanings", "pressed"),
    [(("NOOP", "FIRE", "UP"), [1, 2]), (("NOOP", "FIRE"), [1]), (("NOOP", "UP", "DOWN"), [])],
)
def test_fire_is_pressed_where_there_is_one(meanings, pressed):
    env = FireResetEnv(Arcade(meanings=meanings))
    assert frames_in(env.reset()[0]) == [len(pressed)]
    assert env.unwrapped.actions == pressed


def test_rewards_become_their_sign():
    assert [ClipRewardEnv(Arcade()).reward(value) for value in (-7, -0.1, 0, 0.1, 400)] == [
        -1,
        -1,
        0,
        1,
        1,
    ]


def test_three_lives_of_five_points_are_one_game_that_scores_15():
    def make():
        return ClipRewardEnv(EpisodicLifeEnv(Arcade(ends_at=12, deaths=(4, 8), points=(2, 6, 10))))

    with Pool(make) as pool:
        steps = [pool.step([0]) for _ in range(10)]
    assert sum(step[1][0] for step in steps) == 3
    assert sum(step[2][0] for step in steps) == 3
    assert [step[4][0]["episode"] for step in steps if "episode" in step[4][0]] == [
        {"r": 15, "l": 12}
    ]


class Picture(gym.Env):
    def __init__(self, picture):
        self.picture = picture
        self.observation_space = gym.spaces.Box(0, 255, picture.shape, picture.dtype)

    def reset(self, *, seed=None, options=None):
        return self.picture, {}


@pytest.mark.parametrize(("width", "height"), [(84, 84), (224, 224), (30, 50)])
def test_warping_keeps_the_order_of_sides_and_of_channels(width, height):
    red = np.full((210, 160, 3), (255, 0, 0), np.uint8)
    for grayscale, pixel in (
        (True, [76]),
        (False, [255, 0, 0]),
    ):  # 0.299 x 255; as blue it would be 29
        env = WarpFrame(Picture(red), width, height, grayscale)
        frame, _ = env.reset()
        assert frame.shape == env.observation_space.shape == (height, width, len(pixel))
        assert (frame == pixel).all()


def test_warping_averages_over_areas():
    picture = np.random.default_rng(0).integers(256, size=(20, 12), dtype=np.uint8)
    frame, _ = WarpFrame(Picture(picture), width=3, height=4).reset()
    np.testing.assert_allclose(frame[..., 0], picture.reshape(4, 5, 3, 4).mean((1, 3)), atol=0.51)


@pytest.mark.parametrize(
    "make",
    [
        lambda: WarpFrame(Arcade(), grayscale=False),
        lambda: WarpFrame(Arcade(), width=0),
        lambda: WarpFrame(gym.make("CartPole-v1")),
        lambda: NoopResetEnv(Arcade(), 0),
        lambda: MaxAndSkipEnv(Arcade(), 2.5),
        lambda: FrameStack(Arcade(), 0),
    ],
)
def test_impossible_arguments_are_refused(make):
    with pytest.raises(InputError):
        make()


@given(size=st.integers(1, 5), steps=st.integers(0, 8))
def test_stacks_hold_the_latest_frames_and_never_change(size, steps):
    env = FrameStack(Arcade(), size)
    stacks = [env.reset()[0]] + [env.step(0)[0] for _ in range(steps)]
    for step, stack in enumerate(stacks):
        assert [frames_in(frame)[0] for frame in np.asarray(stack)] == [
            max(step - age, 0) for age in range(size)
        ][::-1]
        assert stack.shape == env.observation_space.shape == (size, 2, 64)


def test_stacks_share_their_frames_and_become_tensors_in_one_call():
    env = FrameStack(Arcade(), 4)
    env.reset()
    first, second = env.step(0)[0], env.step(0)[0]
    assert all(a is b for a, b in zip(first.frames[1:], second.frames[:-1], strict=True))
    for convert in (torch.from_dlpack, torch.as_tensor):
        tensor = convert(second)
        assert tensor.dtype == torch.uint8
        np.testing.assert_array_equal(tensor, np.asarray(second))


def test_colour_stacks_are_channels_first():
    stack, _ = FrameStack(Picture(np.full((5, 7, 3), (1, 2, 3), np.uint8)), 2).reset()
    assert stack.shape == (6, 5, 7)
    assert stack[:, 0, 0].tolist() == [1, 2, 3, 1, 2, 3]
