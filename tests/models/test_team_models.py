"""A trained team: stored, asked for actions, scored, watched and filmed."""

import json
from itertools import islice
from pathlib import Path

import av
import numpy as np
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from toy_teams import Forbidden, Relay

import touchline
from touchline import InputError
from touchline.cli import main
from touchline.envs.pool.array_pool import ArrayPool
from touchline.models.evaluation import play

STORED = Path(__file__).parent / "stored"


def play_by_hand(model, env, seed):
    observations, _ = env.reset(seed=seed)
    state, chosen = None, []
    while env.agents:
        actions, state = model.predict({agent: observations[agent] for agent in env.agents}, state)
        chosen.append(actions)
        observations, *_ = env.step(actions)
    return chosen


@pytest.mark.parametrize(
    ("env", "options"),
    [
        ("pettingzoo/toy_teams", {}),
        ("mpe/simple_speaker_listener", {"env_kwargs": {"continuous_actions": True}}),
    ],
)
def test_predict_from_the_file_acts_as_evaluation_does(train, env, options):
    settings = {
        "frame_stack": 2,
        "normalize": True,
        "agent_ids": True,
        "policy_kwargs": {"activation_fn": "Tanh"},
    }
    run = train(env, "rmappo", vec_env="dummy", learning_rate=0.05, **settings, **options)
    loaded = touchline.load(run.path, trust="toy_teams")
    chosen = play_by_hand(loaded, loaded.make_env(), seed=3)
    with ArrayPool(run.model.recipe().factory(), 1, 3, needs=run.model.needs) as pool:
        for actions, _ in zip(
            chosen, islice(play(run.model, pool, True, 0), len(chosen)), strict=True
        ):
            for agent, action in actions.items():
                group, slot = pool.arrays.slots()[agent]
                np.testing.assert_allclose(action, group.actions[0, slot], atol=1e-6)


def test_an_agent_that_returns_starts_with_an_empty_memory(train):
    model, one = train(Relay, "rmappo").model, np.ones(2, np.float32)
    fresh = model.predict({"agent_0": one, "agent_1": one})[1]
    away = model.predict({"agent_0": one}, fresh)[1]
    back = model.predict({"agent_0": one, "agent_1": one}, away)[1]
    assert (back["agent"]["memory/actor"] == fresh["agent"]["memory/actor"]).all(1).tolist()[
        :2
    ] == [False, True]


def test_a_batch_is_its_envs_one_by_one(train):
    model = train(
        "mpe/simple_reference",
        "rmappo",
        env_kwargs={"continuous_actions": True},
        learning_rate=0.01,
    ).model
    steps = np.random.default_rng(0).normal(size=(2, 2, 3, 21))  # step, agent, env

    def last_actions(pick, restart):
        state = model.predict(dict(zip(model.agents, pick(steps[0]), strict=True)))[1]
        return model.predict(
            dict(zip(model.agents, pick(steps[1]), strict=True)), state, episode_start=restart
        )[0]

    together = last_actions(lambda step: step, [False, True, False])
    for env in range(3):
        alone = last_actions(lambda step, env=env: step[:, env], env == 1)
        np.testing.assert_allclose(together["agent_1"][env], alone["agent_1"], atol=1e-5)


def test_predict_checks_what_it_is_given(train):
    model, seen = train(Forbidden, "mappo").model, np.ones(1)
    assert model.predict({"agent_1": seen}, action_mask={"agent_1": np.arange(7) == 4})[0] == {
        "agent_1": 4
    }
    for observation, message in (
        (seen, "dict by agent"),
        ({"agent1": seen}, "mean 'agent_1'"),
        ({"agent_1": seen}, "action_mask="),
    ):
        with pytest.raises(InputError, match=message):
            model.predict(observation)


def test_a_users_env_module_needs_trust_and_mpe2_does_not(train):
    with pytest.raises(InputError, match="--trust toy_teams"):
        touchline.load(train("pettingzoo/toy_teams", "ippo", vec_env="dummy").path).make_env()
    assert (
        touchline.load(train("pettingzoo/mpe2.simple_v3", "ippo", vec_env="dummy").path)
        .make_env()
        .possible_agents
    )


def test_a_policy_from_the_batched_particles_scores_the_same_in_mpe2(train, capsys):
    run = train("mpe/simple_spread", "mappo")
    scores = []
    for env in ("mpe/simple_spread", "pettingzoo/mpe2.simple_spread_v4"):
        assert (
            main(
                ["eval", str(run.path), "--env", env, "--episodes", "3", "--n-envs", "3", "--json"]
            )
            == 0
        )
        scores.append(json.loads(capsys.readouterr().out))
    assert scores[0] == pytest.approx(scores[1])
    assert main(["eval", str(run.path), "--env", "mpe/simple_spread", "--env-kwargs", "N:4"]) == 2
    assert main(["eval", str(run.path), "--env", "CartPole-v1"]) == 2


@pytest.mark.slow
@pytest.mark.parametrize(
    ("env", "kwargs"),
    [
        ("mpe/simple_reference", {"max_cycles": 6}),
        ("pettingzoo/mpe2.simple_tag_v4", {"max_cycles": 6}),
        ("pettingzoo/pettingzoo.butterfly.knights_archers_zombies_v11", {"max_cycles": 6}),
        (
            "pettingzoo/pettingzoo.sisl.pursuit_v6",
            {"max_cycles": 6, "n_evaders": 3, "n_pursuers": 2},
        ),
    ],
)
def test_teams_are_trained_in_workers_watched_and_filmed(train, env, kwargs, capsys, monkeypatch):
    run = train(env, "mappo", env_kwargs=kwargs, n_steps=8, n_timesteps=16, workers=2)
    assert main(["video", str(run.path), "-o", "a.mp4"]) == 0
    assert main(["video", "--env", env, "-o", "b.mp4", "-n", "6"]) == 0
    for name in ("a.mp4", "b.mp4"):
        with av.open(name) as video:
            assert sum(1 for _ in video.decode(video=0)) == 7
    monkeypatch.setenv("DISPLAY", ":0")
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    assert main(["enjoy", str(run.path), "-n", "6"]) == 0
    assert "over 1 episode, mean length 6.0" in capsys.readouterr().out.splitlines()[-1]


def test_each_group_and_role_has_its_own_curves(train):
    run = train("mpe/simple_speaker_listener", "mappo", eval_freq=64, eval_episodes=2)
    tags = set(EventAccumulator(str(run.path)).Reload().Tags()["scalars"])
    assert {
        "train/speaker/loss",
        "train/listener/loss",
        "rollout/ep_rew_mean/speaker",
        "eval/mean_reward/listener",
    } <= tags


def test_a_team_of_format_2_still_acts_as_it_did():
    """This file is never to be made again: every later version must open it as it is."""
    model = touchline.load(STORED / "speaker-listener-2.safetensors")
    chosen = play_by_hand(model, model.make_env(), seed=0)
    with np.load(STORED / "speaker-listener-2.npz") as recorded:
        for agent in model.agents:
            np.testing.assert_allclose(
                [actions[agent] for actions in chosen], recorded[agent], atol=1e-4
            )


@pytest.mark.parametrize("kind", ["Relay", "Forbidden"])
def test_predict_on_a_pool_is_told_who_is_alive(train, kind):
    kwargs = {"kind": kind, "via": "observation"}
    model = train("pettingzoo/toy_teams", "rmappo", env_kwargs=kwargs, vec_env="dummy").model
    env, state, own_state = model.make_env(), None, None
    with touchline.envs.Pool("pettingzoo/toy_teams", seed=0, env_kwargs=kwargs) as pool:
        observations, seen = pool.reset()[0], env.reset(seed=0)[0]
        while env.agents:
            actions, state = model.predict(observations, state, alive=pool.alive())
            own, own_state = model.predict({agent: seen[agent] for agent in env.agents}, own_state)
            for part in (state, own_state):
                part["agent"]["memory/actor"][part["agent"]["absent"]] = 0
            np.testing.assert_allclose(
                state["agent"]["memory/actor"], own_state["agent"]["memory/actor"], atol=1e-6
            )
            observations, seen = pool.step(actions)[0], env.step(own)[0]
