import subprocess
import sys

import ale_py
import gymnasium as gym
import numpy as np
import pytest
from stable_baselines3.common import atari_wrappers as sb3

from touchline import InputError
from touchline.envs import AtariWrapper, Pool, make_atari_env

gym.register_envs(ale_py)


def fused(env_id, kwargs=None, **options):
    return AtariWrapper(gym.make(env_id, **kwargs or {}), **options)


def play_side_by_side(env_id, steps, kwargs=None, **options):
    """Returns the number of learning episodes, and the scored games."""
    kwargs = kwargs or {}
    with (
        Pool(lambda: fused(env_id, kwargs, **options), seed=3) as fast,
        Pool(
            lambda: make_atari_env(env_id, frame_stack=None, **kwargs, **options), seed=3
        ) as chain,
    ):
        np.testing.assert_array_equal(fast.reset()[0], chain.reset()[0], strict=True)
        ends, games = 0, []
        for actions in np.random.default_rng(0).integers(fast.action_space.n, size=(steps, 1)):
            ours, theirs = fast.step(actions), chain.step(actions)
            assert ours[0].tobytes() == theirs[0].tobytes()
            for result in (ours, theirs):
                result[4][0].pop("seeds", None)
            np.testing.assert_equal(ours[1:], theirs[1:])
            ends += bool(ours[2][0] or ours[3][0])
            games += [info["episode"] for info in ours[4] if "episode" in info]
    return ends, games


@pytest.mark.parametrize(
    ("env_id", "steps", "has_lives"),
    [
        pytest.param("PongNoFrameskip-v4", 1100, False, marks=pytest.mark.slow),
        ("BreakoutNoFrameskip-v4", 700, True),
        ("QbertNoFrameskip-v4", 800, True),
        pytest.param("ALE/SpaceInvaders-v5", 1200, True, marks=pytest.mark.slow),
        pytest.param("ALE/MsPacman-v5", 900, True, marks=pytest.mark.slow),  # no FIRE
    ],
)
def test_equals_the_chain_across_lives_and_games(env_id, steps, has_lives):
    ends, games = play_side_by_side(env_id, steps)
    assert games
    assert (ends > len(games)) == has_lives


@pytest.mark.parametrize(
    "options",
    [
        {"screen_size": 224, "grayscale": False},
        {"screen_size": (40, 52), "frame_skip": 1, "noop_max": 0},
        {"grayscale_before_max": False, "frame_skip": 3, "action_repeat_probability": 0.5},
        {
            "terminal_on_life_loss": False,
            "clip_reward": False,
            "fire_reset": False,
            "frame_skip": 2,
        },
    ],
)
def test_equals_the_chain_under_each_option(options):
    ends, _ = play_side_by_side("BreakoutNoFrameskip-v4", 500, **options)
    assert ends


@pytest.mark.parametrize("cap", [pytest.param(5, marks=pytest.mark.slow), 13, 34, 42])
def test_equals_the_chain_when_games_end_in_noops_fire_or_a_skip(cap):
    _, games = play_side_by_side("BreakoutNoFrameskip-v4", 25, {"max_num_frames_per_episode": cap})
    assert {game["l"] for game in games} == {cap}


def test_in_sb3s_order_it_equals_sb3s_wrapper():
    ours = fused("BreakoutNoFrameskip-v4", grayscale_before_max=False)
    theirs = sb3.AtariWrapper(gym.make("BreakoutNoFrameskip-v4"))
    np.testing.assert_array_equal(ours.reset(seed=1)[0], theirs.reset(seed=1)[0])
    ends = 0
    for action in np.random.default_rng(0).integers(4, size=600):
        mine, other = ours.step(action), theirs.step(action)
        assert mine[1:4] == other[1:4]
        if mine[2]:  # SB3 shows a stale frame at the end of a game
            mine, other, ends = ours.reset(), theirs.reset(), ends + 1
        np.testing.assert_array_equal(mine[0], other[0])
    assert ends > 10


@pytest.mark.parametrize("make", [fused, make_atari_env])
@pytest.mark.parametrize("env_id", ["ALE/Pong-v5", "PongNoFrameskip-v4", "Pong-v4"])
def test_a_step_is_four_frames_whatever_the_id_skips(make, env_id):
    env = make(env_id)
    before = env.reset(seed=0)[1]["episode_frame_number"]
    assert env.step(0)[4]["episode_frame_number"] - before == 4


@pytest.mark.parametrize(
    ("env_id", "expected"), [("ALE/Pong-v5", 0.25), ("PongNoFrameskip-v4", 0.0)]
)
def test_an_ids_sticky_actions_are_kept(env_id, expected):
    env = fused(env_id, {"frameskip": 1}, frame_skip=1)
    env.reset(seed=0)
    stuck = 0
    for _ in range(2000):
        action = 2 if env.state_dict()["held"] != 2 else 3
        env.step(action)
        stuck += env.state_dict()["held"] != action
    assert stuck / 2000 == pytest.approx(expected, abs=0.03)
    assert env.unwrapped.ale.getFloat("repeat_action_probability") == 0


def test_a_time_limit_counts_the_whole_game_in_the_ids_own_steps():
    _, games = play_side_by_side("ALE/Breakout-v5", 120, {"max_episode_steps": 90})
    assert games[0]["l"] == 360


def test_the_default_chain_gives_stacks_channels_first():
    assert make_atari_env("ALE/Pong-v5").reset()[0].shape == (4, 84, 84)
    assert make_atari_env("ALE/Pong-v5", screen_size=224, grayscale=False).reset()[0].shape == (
        12,
        224,
        224,
    )


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: make_atari_env("CartPole-v1"), "not an Atari game"),
        (lambda: fused("CartPole-v1"), "needs an Atari env"),
        (lambda: fused("ALE/Pong-v5", {"frameskip": 3}), "frame_skip"),
        (lambda: fused("ALE/Pong-v5", frame_skip=1), "ambiguous"),
        (lambda: fused("ALE/Pong-v5", {"obs_type": "ram"}), "screen"),
        (
            lambda: AtariWrapper(gym.wrappers.ClipReward(gym.make("ALE/Pong-v5"), 0, 1)),
            "bypass ClipReward",
        ),
    ],
)
def test_what_cannot_work_is_refused(make, message):
    with pytest.raises(InputError, match=message):
        make()


@pytest.mark.slow
def test_starting_envs_is_silent_and_needs_no_torch():
    script = (
        "import sys; from touchline.envs import Pool, make_atari_env\n"
        "make_atari_env('PongNoFrameskip-v4').reset(); Pool('ALE/Pong-v5', 2, workers=2).close()\n"
        "Pool('CartPole-v0').step([0]); assert 'torch' not in sys.modules"
    )
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (result.returncode, result.stdout, result.stderr) == (0, "", "")
