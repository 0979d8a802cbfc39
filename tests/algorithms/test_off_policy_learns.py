"""The value-based and off-policy algorithms, on tasks whose answers are known."""

from functools import partial
from itertools import islice

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces
from stored_steps import transitions
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from toy_envs import Bits, Faulty, Masked, OneState, Signal

import touchline
from touchline import InputError, RunError
from touchline.envs.format.spaces import Leaves
from touchline.parts.networks.values.q_network import epsilon_greedy
from touchline.parts.networks.view import View

DISCRETE, CONTINUOUS = ["dqn", "qrdqn", "pqn"], ["sac", "tqc", "td3", "ddpg"]
EVERY = DISCRETE + CONTINUOUS
RAINBOW = {"double_q": True, "n_steps": 3, "prioritized_replay": True}
BOX = spaces.Box(1, 3, (2, 1))
SMALL_CNN = {
    "features_extractor_class": "SmallCNN",
    "features_extractor_kwargs": {
        "channels": [4],
        "kernels": [3],
        "strides": [2],
        "features_dim": 32,
    },
}


def quick(algo, updates, **network):
    """Settings for about that many updates of a small network."""
    network = {
        "net_arch": [32],
        **({"n_quantiles": 5} if algo in ("qrdqn", "tqc") else {}),
        **network,
    }
    common = {
        "n_envs": 4,
        "policy_kwargs": network,
        "learning_rate": "lin_2e-2",
        "compile": "off",
        "batch_size": 32,
    }
    if algo == "pqn":
        return common | {
            "n_timesteps": 8 * updates,
            "n_steps": 8,
            "n_epochs": 4,
            "normalize": False,
            "exploration_fraction": 0.5,
        }
    own = (
        {"target_update_interval": 4, "exploration_fraction": 0.5}
        if algo in DISCRETE
        else {"tau": 1 if algo != "td3" else 0.99}
    )
    return common | own | {"n_timesteps": 4 * updates, "train_freq": 1, "learning_starts": 64}


def with_box_actions(env):
    return gym.wrappers.TransformAction(env, lambda action: 0, BOX)


@pytest.mark.parametrize(("algo", "extra"), [*((algo, {}) for algo in EVERY), ("dqn", RAINBOW)])
@pytest.mark.parametrize(("terminates", "value"), [(False, 10), (True, 1)])
@pytest.mark.slow
def test_one_state_is_worth_ten_under_a_time_limit_and_one_if_it_terminates(
    train, algo, extra, terminates, value
):
    def env():
        limited = gym.wrappers.TimeLimit(OneState(terminates), 5)
        return limited if algo in DISCRETE else with_box_actions(limited)

    extra = extra | ({"ent_coef": 0} if algo in ("sac", "tqc") else {})
    model = train(env, algo, **quick(algo, 400 if value == 10 else 150), gamma=0.9, **extra).model
    values = model.policies["agent"].network(View({"observation": torch.ones(1, 1)}))
    assert (values.mean(1).max() if algo in DISCRETE else values.mean()).item() == pytest.approx(
        value, rel=0.06
    )


OBSERVATIONS = {
    "discrete": spaces.Discrete(3, start=-1),
    "nested": spaces.Dict(
        a=spaces.Tuple([spaces.Discrete(2), spaces.Box(-1, 1, (2,), np.float64)]),
        b=spaces.MultiBinary(3),
    ),
    "channels first": spaces.Box(0, 255, (2, 7, 9), np.uint8),
    "channels last": spaces.Box(0, 255, (9, 7, 2), np.uint8),
}


@pytest.mark.parametrize("algo", ["dqn", "pqn", "sac", "td3"])
@pytest.mark.parametrize("kind", OBSERVATIONS)
@pytest.mark.slow
def test_every_kind_of_observation_is_learned_from(train, algo, kind):
    actions = spaces.Discrete(3, start=-1) if algo in DISCRETE else BOX
    network = (
        SMALL_CNN | ({"share_features_extractor": "last" in kind} if algo in CONTINUOUS else {})
        if "channels" in kind
        else {}
    )
    settings = quick(algo, 200, **network) | {
        "learning_rate": "lin_1e-2",
        "normalize": {"norm_reward": False},
    }
    settings |= {"learning_starts": 400, "gradient_steps": 2} if algo in CONTINUOUS else {}

    def make_env():
        env = Signal(OBSERVATIONS[kind], actions)
        if actions is BOX:
            env.answers = np.float32([[[1], [3]], [[3], [1]]])
        return env

    model, env = touchline.load(train(make_env, algo, **settings).path), make_env()
    policy = model.policies["agent"]
    for cue, answer in zip(env.cues, env.answers, strict=True):
        action = model.predict(cue)[0]
        if algo in DISCRETE:
            assert action == answer
        else:  # so short a run teaches the critics, but an actor may be stuck at a bound
            assert BOX.contains(action)
            seen = policy.pipeline(
                {
                    key: np.array([part] * 2)
                    for key, part in Leaves(env.observation_space).split(cue).items()
                }
            )
            right, wrong = policy.network.critics(
                seen, torch.tensor(np.stack([answer - 2, 2 - answer])).flatten(1)
            ).mean((0, 2))
            assert right > wrong + 0.3


@pytest.mark.parametrize("algo", DISCRETE)
def test_masks_hold_in_acting(train, algo):
    settings = {
        "policy_kwargs": {"n_quantiles": 2} if algo == "qrdqn" else {},
        "training_time_limit": 3,
        "eval_freq": 64,
    }
    assert train(Masked, algo, **settings).summary["last_evaluation"]["mean_reward"] == 4
    with pytest.raises(RunError, match=r"Env 0, agent 'agent'.*no legal action"):
        train(partial(Masked, stuck_at=9), algo, **settings)


def test_replay_keeps_the_mask_of_the_observation_at_a_time_limit(set_up):
    loop = set_up("dqn", partial(Masked, via="observation"), training_time_limit=3, buffer_size=99)
    list(islice(loop, 30))
    batch = transitions(loop.algorithm.learners["agent"].replay, np.arange(30), np.zeros(30, int))
    going_on = batch["discounts"] > 0
    assert torch.equal(
        batch.next_view.action_masks[going_on],
        batch.next_observations["action_mask"][going_on].bool(),
    )


def test_exploration_is_drawn_for_each_env_among_its_legal_actions():
    values, masks = (
        np.tile([0.0, 1, 9, 0], (20_000, 1)),
        np.tile([True, True, False, True], (20_000, 1)),
    )
    chosen = epsilon_greedy(values, masks, 0.3, np.random.default_rng(0))
    np.testing.assert_allclose(np.bincount(chosen) / 20_000, [0.1, 0.8, 0, 0.1], atol=0.01)


@pytest.mark.slow
def test_hindsight_solves_bit_flipping_and_plain_replay_does_not(train):
    settings = {
        "n_timesteps": 16_000,
        "n_envs": 8,
        "train_freq": 1,
        "batch_size": 128,
        "learning_rate": 3e-3,
        "gamma": 0.9,
    }
    settings |= {
        "target_update_interval": 200,
        "policy_kwargs": {"net_arch": [128]},
        "eval_freq": 10**6,
        "eval_episodes": 50,
    }
    plain, hindsight = (
        train(Bits, "dqn", **settings, replay_buffer_class=kind)
        for kind in (None, "HerReplayBuffer")
    )
    assert plain.summary["last_evaluation"]["success_rate"] < 0.2
    assert hindsight.summary["last_evaluation"]["success_rate"] > 0.9
    assert (
        EventAccumulator(str(hindsight.path)).Reload().Scalars("rollout/success_rate")[-1].value
        > 0.8
    )


def env_for(algo):
    return "CartPole-v1" if algo in DISCRETE else "Pendulum-v1"


@pytest.mark.parametrize(
    "algo", ["dqn", *(pytest.param(algo, marks=pytest.mark.slow) for algo in EVERY[1:])]
)
def test_workers_and_evaluation_do_not_change_the_weights(train, same_weights, algo):
    first, second = (
        train(env_for(algo), algo, **options)
        for options in ({}, {"workers": 2, "eval_freq": 64, "eval_episodes": 1})
    )
    assert same_weights(first.model, second.model)
    assert not same_weights(first.model, train(env_for(algo), algo, learning_rate=0).model)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("algo", "extra"),
    [
        pytest.param("dqn", RAINBOW | {"target_update_interval": 8}, id="prioritised dqn"),
        pytest.param("sac", {"tau": 0.5}, id="sac"),
        pytest.param("sac", {"tau": 0.5, "use_sde": True, "gradient_steps": 2}, id="sac gsde"),
    ],
)
def test_the_compiled_update_agrees_with_the_eager_one(train, algo, extra):
    shared = {"features_extractor_class": "toy_networks.Dense", "share_features_extractor": True}
    network = {"net_arch": [16]} | (shared if algo == "sac" else {})
    runs = [
        train(env_for(algo), algo, compile=mode, policy_kwargs=network, **extra)
        for mode in ("off", "on")
    ]
    assert [run.summary["mode"] for run in runs] == ["eager", "compiled"]
    torch.testing.assert_close(
        *(run.model.policies["agent"].state_dict() for run in runs), atol=1e-4, rtol=0
    )


@pytest.mark.parametrize("algo", EVERY)
def test_a_loss_that_is_not_finite_stops_the_run(train, algo, tmp_path):
    def env():
        huge = gym.wrappers.TransformReward(Faulty("huge_reward"), lambda reward: 3e38)
        return huge if algo in DISCRETE else with_box_actions(huge)

    with pytest.raises(RunError, match="diverged at step"), np.errstate(all="ignore"):
        train(env, algo, normalize=False)
    assert [path.name for path in tmp_path.glob("**/*.safetensors")] == ["rolling-0.safetensors"]


@pytest.mark.parametrize(
    ("algo", "env", "settings", "message"),
    [
        ("dqn", "Pendulum-v1", {}, "needs Discrete actions"),
        ("sac", "CartPole-v1", {}, "bounded Box"),
        ("td3", partial(Signal, None, spaces.Box(-np.inf, np.inf, (1,))), {}, "bounded Box"),
        ("dqn", "mpe/simple_spread", {}, "Use mappo"),
        ("dqn", "CartPole-v1", {"train_freq": [1, "episode"]}, "only with n_envs: 1"),
        ("dqn", "CartPole-v1", {"train_freq": [1, "hour"]}, r"as in \[1, episode\]"),
        ("dqn", "CartPole-v1", {"replay_buffer_class": "HerReplayBuffer"}, "needs a goal env"),
        (
            "dqn",
            Bits,
            {"replay_buffer_class": "HerReplayBuffer", "n_steps": 2},
            "n_steps: .*must be 1",
        ),
        (
            "dqn",
            "CartPole-v1",
            {"policy_kwargs": {"n_quantiles": 5}},
            "n_quantiles: .*no effect without head: quantile or implicit",
        ),
        ("dqn", "CartPole-v1", {"share_reward": True}, "no such setting for dqn"),
        ("sac", "Pendulum-v1", {"ent_coef": "automatic"}, "auto_0.1"),
        ("sac", "Pendulum-v1", {"noise_std": 0.1}, "noise_std: .*go together"),
        (
            "sac",
            "Pendulum-v1",
            {"ent_coef": 0.1, "target_entropy": -2},
            "no effect without ent_coef: auto",
        ),
        (
            "dqn",
            "CartPole-v1",
            {"prioritized_replay_alpha": 0.9},
            "no effect without prioritized_replay",
        ),
        ("ddpg", "Pendulum-v1", {"policy_delay": 2}, "Use --algo td3"),
        ("tqc", "Pendulum-v1", {"top_quantiles_to_drop_per_net": 25}, "less than n_quantiles"),
    ],
)
def test_what_does_not_fit_is_refused(train, algo, env, settings, message, tmp_path):
    with pytest.raises(InputError, match=message):
        train(env, algo, **settings)
    assert not (tmp_path / "logs").exists()


def test_a_run_that_ends_before_it_learns_says_so(train, caplog):
    train("Pendulum-v1", "td3", learning_starts=128)
    assert "learned nothing" in caplog.text


def test_curves_have_the_zoos_names_and_come_every_four_episodes(train):
    run = train("toy_envs:Counter-v0", "dqn", n_envs=1)
    curves = EventAccumulator(str(run.path)).Reload()
    assert {"train/loss", "train/learning_rate", "rollout/exploration_rate"} <= set(
        curves.Tags()["scalars"]
    )
    assert [point.step for point in curves.Scalars("rollout/ep_rew_mean")] == [
        *range(12, 129, 12),
        128,
    ]
