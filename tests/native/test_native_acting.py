"""Acting and the making of views as native code, against NumPy and eager torch."""

import logging

import gymnasium as gym
import numpy as np
import pytest
import torch
import toy_teams
from broken_runs import broken, resume
from gymnasium import spaces
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn

import touchline
from touchline.parts.experience.normalisers import RunningMoments
from touchline.parts.optimise.drivers.on_arrays import ArrayFunction

NORMALISED = {"normalize": True, "frame_stack": 3}
BOX = spaces.Box(-0.5, 0.7, (2, 2))
SLOW = pytest.mark.slow


class Wander(gym.Env):
    """Shows noise in a Dict, pays for the action's size, and ends in either way."""

    observation_space = spaces.Dict(
        near=spaces.Box(-9, 9, (2,), np.float64), far=spaces.Box(-9, 9, (2, 2))
    )

    def __init__(self, action_space):
        self.action_space = action_space

    def _see(self):
        draws = self.np_random.normal(1, 2, 6)
        return {"near": draws[:2], "far": draws[2:].reshape(2, 2).astype(np.float32)}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self._see(), {}

    def step(self, action):
        assert self.action_space.contains(action)
        fate = self.np_random.random()
        return (
            self._see(),
            float(spaces.flatten(self.action_space, action).sum()),
            fate < 0.1,
            fate > 0.9,
            {},
        )


def wander(action_space):
    return lambda: Wander(action_space)


def relay():
    return toy_teams.Relay(truncates=True)


def first_rollout(loop, steps=24):
    """Returns all that a run has stored, and its statistics, before it has learned anything."""
    for _ in zip(range(steps), loop, strict=False):
        pass
    stored = {}
    for name, learner in loop.algorithm.learners.items():
        stored[name] = learner.collector.rollout.state_dict()
        stored[name] |= learner.policy.state_dict() | learner.policy.carried
        stored[name] |= {f"now {key}": each for key, each in learner.feed.view.columns().items()}
    return stored


@pytest.mark.parametrize(
    ("algo", "env", "own"),
    [
        ("ppo", wander(BOX), NORMALISED),
        ("ppo", wander(spaces.MultiDiscrete([3, 2], start=[-1, 4])), {}),
        pytest.param("ppo", wander(spaces.Tuple([spaces.Discrete(3), BOX])), {}, marks=SLOW),
        ("mappo", relay, NORMALISED | {"share_reward": False}),
        pytest.param("ppo", wander(spaces.MultiBinary(3)), {}, marks=SLOW),
        pytest.param("ppo", "Pendulum-v1", {"use_sde": True, "sde_sample_freq": 3}, marks=SLOW),
        pytest.param("ppo", "FrozenLake-v1", {}, marks=SLOW),
        pytest.param("ppo", "toy_envs:Masked-v0", {}, marks=SLOW),
        pytest.param("ppo_lstm", wander(spaces.Discrete(3, start=2)), NORMALISED, marks=SLOW),
        pytest.param("rmappo", relay, NORMALISED | {"share_reward": True}, marks=SLOW),
    ],
)
def test_a_native_rollout_holds_what_an_eager_one_does(set_up, caplog, algo, env, own):
    own = {"n_envs": 3, "n_steps": 30} | own
    native = set_up(algo, env, compile="on", **own)
    eager = set_up(algo, env, compile="off", **own)
    torch.testing.assert_close(first_rollout(native), first_rollout(eager), atol=2e-5, rtol=1e-5)
    assert native.acts_natively
    assert not eager.acts_natively
    assert "without compiling" not in caplog.text


@settings(max_examples=25)
@given(st.lists(st.lists(st.booleans(), min_size=4, max_size=4), min_size=1, max_size=5))
def test_traced_moments_are_those_of_the_counted_rows(masks):
    rows = np.random.default_rng(0).normal(3, 2, (len(masks), 4, 2))
    moments = RunningMoments((2,))
    for batch, mask in zip(rows, masks, strict=True):
        batch[~np.array(mask)] = np.nan
        moments.traced_update(torch.from_numpy(batch), torch.tensor(mask))
    counted = rows[np.array(masks)]
    weights = np.array([1e-4, *np.ones(len(counted))])  # with the prior, of mean 0 and variance 1
    points = np.concatenate([np.zeros((1, 2)), counted])
    mean = np.average(points, 0, weights)
    variance = np.average((points - mean) ** 2, 0, weights) + 1e-4 / weights.sum()
    np.testing.assert_allclose(moments.mean, mean, atol=1e-9)
    np.testing.assert_allclose(moments.var, variance, atol=1e-9)


def test_the_code_follows_weights_that_change_move_or_are_replaced():
    layer = nn.Linear(3, 2)
    function = ArrayFunction(lambda given: {"y": layer(given["x"]), "bias": layer.bias}, [layer])
    x = np.arange(6, dtype=np.float32).reshape(2, 3)
    changes = [
        lambda: None,
        lambda: layer.weight.data.mul_(2),
        lambda: setattr(layer.weight, "data", torch.ones(2, 3)),
        lambda: setattr(layer.weight, "data", torch.arange(6.0).view(3, 2).T),
        lambda: setattr(layer, "bias", nn.Parameter(torch.full((2,), 7.0))),
    ]
    answers = []
    for change in changes:
        change()
        expected = x @ layer.weight.detach().numpy().T + layer.bias.detach().numpy()
        answers.append((function({"x": x}), expected, layer.bias.tolist()))
    for answer, expected, bias in answers:  # and no later call has overwritten an answer
        np.testing.assert_allclose(answer["y"], expected, atol=1e-5)
        assert answer["bias"].tolist() == bias


def test_what_cannot_be_compiled_runs_in_torch_and_says_so_once(caplog):
    function = ArrayFunction(lambda given: (given["x"][given["x"] > 0], None), [])
    with caplog.at_level(logging.WARNING, "touchline"):
        assert function({"x": np.array([1.0, -1.0])})[0].tolist() == [1]
        assert function({"x": np.array([2.0, 3.0])})[0].tolist() == [2, 3]
    assert caplog.text.count("Acting goes on without compiling") == 1


@pytest.mark.parametrize(
    ("algo", "own"), [("ppo", NORMALISED), pytest.param("sac", NORMALISED, marks=SLOW)]
)
def test_a_native_run_resumes_exactly(train, same_weights, algo, own):
    own = {"n_timesteps": 256, "compile": "on", "policy_kwargs": {"net_arch": [16]}} | own
    whole = train("Pendulum-v1", algo, **own)
    resumed = resume(broken(train, "Pendulum-v1", algo, **own))
    assert resumed.summary["acting"] == "compiled"
    assert resumed.summary["exact"]
    assert same_weights(whole.model, resumed.model)


def test_a_run_keeps_its_way_of_acting_however_long_it_becomes(set_up):
    own = {"n_steps": 2048, "batch_size": 2048, "n_epochs": 1, "compile": "auto"}
    short = set_up("ppo", "CartPole-v1", n_timesteps=100, **own)
    long = set_up("ppo", "CartPole-v1", n_timesteps=100_000, **own)
    assert (short.acts_natively, long.acts_natively) == (False, True)
    states = short.state_dict(), long.state_dict()
    long.load_state_dict(states[0])
    short.load_state_dict(states[1])
    assert (short.acts_natively, long.acts_natively) == (True, False)


class Tilted(nn.Module):
    tilt = 0.0

    def forward(self, features):
        return features + self.tilt


class WithOwnLayer(touchline.algorithms.PPO):
    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.network.actor.activations[0] = Tilted()


class Blindfolded(touchline.algorithms.PPO):
    def act(self):
        self.feed.view.observations["observation"].zero_()
        super().act()


def test_a_users_layer_may_read_python_state_and_so_acts_eagerly(set_up):
    assert not set_up(WithOwnLayer, "CartPole-v1", compile="on").acts_natively


def test_a_users_change_to_the_view_is_acted_on(set_up):
    loop = set_up(Blindfolded, "CartPole-v1", compile="on", n_steps=32)
    stored = first_rollout(loop)["agent"]
    assert loop.acts_natively
    assert not stored["observations/observation"].any()
    assert (stored["outputs"] == stored["outputs"][0]).all()
