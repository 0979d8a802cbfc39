"""A single agent's values and probabilities, against known answers and torch.distributions."""

from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
from gymnasium import spaces
from pretend_gpu import pretend
from torch import distributions
from toy_envs import Pays, Signal

import touchline
from touchline import InputError

STORED = Path(__file__).parent / "stored"
SMALL = {"policy_kwargs": {"net_arch": [8]}}
BOX = spaces.Box(np.float32([-1, 10]), np.float32([3, 10.5]))
CUE = np.float32([0.3, -0.2, 0.9])


class PaysForAction(Pays):
    """Each episode is one step, which pays 50 + 10 x the action."""

    def __init__(self, action_space):
        self.action_space = action_space

    def step(self, action):
        return np.ones(1, np.float32), 50 + 10 * float(np.sum(action)), True, False, {}


def acting_in(space):
    return partial(Signal, action_space=space)


def set_outputs(layer, outputs):
    layer.weight.data.zero_()
    layer.bias.data[:] = torch.tensor(outputs)


def cues(count):
    return np.tile(CUE, (count, 1))


@pytest.mark.parametrize("normalize", [False, True])
@pytest.mark.parametrize("normalize_values", [False, True])
def test_a_value_is_in_the_rewards_units(train, normalize, normalize_values):
    run = train(
        partial(PaysForAction, spaces.Discrete(1, start=2)),
        normalize=normalize and {"clip_reward": 1e9, "epsilon": 400.0},
        normalize_values=normalize_values,
        n_timesteps=128,
        n_epochs=100,
        learning_rate=0.02 if normalize or normalize_values else 0.5,
        **SMALL,
    )
    for model in (run.model, touchline.load(run.path)):
        value = model.value(np.ones(1))
        assert isinstance(value, np.ndarray)
        assert value.shape == ()
        assert value == pytest.approx(70, rel=0.05)


def test_q_values_are_what_each_action_pays(train):
    model = train(
        partial(PaysForAction, spaces.Discrete(3, start=-1)),
        "dqn",
        normalize={"norm_obs": False, "epsilon": 2500.0},
        exploration_final_eps=1.0,
        n_timesteps=600,
        train_freq=1,
        learning_rate=0.01,
        **SMALL,
    ).model
    seen = np.ones((2, 1))
    assert model.q_values(seen[0]) == pytest.approx([40, 50, 60], rel=0.03)
    assert model.q_values(seen, action=[1, -1]) == pytest.approx([60, 40], rel=0.03)
    assert model.value(seen) == pytest.approx([60, 60], rel=0.03)
    assert model.value(seen[0], action_mask=[1, 1, 0]) == pytest.approx(50, rel=0.03)
    assert model.q_values(seen[0], action_mask=[1, 1, 0])[2] == -np.inf


@pytest.mark.parametrize("algo", ["dqn", "qrdqn", "pqn"])
def test_probabilities_of_q_learners_are_those_of_their_sampled_actions(train, algo):
    model = train(acting_in(spaces.Discrete(4, start=5)), algo, **SMALL).model
    model.policies["agent"].network.exploration_rate.fill_(0.3)
    masks = np.tile([1, 0, 1, 1], (4000, 1))
    best = model.predict(CUE, action_mask=masks[0])[0]
    expected = np.array([0.1, 0, 0.1, 0.1]) + 0.7 * (np.arange(5, 9) == best)
    assert model.action_probabilities(CUE, action_mask=masks[0]) == pytest.approx(expected)
    log_probs = model.log_prob(cues(4), np.arange(5, 9), action_mask=masks[:4])
    assert np.exp(log_probs) == pytest.approx(expected)
    drawn = model.predict(cues(4000), deterministic=False, action_mask=masks)[0]
    assert np.bincount(drawn - 5, minlength=4) / 4000 == pytest.approx(expected, abs=0.02)


def test_choices_have_the_probabilities_of_their_legal_logits(train):
    model = train(acting_in(spaces.MultiDiscrete([2, 3], start=[-1, 4])), **SMALL).model
    set_outputs(model.policies["agent"].network.actor.output, np.log([1.0, 3, 2, 5, 6]))
    mask = [1, 1, 1, 0, 1]
    probabilities = model.action_probabilities(CUE, action_mask=mask)
    assert probabilities == pytest.approx([1 / 4, 3 / 4, 2 / 8, 0, 6 / 8])
    assert model.log_prob(CUE, [0, 4], action_mask=mask) == pytest.approx(np.log(3 / 4 * 2 / 8))
    assert model.log_prob(CUE, [0, 5], action_mask=mask) == -np.inf


def test_switches_have_the_probabilities_of_a_bernoulli(train):
    model = train(acting_in(spaces.MultiBinary(2)), **SMALL).model
    set_outputs(model.policies["agent"].network.actor.output, np.log([3.0, 1 / 9]))
    assert model.action_probabilities(CUE) == pytest.approx([0.75, 0.1])
    assert model.log_prob(CUE, [1, 0]) == pytest.approx(np.log(0.75 * 0.9))


def test_a_clipped_gaussian_has_its_tails_on_the_bounds(train):
    model = train(acting_in(BOX), **SMALL).model
    network = model.policies["agent"].network
    set_outputs(network.actor.output, [2.5, 10.1])
    network.distribution.log_std.data[:] = torch.tensor([2.0, 0.2]).log()
    normal = distributions.Normal(torch.tensor([2.5, 10.1]), torch.tensor([2.0, 0.2]))
    inside = torch.tensor([0.0, 10.3])
    expected = normal.log_prob(inside).sum().item()
    assert model.log_prob(CUE, inside) == pytest.approx(expected, abs=1e-5)
    drawn = model.predict(cues(20_000), deterministic=False)[0]
    corner = [3, 10]
    share = (drawn == corner).all(1).mean()
    assert np.exp(model.log_prob(CUE, corner)) == pytest.approx(share, rel=0.05)


def test_sacs_density_is_in_the_envs_units(train):
    model = train(acting_in(BOX), "sac", **SMALL).model
    set_outputs(model.policies["agent"].network.actor.head.output, [0.5, -1, -0.3, 0.2])
    normal = distributions.Normal(torch.tensor([0.5, -1]), torch.tensor([-0.3, 0.2]).exp())
    stretch = distributions.AffineTransform(torch.tensor([1, 10.25]), torch.tensor([2, 0.25]))
    oracle = distributions.TransformedDistribution(normal, [distributions.TanhTransform(), stretch])
    actions = torch.tensor([[0.0, 10.1], [2.9, 10.45], [-0.5, 10.3]])
    expected = oracle.log_prob(actions).sum(1).numpy()
    assert model.log_prob(cues(3), actions) == pytest.approx(expected, abs=1e-3)
    assert np.isfinite(model.log_prob(CUE, BOX.high))


@pytest.mark.parametrize(
    ("algo", "settings"),
    [
        ("tqc", {"use_sde": True, "policy_kwargs": {"log_std_init": -1}}),
        ("ppo", {"use_sde": True, "policy_kwargs": {"squash_output": True, "log_std_init": -1}}),
    ],
)
def test_a_squashed_density_is_that_of_the_sampled_actions(train, algo, settings):
    model = train(acting_in(spaces.Box(2, 8, (1,))), algo, n_timesteps=32, **settings).model
    grid = np.linspace(2, 8, 4001)[1:-1]
    shares = np.exp(model.log_prob(cues(len(grid)), grid[:, None])) * (grid[1] - grid[0])
    drawn = model.predict(cues(4000), deterministic=False)[0]
    assert shares.sum() == pytest.approx(1, abs=0.01)
    for edge in (3, 5, 6):
        assert shares[grid < edge].sum() == pytest.approx((drawn < edge).mean(), abs=0.03)


@pytest.mark.parametrize(
    ("algo", "space", "ask", "message"),
    [
        ("ppo", BOX, lambda m: m.q_values(CUE), r"Use value\(\)"),
        ("ppo", BOX, lambda m: m.action_probabilities(CUE), r"Use log_prob\(\)"),
        ("ppo", BOX, lambda m: m.log_prob(CUE, [0, 11]), "outside its space"),
        ("ppo", BOX, lambda m: m.log_prob(CUE, [np.nan, 10]), "outside its space"),
        ("ppo", BOX, lambda m: m.log_prob(cues(3), [0, 10]), r"shaped \(3, 2\)"),
        ("ppo", BOX, lambda m: m.value(CUE, global_state=CUE), "no central critic"),
        ("a2c", spaces.Discrete(3, start=1), lambda m: m.log_prob(CUE, 0), "outside its space"),
        ("a2c", spaces.Discrete(3), lambda m: m.log_prob(CUE, 0.5), "outside its space"),
        ("td3", BOX, lambda m: m.log_prob(CUE, [0, 10]), "deterministic"),
        ("ddpg", BOX, lambda m: m.q_values(CUE), "Pass action="),
        ("sac", BOX, lambda m: m.action_probabilities(CUE), "Box actions have no"),
    ],
)
def test_a_question_without_meaning_is_refused(train, algo, space, ask, message):
    model = train(acting_in(space), algo, n_timesteps=8, **SMALL).model
    with pytest.raises(InputError, match=message):
        ask(model)


def test_a_file_without_its_rewards_scale_gives_no_values_in_other_units():
    model = touchline.load(STORED / "pendulum-1.safetensors")
    with pytest.raises(InputError, match="does not hold their scale"):
        model.value(np.zeros(3))


@pytest.mark.parametrize(
    ("algo", "env"),
    [("ppo_lstm", "Pendulum-v1"), ("a2c", None), ("qrdqn", None), ("sac", "Pendulum-v1")],
)
def test_a_model_on_a_gpu_gives_the_same_answers(train, algo, env):
    is_discrete = env is None
    env = acting_in(spaces.Discrete(3, start=2)) if is_discrete else env
    path = train(env, algo, frame_stack=2, normalize=True, n_timesteps=32, **SMALL).path
    given = {"action_mask": [[1, 0, 1]] * 2} if is_discrete else {}

    def ask(model):
        actions, state = model.predict(cues(2), **given)
        answers = [
            model.value(-cues(2), state, **given),
            model.log_prob(-cues(2), actions, state, **given),
            model.module()(torch.tensor(cues(2)), **given)[0].detach().numpy(),
        ]
        if is_discrete:
            answers.append(model.action_probabilities(-cues(2), state, **given))
        if algo in ("qrdqn", "sac"):
            answers.append(model.q_values(-cues(2), state, action=actions, **given))
        return answers

    expected = ask(touchline.load(path))
    with pretend():
        found = ask(touchline.load(path, device="cuda"))
    for on_gpu, on_cpu in zip(found, expected, strict=True):
        np.testing.assert_allclose(on_gpu, on_cpu, atol=1e-5)
