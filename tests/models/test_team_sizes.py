"""A shared policy moves to a team of another size."""

import logging

import numpy as np
import pytest
import torch
from gymnasium import spaces
from pettingzoo import ParallelEnv

import touchline
from touchline import InputError

QUICK = {"n_timesteps": 8, "n_envs": 2, "eval_freq": 0, "verbose": 0, "preset": "none"}
QUICK |= {"num_threads": 1}
ROLLOUTS = {"n_steps": 4, "n_epochs": 1}
SEEN = np.array([0.5, -1, 0.25, 1], np.float32)


class Crowd(ParallelEnv):
    """Each of `size` workers is paid its action. There may be a `chief` too."""

    def __init__(self, size=2, width=4, chief=False):
        self.possible_agents = [f"worker_{index}" for index in range(size)] + ["chief"] * chief
        self.seen = np.resize(SEEN, width)

    def observation_space(self, agent):
        return spaces.Box(-1, 1, self.seen.shape)

    def action_space(self, agent):
        return spaces.Discrete(3)

    def reset(self, seed=None, options=None):
        self.agents = list(self.possible_agents)
        return dict.fromkeys(self.agents, self.seen), {}

    def step(self, actions):
        ends = dict.fromkeys(actions, True)
        rewards = {agent: float(action) for agent, action in actions.items()}
        return dict.fromkeys(actions, self.seen), rewards, ends, dict.fromkeys(actions, False), {}


def train(algo="mappo", **settings):
    own = ROLLOUTS if "ppo" in algo or algo == "mat" else {}
    return touchline.train(algo, Crowd, **QUICK | own | settings)


def started_from(run, size, algo="mappo"):
    manager = touchline.ExperimentManager(
        algo, Crowd, trained_agent=run.path, env_kwargs={"size": size}, **QUICK
    )
    model = manager.setup_experiment()
    manager.close()
    return model


def chances(model):
    return np.array(list(model.action_probabilities(dict.fromkeys(model.agents, SEEN)).values()))


@pytest.mark.parametrize("agent_ids", [False, True])
@pytest.mark.parametrize("size", [1, 5])
def test_each_agent_acts_as_one_of_the_trained_team_does(size, agent_ids, caplog):
    run = train("rmappo", agent_ids=agent_ids, learning_rate=0.01)
    moved = touchline.load(run.path, env=Crowd, env_kwargs={"size": size})
    expected = chances(run.model)[np.arange(size) % 2]
    np.testing.assert_allclose(chances(moved), expected, rtol=1e-5)
    assert ("take those in turn" in caplog.text) == (agent_ids and size > 2)
    saved = touchline.load(moved.save("moved.safetensors"))
    np.testing.assert_array_equal(chances(saved), chances(moved))
    with pytest.raises(InputError, match="global_state"):  # its critic knows only two agents
        saved.value(dict.fromkeys(saved.agents, SEEN))
    score = touchline.evaluate(run.model, env_kwargs={"size": size}, episodes=1).mean_reward
    assert score == pytest.approx(expected.argmax(1).mean())


def test_a_central_critic_starts_afresh_and_says_so(caplog):
    run = train(normalize=True, learning_rate=0.01)
    with caplog.at_level(logging.WARNING):
        policy = started_from(run, 3).policies["worker"]
    assert "(8,) against (12,)), so it starts afresh" in caplog.text
    earlier = run.model.policies["worker"]
    torch.testing.assert_close(
        policy.network.actor.state_dict(), earlier.network.actor.state_dict()
    )
    assert not policy.network.critic.output.bias.any()
    assert earlier.network.critic.output.bias.any()


def test_a_local_critic_is_kept_and_new_ids_start_as_copies(caplog):
    network = {"input_layer_norm": False}
    run = train("ippo", agent_ids=True, policy_kwargs=network, learning_rate=0.01)
    model = started_from(run, 3, "ippo")
    assert "afresh" not in caplog.text
    np.testing.assert_allclose(chances(model), chances(run.model)[[0, 1, 0]], rtol=1e-5)
    then, now = (each.value({"worker_1": SEEN})["worker_1"] for each in (run.model, model))
    assert now == pytest.approx(then, abs=1e-5)


@pytest.mark.parametrize("algo", ["mat", "qmix", "maddpg"])
def test_joint_algorithms_move_too(algo, caplog):
    run = train(algo, agent_ids=True)
    assert touchline.evaluate(run.model, env_kwargs={"size": 3}, episodes=1).mean_length == 1
    assert len(train(algo, trained_agent=run.path, env_kwargs={"size": 3}).model.agents) == 3
    assert ("afresh" in caplog.text) == (algo != "mat")


def test_a_run_may_be_evaluated_on_another_size_without_changing_its_course():
    plain = train(seed=0, n_timesteps=16)
    watched = train(seed=0, n_timesteps=16, eval_freq=8, eval_env_kwargs={"size": 4})
    np.testing.assert_array_equal(chances(watched.model), chances(plain.model))
    assert watched.summary["last_evaluation"]["steps"] == 16


@pytest.mark.parametrize(
    ("settings", "arguments", "message"),
    [
        ({"share_policy": False}, {"size": 3}, "a team of 2 .* against a team of 3"),
        ({"share_policy": False}, {"size": 1}, "a team of 2 .* against a team of 1"),
        ({}, {"size": 3, "width": 5}, r"\(4,\) against \(5,\)"),
        ({}, {"chief": True}, "chief"),
    ],
)
def test_what_is_not_shared_or_does_not_fit_is_refused(settings, arguments, message):
    model = train(**settings).model
    with pytest.raises(InputError, match=message):
        touchline.evaluate(model, env_kwargs=arguments, episodes=1)
