"""DQN's noisy layers, heads and Munchausen targets, alone, together, and as Rainbow and BTR."""

import math
from functools import partial
from itertools import islice, product

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces
from torch import tensor
from torch.testing import assert_close
from toy_envs import Masked, Signal

import touchline
from touchline import InputError, parts
from touchline.testing import check_algorithm

HEADS = ["value", "categorical", "quantile", "implicit"]
ONE = torch.ones(1, 1)
LN3 = math.log(3)


class Lottery(gym.Env):
    """Two steps, after which the return is known.

    The first pays 1, whatever the action. In the second, action 0 pays nothing, and action 1 pays
    40 with the chance 1/4. So at a discount of 0.5 the start is worth 1 or 21.
    """

    observation_space = spaces.Discrete(2)
    action_space = spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.has_started = False
        return 0, {}

    def step(self, action):
        if not self.has_started:
            self.has_started = True
            return 1, 1.0, False, False, {}
        return 1, 40.0 * (action == 1 and self.np_random.random() < 0.25), True, False, {}


def learner_of(loop):
    return loop.algorithm.learners["agent"]


@pytest.fixture
def by_hand(set_up):
    """A DQN on two actions, whose networks give fixed outputs [n, action], and one transition."""

    def make(online, target, network=None, **settings):
        env = partial(Signal, spaces.Box(0, 1, (1,)), spaces.Discrete(2))
        network = {"net_arch": [], **(network or {})}
        dqn = learner_of(set_up("dqn", env, policy_kwargs=network, buffer_size=9, **settings))
        for each, outputs in ((dqn.network, online), (dqn.target.copy, target)):
            each.head.output.weight.data.zero_()
            each.head.output.bias.data.copy_(tensor(outputs).flatten())
        view = parts.View({"observation": ONE})
        step = {"actions": tensor([1]), "rewards": tensor([0.25]), "discounts": tensor([0.5])}
        return dqn, parts.ReplayBatch(view.columns() | view.columns("next_") | step)

    return make


def log_chances(*actions):
    return tensor(actions).T.log().tolist()


THREE_ATOMS = {"head": "categorical", "n_atoms": 3, "v_min": -1, "v_max": 1}


@pytest.mark.parametrize(
    ("double_q", "expected"),
    # The atoms move to -0.25, 0.25 and 0.75. The target prefers action 1, and the network action 0.
    [(False, [0.05, 0.15 + 0.15 + 0.15, 0.05 + 0.45]), (True, [0.1, 0.3 + 0.3 + 0.05, 0.1 + 0.15])],
)
def test_the_categorical_loss_by_hand(by_hand, double_q, expected):
    online = log_chances([0.1, 0.1, 0.8], [0.5, 0.25, 0.25])
    target = log_chances([0.4, 0.4, 0.2], [0.2, 0.2, 0.6])
    dqn, batch = by_hand(online, target, THREE_ATOMS, double_q=double_q)
    assert_close(dqn.targets(batch), tensor([expected]))
    divergence = sum(p * math.log(p / q) for p, q in zip(expected, [0.5, 0.25, 0.25], strict=True))
    loss, metrics = dqn.loss(batch.add(weights=[0.5]), {})
    assert loss.item() == pytest.approx(0.5 * divergence, rel=1e-5)
    assert metrics["errors"].item() == pytest.approx(divergence, rel=1e-5)
    assert_close(dqn.network.action_values(batch.view, None), tensor([[0.7, -0.25]]))


@pytest.mark.parametrize(("judge", "chance"), [("target", 0.75), ("online", 0.25)])
def test_the_munchausen_loss_by_hand(by_hand, judge, chance):
    settings = {"munchausen": True, "munchausen_temperature": 0.5, "munchausen_network": judge}
    dqn, batch = by_hand([[0.5 * LN3, 0]], [[0, 0.5 * LN3]], **settings)
    soft_value = 0.5 * math.log(1 + 3)
    target = 0.25 + 0.9 * 0.5 * math.log(chance) + 0.5 * soft_value
    for _ in range(2):  # the bonus must not stay in the batch
        assert dqn.loss(batch, {})[0].item() == pytest.approx(target**2 / 2, rel=1e-4)


def test_munchausen_quantiles_by_hand(by_hand):
    # The actions' means are 1 and 1 + ln 3, so that their chances are 1/4 and 3/4.
    target = [[0, LN3 - 1], [2, LN3 + 3]]
    network = {"head": "quantile", "n_quantiles": 2}
    dqn, batch = by_hand(target, target, network, munchausen=True, munchausen_temperature=1)
    following = [
        0.25 * (first - math.log(0.25)) + 0.75 * (second - math.log(0.75))
        for first, second in target
    ]
    assert_close(dqn.targets(batch), 0.25 + 0.5 * tensor([following]))


def test_munchausen_atoms_have_the_soft_value_as_their_mean(by_hand):
    target = log_chances([0.4, 0.4, 0.2], [0.2, 0.2, 0.6])
    dqn, batch = by_hand(target, target, THREE_ATOMS, munchausen=True, munchausen_temperature=0.3)
    soft_value = 0.3 * math.log(math.exp(-0.2 / 0.3) + math.exp(0.4 / 0.3))
    mean = dqn.targets(batch) @ tensor([-1.0, 0, 1])
    assert mean.item() == pytest.approx(0.25 + 0.5 * soft_value)


def test_the_implicit_loss_by_hand(by_hand):
    network = {"head": "implicit", "n_quantiles": 2, "n_cosines": 2}
    dqn, batch = by_hand([[0.0, 0]], [[0.0, 0]], network)
    for each, slope in ((dqn.network, 1), (dqn.target.copy, 2)):
        # Action 1's quantile is slope x (1 - cos(pi x level)).
        each.embedding.linear.weight.data.copy_(tensor([[1.0, -1]]))
        each.embedding.linear.bias.data.zero_()
        each.head.output.weight.data[1] = slope
    levels = tensor([[[1 / 3, 1 / 2]], [[0, 1]], [[0, 0]]])
    loss, metrics = dqn.loss(batch.with_shared(levels=levels), {})
    # The quantiles are 0.5 and 1, and the targets 0.25 and 2.25.
    first = 2 / 3 * 0.25**2 / 2 + 1 / 3 * (1.75 - 0.5)
    second = 1 / 2 * 0.75**2 / 2 + 1 / 2 * (1.25 - 0.5)
    assert loss.item() == pytest.approx((first + second) / 2, rel=1e-5)
    assert metrics["errors"].item() == pytest.approx((0.25 + 1.75 + 0.75 + 1.25) / 2, rel=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("algo", "network"),
    [
        ("rainbow", {"n_atoms": 41, "v_min": 0, "v_max": 40}),
        ("btr", {"n_quantiles": 16, "n_cosines": 16}),
    ],
)
def test_the_distribution_of_the_return_is_learned(train, algo, network):
    settings = {
        "n_envs": 32,
        "n_timesteps": 32 * 600,
        "train_freq": 1,
        "batch_size": 128,
        "buffer_size": 20_000,
        "learning_rate": "lin_2e-2",
        "gamma": 0.5,
        "n_steps": 1,
        "target_update_interval": 320,
        "normalize": False,
        "prioritized_replay_beta0": 1,  # with less, rare wins count for too much
        "exploration_initial_eps": 1,
        "exploration_final_eps": 1,
        "exploration_stop": None,
        "policy_kwargs": {"net_arch": [32, 32], **network},
        "compile": "off",
    }
    model = train(Lottery, algo, **settings).model
    learned = model.policies["agent"].network.requires_grad_(False)
    view = parts.View({"observation": torch.eye(2)})
    if algo == "rainbow":
        start, end = learned.outputs(view).exp()
        assert_close(end[[0, 40]], tensor([[1, 0.75], [0, 0.25]]), atol=0.04, rtol=0)
        assert_close(start[[1, 21]], tensor([[0.75, 0.75], [0.25, 0.25]]), atol=0.04, rtol=0)
    else:
        # The Huber loss rounds each step of the distribution off by less than 1.
        start, end = learned.outputs(view, levels=tensor([[0.1, 0.35, 0.6, 0.9]] * 2))
        assert_close(end[:, 1], tensor([0.0, 0, 0, 40]), atol=1.5, rtol=0)
        assert_close(start[:, 1], tensor([1.0, 1, 1, 21]), atol=1.5, rtol=0)
    np.testing.assert_allclose(model.q_values(0), [6, 6], atol=1)
    assert model.predict(1)[0] == 1


def small(head, **network):
    sizes = {"categorical": {"n_atoms": 5}, "quantile": {"n_quantiles": 3}}
    return {
        "net_arch": [6, 5],
        "activation_fn": "Tanh",
        "head": head,
        **sizes.get(head, {}),
        **network,
    }


@pytest.mark.parametrize(
    ("head", "noisy", "munchausen"), list(product(HEADS, *[[False, True]] * 2))
)
def test_the_parts_combine_and_train_every_weight_under_masks(set_up, head, noisy, munchausen):
    turn = HEADS.index(head) + noisy + 2 * munchausen
    network = small(head, noisy=noisy, dueling=[False, True, "streams"][turn % 3])
    settings = {"n_steps": 2, "prioritized_replay": True, "double_q": turn % 2 == 0}
    settings |= {"learning_starts": 8, "batch_size": 8, "train_freq": 1, "buffer_size": 99}
    loop = set_up("dqn", Masked, policy_kwargs=network, munchausen=munchausen, **settings)
    weights = dict(learner_of(loop).network.named_parameters())
    before = {name: weight.clone() for name, weight in weights.items()}
    list(islice(loop, 14))  # the env raises an error at an illegal action
    assert [name for name in weights if torch.equal(weights[name], before[name])] == []
    assert all(weight.isfinite().all() for weight in weights.values())


def test_each_env_and_each_pass_has_noise_of_its_own_and_the_model_has_none(set_up):
    def env():
        return gym.wrappers.TransformAction(Lottery(), lambda action: 0, spaces.Discrete(9))

    loop = set_up("rainbow", env, n_envs=16, learning_starts=0, buffer_size=99, normalize=False)
    rainbow = learner_of(loop)
    rainbow.act()
    assert rainbow.exploration_rate() == 0
    assert len(set(rainbow._choices)) > 3
    assert len(set(rainbow.policy.choose(rainbow.feed.view, None)[0])) == 1

    data = parts.ReplayBatch({"actions": torch.zeros(4)})
    noise = torch.cat([rainbow.with_draws(data, 4).layer_noise for _ in range(2)])
    assert len(noise[:, 0].unique()) == 6


@pytest.mark.parametrize(
    ("algo", "weights", "features"),
    [
        # Convolutions, and then two weights for each of the noisy streams'.
        ("rainbow", 77_984 + 2 * (2 * 3137 * 512 + 513 * 51 * (18 + 1)), 3136),
        # The same, with the embedding between them.
        ("btr", 389_024 + 65 * 2304 + 2 * (2 * 2305 * 512 + 513 * (18 + 1)), 2304),
    ],
)
def test_the_networks_for_images_are_the_papers(algo, weights, features):
    record = touchline.algorithms.ALGORITHMS[algo]
    inputs = {"observation": parts.Input((84, 84, 4), is_image=True, is_bytes=True)}
    settings = record.policy(policy="CnnPolicy")
    network = parts.QNetwork(parts.NetworkSpec(inputs, spaces.Discrete(18), parts.Team(), settings))
    assert network.encoder.width == features
    assert sum(weight.numel() for weight in network.parameters()) == weights


def test_btr_explores_as_in_the_paper_and_its_model_keeps_a_little_of_that(train):
    settings = touchline.algorithms.BTR.Settings()
    after_2m_steps = 0.01 + 0.99 * (1 - 1 / 2e6) ** 2e6
    rates = [settings.exploration_rate(steps / 50e6) for steps in (0, 2e6, 24.9e6, 25e6)]
    assert rates == pytest.approx([1, after_2m_steps, 0.01, 0], abs=1e-5)
    model = train(algo="btr", n_timesteps=48, policy_kwargs={"net_arch": [4]}).model
    chances = model.action_probabilities(np.zeros(4, np.float32))
    assert sorted(chances) == pytest.approx([0.005, 0.995])


@pytest.mark.slow
@pytest.mark.parametrize("algo", ["rainbow", "btr"])
def test_they_repeat_load_resume_and_compile(algo):
    sizes = {"learning_starts": 16, "batch_size": 8, "target_update_interval": 16, "n_envs": 2}
    verdict = check_algorithm(algo, "CartPole-v1", policy_kwargs={"net_arch": [8, 8]}, **sizes)
    outcomes = {check.name: check.outcome for check in verdict.checks if check.name != "graphs"}
    assert set(outcomes.values()) == {"ok"}, verdict


def impala(**arguments):
    return {"features_extractor_class": "ImpalaCNN", "features_extractor_kwargs": arguments}


@pytest.mark.parametrize(
    ("algo", "settings", "message"),
    [
        ("dqn", {"policy_kwargs": {"n_atoms": 11}}, "n_atoms: .*without head: categorical"),
        ("dqn", {"policy_kwargs": {"noisy_std": 0.1}}, "noisy_std: .*without noisy: true"),
        ("dqn", {"policy_kwargs": {"dueling": "both"}}, "true, false or streams"),
        ("dqn", {"munchausen_scale": 0.5}, "munchausen_scale: .*without munchausen: true"),
        ("btr", {"munchausen_floor": 1}, "munchausen_floor"),
        ("btr", {"policy_kwargs": {"v_max": 5}}, "v_max: .*without head: categorical"),
        ("rainbow", {"policy_kwargs": {"v_min": 10}}, "v_min: .*less than v_max"),
        ("rainbow", {"policy_kwargs": {"n_atoms": 1}}, "n_atoms"),
        ("qrdqn", {"policy_kwargs": {"head": "categorical"}}, "Use --algo dqn"),
        ("pqn", {"policy_kwargs": {"noisy": True}}, "noisy: there is no such setting"),
        ("btr", {"policy_kwargs": impala(blocks=[1, 2])}, "an entry for each stage"),
        ("btr", {"policy_kwargs": impala(blocks=0, spectral_norm=True)}, "there are none"),
        ("btr", {"policy_kwargs": impala()}, "ImpalaCNN needs an image"),
    ],
)
def test_what_has_no_meaning_is_refused(train, algo, settings, message):
    with pytest.raises(InputError, match=message):
        train(algo=algo, **settings)


def test_too_many_atoms_are_named_without_the_keys_of_other_heads(train):
    with pytest.raises(InputError, match="Lower n_atoms") as refusal:
        train(algo="rainbow", policy_kwargs={"n_atoms": 10**6})
    assert "n_cosines" not in str(refusal.value)
