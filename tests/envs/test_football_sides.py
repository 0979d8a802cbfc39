"""Football with agents in both teams, held to gfootball's own mirroring."""

from contextlib import closing
from importlib.util import find_spec

import numpy as np
import pytest
from broken_runs import broken, resume
from run_contents import contents_of
from toy_callbacks import Mishap

import touchline
from touchline import InputError
from touchline.envs.families.football.env import FootballEnv
from touchline.envs.families.football.scene import ACTIONS, HELD

pytestmark = pytest.mark.skipif(
    not find_spec("gfootball_engine"), reason="gfootball is not installed: make football"
)
SHORT = "academy_empty_goal_close"


def right_attacks(env, generator):
    """The right team mostly runs at the goal and shoots. The left leaves the way free."""
    is_close = env.match.scenes[1].ball[0] > 0.75
    plans = {"left": "top", "right": "shot" if is_close else "right"}
    return {
        agent: ACTIONS.index(plans[agent.partition("_")[0]])
        if generator.random() < 0.9
        else int(generator.integers(19))
        for agent in env.agents
    }


@pytest.mark.parametrize(
    ("scenario", "agents", "seed", "steps"),
    [
        ("1_vs_1_easy", 1, 0, 160),
        pytest.param("5_vs_5", 2, 3, 150, marks=pytest.mark.slow),
    ],
)
def test_both_teams_see_do_and_earn_what_gfootballs_do(scenario, agents, seed, steps):
    from gfootball.env import create_environment

    oracle = create_environment(
        scenario,
        representation="simple115v2",
        rewards="scoring,checkpoints",
        number_of_left_players_agent_controls=agents,
        number_of_right_players_agent_controls=agents,
        other_config_options={"game_engine_random_seed": seed, "episode_number": seed // 2},
    )
    env = FootballEnv(scenario, num_agents=agents, representation="simple115v2", both_sides=True)
    with closing(oracle), closing(env):
        np.testing.assert_array_equal(list(env.reset(seed=seed)[0].values()), oracle.reset())
        generator = np.random.default_rng(seed)
        for _ in range(steps):
            actions = right_attacks(env, generator)
            observations, rewards, _, _, infos = env.step(actions)
            expected, expected_rewards, _, info = oracle.step(list(actions.values()))
            np.testing.assert_array_equal(list(observations.values()), expected)
            raw = oracle.unwrapped.observation()
            held = np.concatenate([scene.held for scene in env.match.scenes])
            np.testing.assert_array_equal(held, [each["sticky_actions"] for each in raw])
            assert held.shape[1] == len(HELD)
            assert infos["right_0"]["score_reward"] == -info["score_reward"]
            np.testing.assert_allclose(list(rewards.values()), expected_rewards, atol=1e-6)
        left_goals, right_goals = raw[0]["score"]
        assert infos["left_0"]["is_success"] == (left_goals > right_goals)
        assert infos["right_0"]["is_success"] == (right_goals > left_goals)
        assert right_goals or scenario == "5_vs_5"


def test_builtin_plays_as_the_bot_of_the_usual_env_does():
    scenario = "academy_3_vs_1_with_keeper"
    with (
        closing(FootballEnv(scenario)) as usual,
        closing(FootballEnv(scenario, both_sides=True)) as both,
    ):
        assert both.possible_agents == ["left_0", "left_1", "left_2", "right_0", "right_1"]
        usual.reset(seed=0)
        both.reset(seed=0)
        while usual.agents:
            expected, *_ = usual.step(dict.fromkeys(usual.agents, 5))
            actions = {a: 5 if a.startswith("left") else both.builtin_action for a in both.agents}
            observations, *_ = both.step(actions)
            np.testing.assert_array_equal(observations["left_0"], expected["player_0"])
        assert not both.agents


def test_pixels_are_refused():
    with pytest.raises(InputError, match="cannot be turned round"):
        FootballEnv(SHORT, representation="pixels", both_sides=True)


@pytest.mark.slow
def test_self_play_resumes_exactly_and_its_model_plays_the_bot():
    def train(**options):
        settings = {"n_envs": 1, "n_steps": 16, "n_epochs": 1, "eval_freq": 0, "verbose": 0}
        return touchline.train(
            "mappo", "football/1_vs_1_easy", self_play=True, seed=0, **settings | options
        )

    whole = train(n_timesteps=48, callbacks=[Mishap()])
    resumed = resume(broken(train, n_timesteps=48, at=30, save_freq=22))
    assert resumed.summary["exact"]
    assert contents_of(resumed.path) == contents_of(whole.path)
    assert whole.model.agents == ["left_0", "right_0"]
    (pair,) = touchline.match([whole, "builtin"], games=2).pairs
    assert pair.games == 2
    assert not pair.by_returns
