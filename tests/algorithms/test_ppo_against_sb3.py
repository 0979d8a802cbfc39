"""On the same rollout and weights, Touchline's PPO computes what Stable-Baselines3's does."""

from functools import partial

import numpy as np
import pytest
import stable_baselines3 as sb3
import torch
from gymnasium import spaces
from stable_baselines3.common.logger import Logger
from toy_envs import Signal

from touchline.algorithms import Plan, find_algorithm
from touchline.algorithms.ppo.ppo import PPO
from touchline.algorithms.ppo.settings import PPOSettings
from touchline.envs.format.step_format import Group
from touchline.envs.pool.array_pool import ArrayPool
from touchline.envs.recipe import EnvRecipe
from touchline.parts import Samples
from touchline.parts.experience.feed import Feed
from touchline.parts.networks.view import View
from touchline.parts.settings.actor_critic import ActorCriticSettings

METRICS = (
    "loss",
    "policy_gradient_loss",
    "value_loss",
    "entropy_loss",
    "approx_kl",
    "clip_fraction",
)
IMAGE = spaces.Box(0, 255, (2, 44, 52), np.uint8)
CASES = {
    "discrete": (None, spaces.Discrete(4), "MlpPolicy", {}),
    "box": (spaces.Discrete(5), spaces.Box(-1, 1, (3,)), "MlpPolicy", {"clip_range_vf": 0.01}),
    "multi-discrete": (
        spaces.Box(0, 1, (2, 3)),
        spaces.MultiDiscrete([2, 5]),
        "MlpPolicy",
        {"vf_coef": 0.9},
    ),
    "multi-binary": (
        spaces.MultiDiscrete([3, 2]),
        spaces.MultiBinary(3),
        "MlpPolicy",
        {"normalize_advantage": False},
    ),
    "nature": (IMAGE, spaces.Discrete(4), "CnnPolicy", {}),
    "multi-input": (
        spaces.Dict(image=IMAGE, x=spaces.Box(0, 1, (2,))),
        spaces.Discrete(3),
        "MultiInputPolicy",
        {},
    ),
}


def matched(network, oracle, field):
    """Pairs each of our weights with SB3's `data` or `grad`, laid out as ours is."""
    extractor = oracle.mlp_extractor
    theirs = [oracle.log_std] if hasattr(oracle, "log_std") else []
    for module in (
        oracle.features_extractor,
        extractor.policy_net,
        oracle.action_net,
        extractor.value_net,
        oracle.value_net,
    ):
        theirs += module.parameters()
    for (name, ours), other in zip(network.named_parameters(), theirs, strict=True):
        tensor = getattr(other, field)
        if name.endswith("dense.weight"):  # we flatten channels last
            tensor = tensor.view(len(tensor), 64, -1).transpose(1, 2).flatten(1)
        yield ours, tensor


def make_policy(oracle, kind=None):
    group = Group(("agent",), oracle.observation_space, oracle.action_space)
    settings = ActorCriticSettings(policy=kind)
    return find_algorithm("ppo").make_policy(group, settings, torch.device("cpu"))


def make_ours(oracle, kind, settings, pool):
    policy = make_policy(oracle, kind)
    for ours, theirs in matched(policy.network, oracle.policy, "data"):
        ours.data.copy_(theirs)
    feed = Feed(pool.arrays, "agent", policy, learning=True)
    return PPO(PPOSettings(**settings), feed, Plan(1000, pool.n_envs, seed=0))


@pytest.mark.parametrize("case", CASES)
def test_loss_gradients_and_updates_match(case):
    observation_space, action_space, kind, extra = CASES[case]
    settings = {
        "n_steps": 32,
        "batch_size": 32,
        "n_epochs": 1,
        "ent_coef": 0.03,
        "clip_range": 0.1,
        **extra,
    }
    oracle = sb3.PPO(
        kind, Signal(observation_space, action_space), seed=0, device="cpu", **settings
    )
    oracle.set_logger(Logger(None, []))
    oracle.learn(32)
    buffer = oracle.rollout_buffer
    buffer.log_probs += np.random.default_rng(0).normal(
        0, 0.2, buffer.log_probs.shape
    )  # so that some ratios clip
    buffer.values += 0.02
    oracle.policy.optimizer.state.clear()
    with ArrayPool(
        EnvRecipe(partial(Signal, observation_space, action_space)).factory(), 1, 0
    ) as pool:
        ppo = make_ours(oracle, kind, settings, pool)

    batch = next(buffer.get())
    raw = (
        batch.observations
        if isinstance(batch.observations, dict)
        else {"observation": batch.observations}
    )
    data = {
        **View(ppo.policy.pipeline({key: tensor.numpy() for key, tensor in raw.items()})).columns(),
        "actions": batch.actions.long()
        if "discrete" in case or kind != "MlpPolicy"
        else batch.actions,
        "log_probs": batch.old_log_prob,
        "values": batch.old_values,
        "advantages": batch.advantages,
        "returns": batch.returns,
        "present": torch.ones(32),
        "valued": torch.ones(32),
    }
    data = {name: column[:, None] for name, column in data.items()}
    coefficients = ppo.coefficients(0)
    for _ in range(3):
        oracle.train()
        found = ppo.updater(Samples(data), coefficients)
        metrics = {name: value.item() for name, value in found.items()}
        expected = {name: oracle.logger.name_to_value[f"train/{name}"] for name in METRICS}
        assert 0 < metrics["clip_fraction"] < 1
        assert metrics == pytest.approx(expected, rel=1e-3, abs=1e-5)
        for ours, theirs in matched(ppo.network, oracle.policy, "grad"):
            torch.testing.assert_close(ours.grad, theirs, atol=1e-5, rtol=1e-3)
        for ours, theirs in matched(ppo.network, oracle.policy, "data"):
            torch.testing.assert_close(ours.data, theirs, atol=1e-5, rtol=0)

    # Rows of absent agents count nowhere.
    padded = {name: torch.cat([column, column.flip(0)[:5]]) for name, column in data.items()}
    for name, value in {"present": 0, "valued": 0, "returns": 1e3, "advantages": 1e3}.items():
        padded[name][32:] = value
    torch.testing.assert_close(
        *(dict(ppo.updater.measure(Samples(rows), coefficients)) for rows in (padded, data))
    )


@pytest.mark.parametrize("env_id", ["CartPole-v1", "Pendulum-v1"])
def test_a_rollout_with_terminations_and_time_limits_gives_the_same_targets(env_id, monkeypatch):
    from stable_baselines3.common.env_util import make_vec_env

    settings = {"n_steps": 64, "gamma": 0.9, "gae_lambda": 0.8}
    oracle = sb3.PPO(
        "MlpPolicy",
        make_vec_env(env_id, 3, env_kwargs={"max_episode_steps": 18}),
        seed=7,
        device="cpu",
        **settings,
    )
    monkeypatch.setattr(oracle, "train", lambda: None)
    expected = oracle.learn(1).rollout_buffer

    actions = iter(expected.actions.astype(np.int64 if env_id == "CartPole-v1" else np.float32))
    with ArrayPool(EnvRecipe(env_id, {"max_episode_steps": 18}).factory(), 3, 7) as pool:
        ppo = make_ours(oracle, "MlpPolicy", settings, pool)
        monkeypatch.setattr(ppo.network.distribution, "sample", lambda *_: next(actions))
        while not ppo.ready:
            ppo.act()
            pool.step()
            ppo.record(ppo.feed.advance())
        data, _ = ppo.collector.take(1, standardise=False, value_scale=None)
    for name in ("values", "log_probs", "advantages", "returns"):
        np.testing.assert_allclose(
            data[name].ravel(), getattr(expected, name).ravel(), rtol=1e-4, atol=1e-4
        )


def test_defaults_are_sb3s():
    oracle = sb3.PPO("MlpPolicy", "CartPole-v1", device="cpu")
    ours_alone = {
        "huber_delta",
        "critic_learning_rate",
        "critic_max_grad_norm",
        "chunk_length",
        "log_barrier_coef",
    }
    defaults = PPOSettings().model_dump(exclude=ours_alone)
    assert defaults.pop("learn_while_collecting") is False  # SB3 always collects and learns in turn
    for name, value in defaults.items():
        theirs = getattr(oracle, name)
        assert value == (theirs(1) if callable(theirs) else theirs), name


@pytest.mark.parametrize("case", CASES)
def test_initial_weights_have_sb3s_scale(case):
    observation_space, action_space, kind, _ = CASES[case]
    oracle = sb3.PPO(kind, Signal(observation_space, action_space), device="cpu")
    for ours, theirs in matched(make_policy(oracle).network, oracle.policy, "data"):
        assert ours.norm().item() == pytest.approx(theirs.norm().item(), rel=1e-3)
