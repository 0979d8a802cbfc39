"""From the same weights and steps, A2C, recurrent PPO and gSDE make the updates that SB3's make."""

import numpy as np
import pytest
import sb3_contrib
import stable_baselines3 as sb3
import torch
from sb3_files import started_from
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.sb2_compat.rmsprop_tf_like import RMSpropTFLike

import touchline
from touchline.parts.networks.control.actors import SdeActor
from touchline.parts.optimise import optimisers

ORACLES = {"a2c": sb3.A2C, "ppo": sb3.PPO, "ppo_lstm": sb3_contrib.RecurrentPPO}
WHOLE = {"batch_size": 48, "n_epochs": 3}
TF_LIKE = {"optimizer_class": RMSpropTFLike, "optimizer_kwargs": {"eps": 1e-5}}


@pytest.mark.parametrize(
    ("algo", "env", "settings"),
    [
        ("a2c", "CartPole-v1", {}),
        ("a2c", "CartPole-v1", {"policy_kwargs": TF_LIKE, "normalize_advantage": True}),
        (
            "a2c",
            "Pendulum-v1",
            {"use_rms_prop": False, "use_sde": True, "policy_kwargs": {"full_std": False}},
        ),
        (
            "ppo",
            "Pendulum-v1",
            {"use_sde": True, "policy_kwargs": {"use_expln": True, "log_std_init": 0.1}, **WHOLE},
        ),
        (
            "ppo_lstm",
            "CartPole-v1",
            {"policy_kwargs": {"lstm_hidden_size": 8, "n_lstm_layers": 2}, **WHOLE},
        ),
        (
            "ppo_lstm",
            "Pendulum-v1",
            {"policy_kwargs": {"lstm_hidden_size": 8, "enable_critic_lstm": False}, **WHOLE},
        ),
    ],
)
def test_two_rollouts_end_on_the_same_weights(monkeypatch, algo, env, settings):
    settings, limit = (
        {"n_steps": 16, "ent_coef": 0.02, "learning_rate": 1e-3, **settings},
        {"max_episode_steps": 11},
    )
    kind = "MlpLstmPolicy" if algo == "ppo_lstm" else "MlpPolicy"
    own = settings | {"policy_kwargs": dict(settings.get("policy_kwargs", {}))}  # SB3 changes it
    oracle = ORACLES[algo](
        kind, make_vec_env(env, 3, env_kwargs=limit), seed=7, device="cpu", **own
    )
    oracle.set_logger(Logger(None, []))
    oracle.save("before.zip")
    taken, add = [], type(oracle.rollout_buffer).add

    def noting(buffer, seen, actions, *rest, **named):
        taken.append(actions.reshape(3, -1).copy())
        add(buffer, seen, actions, *rest, **named)

    monkeypatch.setattr(type(oracle.rollout_buffer), "add", noting)
    monkeypatch.setattr(
        np.random, "randint", lambda *_: 0
    )  # else sb3-contrib cuts one sequence at random
    oracle.learn(96).save("after.zip")

    loop = started_from("before.zip", algo, env, 96, settings | {"n_envs": 3}, env_kwargs=limit)
    distribution = loop.model.policies["agent"].network.distribution
    monkeypatch.setattr(
        distribution, "perturbed" if "use_sde" in settings else "sample", lambda *_: taken.pop(0)
    )
    figures = list(loop)[-1].figures
    assert figures["train/value_loss"] == pytest.approx(
        oracle.logger.name_to_value["train/value_loss"], rel=1e-3
    )
    ours, before, after = (
        torch.cat([weight.flatten() for weight in model.policies["agent"].parameters()])
        for model in (loop.model, touchline.load("before.zip"), touchline.load("after.zip"))
    )
    assert (ours - after).norm() < 0.001 * (after - before).norm()


@pytest.mark.parametrize(
    "settings", [{}, {"use_expln": True, "log_std_init": 0.5, "clip_mean": 0.1}]
)
def test_sacs_state_dependent_actions_have_sb3s_probabilities(settings):
    oracle = sb3.SAC(
        "MlpPolicy",
        "Pendulum-v1",
        use_sde=True,
        buffer_size=9,
        policy_kwargs=settings | {"net_arch": [5]},
        seed=0,
        device="cpu",
    )
    oracle.save("before.zip")
    actor, seen = (
        touchline.load("before.zip").policies["agent"].network.actor,
        torch.randn(12, 3) / 4,
    )
    assert isinstance(actor, SdeActor)
    oracle.actor.reset_noise()
    draws = oracle.actor.action_dist.exploration_mat / oracle.actor.get_std()
    torch.testing.assert_close(
        actor.sample({"observation": seen}, draws),
        oracle.actor.action_log_prob(seen),
        atol=1e-3,
        rtol=1e-3,
    )


def test_state_dependent_noise_is_held_for_sde_sample_freq_steps(set_up):
    def env():
        from gymnasium import spaces
        from toy_envs import OneState

        made = OneState()
        made.action_space = spaces.Box(-99, 99, (1,))
        return made

    loop = set_up(
        "ppo", env, use_sde=True, sde_sample_freq=3, n_steps=8, n_timesteps=8, batch_size=8
    )
    actions = [loop.pool.arrays["agent"].actions.item() for _ in loop]
    assert (np.diff(actions) != 0).tolist() == [0, 0, 1, 0, 0, 1, 0]


@pytest.mark.parametrize("options", [{}, {"momentum": 0.9, "centered": True, "weight_decay": 0.1}])
def test_tensorflows_rms_prop(options):
    weights = [torch.ones(5, requires_grad=True) for _ in range(2)]
    kinds = (optimisers.RMSpropTFLike, RMSpropTFLike)
    both = [kind([weight], lr=0.1, **options) for kind, weight in zip(kinds, weights, strict=True)]
    for gradient in torch.randn(6, 5, generator=torch.Generator().manual_seed(0)):
        for weight, optimiser in zip(weights, both, strict=True):
            weight.grad = gradient.clone()
            optimiser.step()
    torch.testing.assert_close(*weights)
