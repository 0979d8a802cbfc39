"""Football on the real engine, held to gfootball's own wrappers. Skipped without the engine."""

import subprocess
import sys
from importlib.util import find_spec

import av
import numpy as np
import pytest

import touchline
from touchline import InputError
from touchline.envs import Pool
from touchline.envs.families.football import installation
from touchline.envs.families.football.env import FootballEnv
from touchline.envs.families.football.scene import ACTIONS
from touchline.envs.format.step_format import Needs
from touchline.envs.pool.array_pool import ArrayPool
from touchline.envs.recipe import EnvRecipe

needs_engine = pytest.mark.skipif(
    not find_spec("gfootball_engine"), reason="gfootball is not installed: make football"
)
THREE_ON_ONE = "academy_3_vs_1_with_keeper"


@pytest.fixture
def football():
    made = []
    yield lambda *args, **kwargs: made.append(FootballEnv(*args, **kwargs)) or made[-1]
    for env in made:
        env.close()


def attack(env, generator):
    """Mostly runs at the goal and shoots, so that there are goals, checkpoints and stoppages."""
    is_close = env.match.scene.ball[0] > 0.75
    plan = ACTIONS.index("shot" if is_close else "right")
    return {
        agent: plan if generator.random() < 0.8 else generator.integers(19) for agent in env.agents
    }


def stall(env, generator):
    return dict.fromkeys(env.agents, 0)


@needs_engine
@pytest.mark.parametrize(
    ("scenario", "agents", "seeds", "steps", "strategy"),
    [
        pytest.param(THREE_ON_ONE, 3, range(4), 400, attack, marks=pytest.mark.slow),
        (THREE_ON_ONE, 1, [2**31 + 1], 400, attack),
        ("academy_empty_goal_close", 1, range(3), 400, attack),
        ("academy_empty_goal", 2, [0], 401, stall),
        ("academy_corner", 10, [1], 60, stall),
        pytest.param("academy_counterattack_easy", 4, [0], 100, attack, marks=pytest.mark.slow),
        pytest.param("11_vs_11_stochastic", 11, [0, 2], 60, stall, marks=pytest.mark.slow),
        pytest.param("5_vs_5", 2, [3], 400, attack, marks=pytest.mark.slow),
    ],
)
def test_observations_rewards_and_ends_are_gfootballs_own(
    football, scenario, agents, seeds, steps, strategy
):
    from gfootball.env import create_environment

    env, goals = football(scenario, num_agents=agents, representation="simple115v2"), 0
    for seed in seeds:
        oracle = create_environment(
            scenario,
            representation="simple115v2",
            rewards="scoring,checkpoints",
            number_of_left_players_agent_controls=agents,
            other_config_options={"game_engine_random_seed": seed, "episode_number": seed // 2},
        )
        np.testing.assert_array_equal(
            list(env.reset(seed=seed)[0].values()), np.atleast_2d(oracle.reset())
        )
        generator = np.random.default_rng(seed)
        for _ in range(steps):
            actions = strategy(env, generator)
            observations, rewards, terminated, truncated, infos = env.step(actions)
            expected, expected_rewards, done, info = oracle.step(
                [int(action) for action in actions.values()]
            )
            np.testing.assert_array_equal(list(observations.values()), np.atleast_2d(expected))
            np.testing.assert_allclose(list(rewards.values()), expected_rewards, atol=1e-6)
            assert (terminated["player_0"] or truncated["player_0"]) == done
            assert infos["player_0"]["score_reward"] == info["score_reward"]
            goals += info["score_reward"] > 0
            if done:
                assert infos["player_0"]["is_success"] == (info["score_reward"] > 0)
                assert truncated["player_0"] == (env.match.scene.step == 400)
                break
        oracle.close()
    assert goals or scenario != "academy_empty_goal_close"


@needs_engine
def test_every_scenario_plays_within_its_spaces(football):
    for scenario in installation.scenario_names():
        env = football(scenario, render_mode="rgb_array")
        env.reset(seed=0)
        observations, *_, infos = env.step(dict.fromkeys(env.agents, 5))
        assert all(
            env.observation_space(agent).contains(seen) for agent, seen in observations.items()
        )
        assert env.state_space.contains(env.state())
        assert infos["player_0"]["action_mask"][:9].all()
        assert env.render().shape == (600, 880, 3)
        env.close()


@needs_engine
def test_the_relative_view_and_the_masks_at_the_start_of_three_on_one(football):
    env = football(THREE_ON_ONE)
    observations, infos = env.reset(seed=0)
    for _ in range(3):
        observations, *_, infos = env.step(dict.fromkeys(env.agents, 0))
    scene = env.match.scene
    assert (scene.owner_team, scene.owner, scene.controlled.tolist()) == (0, 1, [1, 2, 3])
    holder, winger = observations["player_0"], observations["player_1"]
    assert (holder[5], winger[5]) == (1, 0)
    metres = (scene.ball[:2] - scene.left[2, :2]) * (54.4, 83.6)
    np.testing.assert_allclose(winger[16:19] * 20, [*metres, np.linalg.norm(metres)], rtol=1e-5)
    distances = winger[23 : 23 + 3 * 7].reshape(3, 7)[:, 2] * 20
    expected = np.linalg.norm(
        (scene.left[[1, 3, 0], :2] - scene.left[2, :2]) * (54.4, 83.6), axis=1
    )
    np.testing.assert_allclose(distances, expected, rtol=1e-5)
    legal = {
        agent: {ACTIONS[a] for a in np.flatnonzero(info["action_mask"]) if a > 8}
        for agent, info in infos.items()
    }
    assert legal["player_0"] == {
        "long_pass",
        "high_pass",
        "short_pass",
        "shot",
        "sprint",
        "dribble",
    }
    assert legal["player_1"] == {"sprint"}


def trajectory(pool, steps):
    seen, generator = [], np.random.default_rng(0)
    for _ in range(steps):
        pool.arrays["player"].actions[:] = generator.choice([5, 5, 11, 12, 13], (pool.n_envs, 3))
        seen.append(
            (
                pool.step().episodes,
                {name: array.copy() for name, array in pool.arrays.lasting().items()},
            )
        )
    return seen


@needs_engine
@pytest.mark.slow
def test_a_seed_decides_the_trajectory_and_a_snapshot_continues_it():
    make, needs = EnvRecipe(f"football/{THREE_ON_ONE}").factory(), Needs(state="state")
    with ArrayPool(make, 2, 3, needs=needs) as first, ArrayPool(make, 2, 3, 2, needs) as second:
        played = trajectory(first, 120)
        assert sum(len(episodes) for episodes, _ in played) > 1
        np.testing.assert_equal(trajectory(second, 120), played)
        second.reset(50)
        assert not np.array_equal(
            trajectory(second, 20)[-1][1]["state.observation"], played[19][1]["state.observation"]
        )
        assert second.load_state_dict(first.state_dict()) == []
        np.testing.assert_equal(trajectory(second, 120), trajectory(first, 120))


@needs_engine
@pytest.mark.slow
def test_a_team_trains_is_scored_by_wins_and_is_filmed_without_importing_gym(train):
    run = train(
        f"football/{THREE_ON_ONE}",
        "rmappo",
        eval_freq=10**6,
        eval_episodes=2,
        n_eval_envs=1,
        vec_env="dummy",
    )
    assert run.summary["last_evaluation"]["success_rate"] in (0, 0.5, 1)
    assert touchline.load(run.path).agents == ["player_0", "player_1", "player_2"]
    arguments = ["video", str(run.path), "-o", "a.mp4", "-n", "5"]
    film = f"from touchline.cli import main; import sys; main({arguments})"
    subprocess.run([sys.executable, "-c", film + "; assert 'gym' not in sys.modules"], check=True)
    with av.open("a.mp4") as video:
        frames = [frame.to_ndarray(format="rgb24") for frame in video.decode(video=0)]
    assert len(frames) == 6
    assert np.median(frames[0], (0, 1)).argmax() == 1  # grass


@needs_engine
@pytest.mark.slow
def test_the_engines_own_view_is_filmed_without_a_display():
    words = [
        "video",
        "--env",
        "football/academy_empty_goal_close",
        "--env-kwargs",
        "view:3d",
        "-n",
        "1",
        "-o",
        "a.mp4",
    ]
    subprocess.run([sys.executable, "-m", "touchline", *words], check=True)
    with av.open("a.mp4") as video:
        frame = list(video.decode(video=0))[-1].to_ndarray(format="rgb24")
    assert frame.shape[1] == 1280
    assert np.median(frame[400:], (0, 1)).argmax() == 1


@needs_engine
@pytest.mark.parametrize(
    ("scenario", "kwargs", "message"),
    [
        ("academy_3v1_with_keeper", {}, f"Did you mean '{THREE_ON_ONE}'"),
        (THREE_ON_ONE, {"num_agents": 5}, "from 1 to 4"),
        (THREE_ON_ONE, {"rewards": "checkpoints"}, "rewards must be"),
        (THREE_ON_ONE, {"representation": "raw"}, "relative or simple115v2"),
        (THREE_ON_ONE, {"agents": 2}, "agents"),
    ],
)
def test_bad_arguments_are_named(scenario, kwargs, message):
    with pytest.raises(InputError, match=message):
        Pool(f"football/{scenario}", env_kwargs=kwargs)


def test_without_the_engine_the_error_says_how_to_get_it(monkeypatch):
    monkeypatch.setattr("importlib.util.find_spec", lambda name: None)
    with pytest.raises(InputError, match="make football"):
        Pool(f"football/{THREE_ON_ONE}")


@pytest.mark.parametrize(
    "library", [b"\0libboost_python311.so.1.74.0\0", b"libboost_python3-py311.so"]
)
def test_an_engine_for_another_python_is_recognised(library):
    assert installation.python_mismatch(library, (3, 11)) is None
    assert "for Python 3.11, and this is Python 3.12" in installation.python_mismatch(
        library, (3, 12)
    )


@needs_engine
def test_progress_adds_up_to_the_distance_from_the_goal_whatever_the_way(football):
    env, goals = football("academy_empty_goal_close", rewards="scoring,progress"), 0
    for seed in range(4):
        env.reset(seed=seed)
        total, generator, last_held = 0, np.random.default_rng(seed), (0.77, 0)
        while env.agents:
            _, rewards, *_, infos = env.step(attack(env, generator))
            total += rewards["player_0"]
            last_held = env.match.scene.ball[:2] if env.match.scene.owner_team == 0 else last_held
        won = infos["player_0"]["is_success"]
        left = 0 if won else np.hypot((1 - last_held[0]) * 54.4, last_held[1] * 83.6)
        assert total == pytest.approx(won + (0.23 * 54.4 - left) / 25, abs=1e-3)
        goals += won
    assert goals


@needs_engine
def test_a_snapshot_continues_an_episode_step_for_step():
    env = FootballEnv(THREE_ON_ONE, rewards="scoring,checkpoints,progress")
    env.reset(seed=0)
    run_right = dict.fromkeys(env.agents, ACTIONS.index("right"))
    for _ in range(3):
        env.step(run_right)
    state = env.state_dict()
    played = [env.step(run_right) for _ in range(5)]
    env.reset(seed=1)
    env.load_state_dict(state)
    np.testing.assert_equal([env.step(run_right) for _ in range(5)], played)
    env.close()
