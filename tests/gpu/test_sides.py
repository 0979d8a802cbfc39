"""Sides with algorithms of their own train on a GPU, and their policies move to another team."""

import pytest
from broken_runs import SMALL, broken, resume
from toy_callbacks import Mishap

import touchline


def test_two_algorithms_resume_on_a_gpu(gpu, train, same_weights):
    side = {"algo": "iql", "learning_starts": 8, "batch_size": 2, "sequence_length": 2}
    settings = SMALL | {"n_timesteps": 24, "n_steps": 4, "n_epochs": 1, "device": "cuda"}
    settings |= {"per_team": {"listener": side}, "preset": "none"}
    env = "mpe/simple_speaker_listener"
    whole = train(env, "mappo", callbacks=[Mishap()], **settings)
    resumed = resume(broken(train, env, "mappo", at=18, save_freq=14, **settings))
    assert same_weights(resumed.model, whole.model)


def test_a_policy_with_ids_moves_on_a_gpu(gpu, train):
    settings = SMALL | {"n_timesteps": 8, "n_steps": 4, "n_epochs": 1, "device": "cuda"}
    env = "onpolicy/toy_listed_teams.Signals"
    run = train(env, "mappo", agent_ids=True, env_kwargs={"time_limit": 2}, **settings)
    assert touchline.evaluate(run.model, env_kwargs={"agents": 3}, episodes=1).mean_length == 2
    larger = {"time_limit": 2, "agents": 3}
    moved = train(env, "mappo", trained_agent=run.model, env_kwargs=larger, **settings)
    assert len(moved.model.agents) == 3


def test_a_side_with_a_replay_gets_a_batched_env_on_the_host(gpu, train):
    pytest.importorskip("vmas")
    side = {"algo": "maddpg", "learning_starts": 8, "batch_size": 4}
    settings = {"n_timesteps": 32, "n_steps": 4, "device": "cuda", "vec_env": "auto"}
    settings |= {"teams": {"a": ["agent_0"], "b": ["agent_1"]}, "per_team": {"b": side}}
    env_kwargs = {"max_steps": 5, "n_agents": 2, "device": "cuda"}
    run = train("vmas/dispersion", "mappo", preset="none", env_kwargs=env_kwargs, **settings)
    assert run.model.steps == 32
