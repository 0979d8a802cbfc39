"""Scores and critics under wrappers, and wrappers that are functions."""

import json
from functools import partial

import numpy as np
import pytest
import supersuit
import toy_wrappers
from toy_teams import Relay

import touchline
from touchline import InputError
from touchline.envs import Pool
from touchline.envs.pool.array_pool import ArrayPool
from touchline.envs.recipe import EnvRecipe

RPS = "pettingzoo/pettingzoo.classic.rps_v2"
PISTONBALL = "pettingzoo/pettingzoo.butterfly.pistonball_v6"
PAPER = 1
TENFOLD = ("toy_wrappers.Tenfold", {})


def recast(**names):
    return ("toy_wrappers.Recast", {"names": names})


def first_episode(env, *wrappers, action=0):
    with ArrayPool(EnvRecipe(env, wrappers=wrappers).factory(), 1, 0) as pool:
        while True:
            for group in pool.arrays.values():
                group.actions[:] = action
            if episodes := pool.step().episodes:
                return episodes[0]


def test_a_perfect_agent_scores_15_against_a_hidden_rock(train):
    assert first_episode(RPS, recast(player_0="player_0"), action=PAPER).reward == 15
    wrapper = [dict([recast(player_0="player_0")])]
    options = {
        "eval_freq": 128,
        "eval_episodes": 1,
        "n_timesteps": 768,
        "learning_rate": 0.003,
        "gamma": 0,
    }
    run = train(RPS, "ippo", env_wrapper=wrapper, vec_env="dummy", **options)
    assert (
        json.loads((run.path / "summary.json").read_text())["last_evaluation"]["mean_reward"] == 15
    )


# Relay's agents earn 15, 23 and 49.
@pytest.mark.parametrize(
    ("wrappers", "score", "by_role"),
    [
        ([recast(agent_0="agent_0", agent_1="agent_1"), TENFOLD], 19, None),
        ([TENFOLD, recast(agent_0="agent_0")], 15, None),
        ([("toy_wrappers.Benched", {"names": {"agent_0": "agent_0"}})], 15, None),
        ([recast(agent_0="red", agent_2="blue"), TENFOLD], 32, {"red": 15, "blue": 49}),
        ([recast(agent_0="agent_0", agent_2="blue"), TENFOLD], 32, {"agent": 15, "blue": 49}),
        (
            [
                recast(agent_0="agent_0", agent_2="agent_2"),
                recast(agent_0="agent_0", agent_2="agent_1"),
            ],
            32,
            None,
        ),
        ([("toy_wrappers.Coached", {}), TENFOLD], 30.5, {"agent": 29, "coach": 35}),
    ],
)
def test_a_score_has_the_raw_rewards_of_the_agents_that_are_shown(wrappers, score, by_role):
    episode = first_episode(Relay, *wrappers)
    assert (episode.reward, episode.by_role, episode.length) == (score, by_role, 5)


def test_a_wrapper_that_joins_episodes_scores_them_all():
    joined = ("pettingzoo.utils.wrappers.MultiEpisodeParallelEnv", {"num_episodes": 2})
    episode = first_episode(RPS, joined, recast(player_0="player_0"), action=PAPER)
    assert (episode.reward, episode.length) == (30, 30)


def test_a_score_is_raw_beneath_a_wrapper_that_converts_the_env():
    clipped = ("supersuit.clip_reward_v0", {"lower_bound": 0, "upper_bound": 0.5})
    assert first_episode(RPS, clipped, recast(player_0="player_0"), action=PAPER).reward == 15


def test_a_snapshot_keeps_who_was_hidden(monkeypatch):
    monkeypatch.setattr(toy_wrappers.Benched, "is_stateless", True, raising=False)

    class Saving(Relay):
        def state_dict(self):
            return {"steps": self.steps, "agents": self.agents}

        def load_state_dict(self, state):
            vars(self).update(state)

    make = EnvRecipe(
        Saving, wrappers=(("toy_wrappers.Benched", {"names": {"agent_0": "agent_0"}}),)
    ).factory()
    with ArrayPool(make, 1, 0) as first, ArrayPool(make, 1, 0) as second:
        for _ in range(3):
            first.step()
        assert second.load_state_dict(first.state_dict()) == []
        assert [episode.reward for _ in range(2) for episode in second.step().episodes] == [15]


@pytest.mark.slow
def test_supersuit_resizes_and_the_run_says_what_the_critic_sees(train, capsys, caplog):
    wrappers = [{"supersuit.resize_v1": {"x_size": 36, "y_size": 36}}]
    options = {
        "env_kwargs": {"n_pistons": 4},
        "n_envs": 1,
        "n_steps": 2,
        "n_timesteps": 2,
        "n_epochs": 1,
    }
    options |= {
        "env_wrapper": wrappers,
        "vec_env": "dummy",
        "verbose": 1,
        "policy_kwargs": {"ortho_init": False},
    }
    train(PISTONBALL, "mappo", **options)
    assert "the critic sees the env's state(), 560x240x3" in capsys.readouterr().out
    assert "critic_input: observations" in caplog.text
    caplog.clear()
    run = train(PISTONBALL, "mappo", critic_input="observations", **options)
    assert (
        f"the critic sees all agents' observations, {4 * 36 * 36 * 3:,} numbers"
        in capsys.readouterr().out
    )
    assert "critic_input" not in caplog.text
    assert touchline.load(run.path).make_env().observation_space("piston_0").shape == (36, 36, 3)


def test_wrappers_that_shrink_nothing_bring_no_warning(train, caplog):
    wrappers = [supersuit.frame_stack_v1, supersuit.black_death_v3]
    train("pettingzoo/mpe2.simple_spread_v4", "mappo", env_wrapper=wrappers, vec_env="dummy")
    assert "critic" not in caplog.text


@pytest.mark.parametrize(
    "wrapper",
    [{"toy_wrappers.scaled": {"factor": 3}}, partial(toy_wrappers.scaled, factor=3)],
    ids=["path", "partial"],
)
def test_a_function_wraps_a_single_agents_env_and_needs_trust_in_a_model(train, wrapper):
    run = train(env_wrapper=[wrapper])
    with pytest.raises(InputError, match="--trust toy_wrappers"):
        touchline.load(run.path).make_env()
    recipe = touchline.load(run.path, trust="toy_wrappers").recipe()
    with Pool(recipe) as pool:
        assert pool.step(np.zeros(1, int))[1].tolist() == [3]
    episode = first_episode(recipe.source, *recipe.wrappers)
    assert episode.reward == episode.length


def test_a_stored_run_calls_a_function_only_with_trust(train):
    run = train(env_wrapper="toy_wrappers.scaled")
    with pytest.raises(InputError, match="--trust toy_wrappers"):
        touchline.resume(run.path, n_timesteps=192)
    assert touchline.resume(run.path, n_timesteps=192, trust=["toy_wrappers"]).model.steps == 192


@pytest.mark.parametrize("path", ["pettingzoo.utils.parallel_to_aec", "supersuit.gym_vec_env_v0"])
def test_a_file_may_not_call_just_any_function_of_a_known_package(path):
    data = {
        "id": "CartPole-v1",
        "factory": None,
        "kwargs": {},
        "wrappers": [[path, {}]],
        "packages": [],
    }
    with pytest.raises(InputError, match="--trust"):
        EnvRecipe.from_data(data, ())


@pytest.mark.parametrize(
    ("wrapper", "message"),
    [
        (lambda env: env, "lambda.*top level"),
        (partial(toy_wrappers.scaled, 3), "by keyword"),
        ({"gymnasium.wrappers.FrameStackObservation": {"stack_size": 10**13}}, "Lower stack_size"),
        ("toy_wrappers.forgetful", "returned NoneType"),
        ({"toy_wrappers.scaled": {"fator": 3}}, "scaled.*fator"),
    ],
)
def test_a_wrapper_that_cannot_serve_is_refused_with_the_reason(train, wrapper, message):
    with pytest.raises(InputError, match=message):
        train(env_wrapper=[wrapper])
