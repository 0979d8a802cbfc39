"""On the same batch and weights, the off-policy algorithms compute what SB3's do."""

from functools import partial
from itertools import islice

import numpy as np
import pytest
import sb3_contrib
import stable_baselines3 as sb3
import torch
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.noise import OrnsteinUhlenbeckActionNoise
from toy_envs import Scripted

import touchline
from touchline.parts import ReplayBatch
from touchline.parts.experience.exploration import ActionNoise
from touchline.parts.networks.view import View
from touchline.parts.settings.exploration import NoiseSettings

ORACLES = {
    "dqn": sb3.DQN,
    "qrdqn": sb3_contrib.QRDQN,
    "sac": sb3.SAC,
    "tqc": sb3_contrib.TQC,
    "td3": sb3.TD3,
    "ddpg": sb3.DDPG,
}
BATCH = 16


def env_for(algo):
    return "CartPole-v1" if algo.endswith("dqn") else "Pendulum-v1"


def paired(algo, ours, oracle, targets):
    """Each of our weights with SB3's, laid out as ours is."""
    policy = oracle.policy
    if algo.endswith("dqn"):
        theirs = getattr(
            policy, ("q_net" if algo == "dqn" else "quantile_net") + "_target" * targets
        )
        yield from zip(
            (ours.target if targets else ours.network).parameters(),
            theirs.parameters(),
            strict=True,
        )
        return
    is_soft = algo in ("sac", "tqc")
    network = ours.target.copy if targets else ours.network
    critics, others = (
        network if targets and is_soft else network.critics,
        policy.critic_target if targets else policy.critic,
    )
    layers = zip(*(list(critic)[::2] for critic in others.q_networks), strict=True)
    for weight, bias, layer in zip(critics.weights, critics.biases, layers, strict=True):
        yield weight, torch.stack([each.weight.T for each in layer])
        yield bias, torch.stack([each.bias[None] for each in layer])
    if is_soft and not targets:
        heads = zip(policy.actor.mu.parameters(), policy.actor.log_std.parameters(), strict=True)
        yield from zip(
            network.actor.parameters(),
            [*policy.actor.latent_pi.parameters(), *map(torch.cat, heads)],
            strict=True,
        )
    elif not is_soft:
        yield from zip(
            network.actor.parameters(),
            (policy.actor_target if targets else policy.actor).parameters(),
            strict=True,
        )


@pytest.mark.parametrize(
    ("algo", "extra"),
    [
        *((algo, {}) for algo in ORACLES),
        ("dqn", {"n_steps": 3, "max_grad_norm": 0.1}),
        ("sac", {"ent_coef": 0.2, "n_steps": 2}),
    ],
)
def test_losses_and_updates_match(set_up, tmp_path, monkeypatch, algo, extra):
    settings = {"batch_size": BATCH, "buffer_size": 500, "learning_rate": 1e-3, "tau": 0.1, **extra}
    oracle = ORACLES[algo](
        "MlpPolicy", env_for(algo), seed=0, device="cpu", learning_starts=999, **settings
    )
    oracle.set_logger(Logger(None, []))
    oracle.learn(250)
    (tmp_path / "plain.yml").write_text("default: {n_timesteps: 1000}")
    manager = touchline.ExperimentManager(
        algo,
        env_for(algo),
        conf_file="plain.yml",
        hyperparams=settings,
        device="cpu",
        compile="off",
    )
    manager.setup_experiment()
    ours = manager.training().loop.algorithm.learners["agent"]
    for name, weight in oracle.policy.named_parameters():
        weight.data += 0.02 * torch.randn_like(weight) * ("target" in name)
    for targets in (False, True):
        for mine, theirs in paired(algo, ours, oracle, targets):
            assert (
                mine.std().item() == pytest.approx(theirs.std().item(), rel=0.3)
                or targets
                or mine.numel() < 100
            )
            mine.data.copy_(theirs)

    batch = oracle.replay_buffer.sample(BATCH)
    batch.dones[::5] = 1
    monkeypatch.setattr(oracle.replay_buffer, "sample", lambda *_, **__: batch)
    discounts = (0.99 if batch.discounts is None else batch.discounts) * (1 - batch.dones)
    data = {
        "observations/observation": batch.observations,
        "next_observations/observation": batch.next_observations,
        "actions": batch.actions.flatten() if algo.endswith("dqn") else batch.actions,
        "rewards": batch.rewards.flatten(),
        "discounts": discounts.flatten(),
    }
    for update in range(4):
        torch.manual_seed(update)
        # In the order of SB3's draws. TD3 makes only the second.
        names = ["noise", "next_noise"] if algo in ("sac", "tqc") else ["next_noise"]
        noisy = ReplayBatch(data | {name: torch.empty(BATCH, 1).normal_() for name in names})
        (replay,) = ours.replays()
        monkeypatch.setattr(replay, "batches", lambda *_, noisy=noisy: [(noisy, noisy.all_rows())])
        torch.manual_seed(update)
        oracle.train(1, BATCH)
        metrics = {
            name: value for name, value in ours.learn_and_report(0).items() if "/" not in name
        }
        assert any(name.endswith("loss") for name in metrics)
        assert metrics == pytest.approx(
            {name: oracle.logger.name_to_value[f"train/{name}"] for name in metrics},
            rel=1e-3,
            abs=1e-5,
        )
    for targets in (False, True):
        for mine, theirs in paired(algo, ours, oracle, targets):
            assert (
                (mine - theirs).abs() < 2e-5
            ).float().mean() > 0.999  # Adam magnifies the rounding of a gradient near 0


@pytest.mark.parametrize("algo", ORACLES)
def test_defaults_are_sb3s(tmp_path, algo):
    (tmp_path / "plain.yml").write_text("default: {n_timesteps: 1000}")
    ours = (
        touchline.ExperimentManager(algo, env_for(algo), conf_file="plain.yml")
        .read_hyperparameters()[0]
        .algorithm
    )
    oracle = ORACLES[algo]("MlpPolicy", env_for(algo), device="cpu")
    oracle.train_freq, oracle.target_entropy = oracle.train_freq.frequency, "auto"
    # SB3's DDPG turns smoothing off through its clip, and ours through its size.
    skipped = {
        "replay_buffer_class",
        "replay_buffer_kwargs",
        *["target_policy_noise", "target_noise_clip"] * (algo == "ddpg"),
    }
    shared = {name: value for name, value in ours if hasattr(oracle, name) and name not in skipped}
    assert len(shared) >= 10
    assert shared == {name: getattr(oracle, name) for name in shared}


@pytest.mark.parametrize(
    ("n_envs", "settings"),
    [
        (
            3,
            {
                "train_freq": 4,
                "gradient_steps": 2,
                "learning_starts": 24,
                "target_update_interval": 20,
            },
        ),
        (
            2,
            {
                "train_freq": 3,
                "gradient_steps": -1,
                "learning_starts": 0,
                "target_update_interval": 1,
            },
        ),
        (
            1,
            {
                "train_freq": (2, "episode"),
                "gradient_steps": -1,
                "learning_starts": 14,
                "target_update_interval": 7,
            },
        ),
    ],
)
def test_steps_updates_and_target_copies_are_counted_as_in_sb3(
    set_up, monkeypatch, n_envs, settings
):
    from stable_baselines3.common.vec_env import DummyVecEnv

    env, copies = partial(Scripted, [7]), []
    settings = settings | {"buffer_size": 500, "batch_size": 4, "exploration_fraction": 2}
    oracle = sb3.DQN("MlpPolicy", DummyVecEnv([env] * n_envs), seed=0, device="cpu", **settings)
    monkeypatch.setattr(
        "stable_baselines3.dqn.dqn.polyak_update", lambda *_: copies.append(oracle.num_timesteps)
    )
    oracle.learn(100)
    loop, our_copies = set_up("dqn", env, n_envs=n_envs, n_timesteps=100, **settings), []
    dqn = loop.algorithm.learners["agent"]
    monkeypatch.setattr(dqn.target, "follow", lambda _: our_copies.append(loop.model.steps))
    list(loop)
    assert (loop.model.steps, dqn.updaters[0].count, our_copies) == (
        oracle.num_timesteps,
        oracle._n_updates,
        copies[::2],
    )
    assert dqn.network.exploration_rate.item() == pytest.approx(oracle.exploration_rate)


def test_ornstein_uhlenbeck_noise_is_sb3s():
    oracle = OrnsteinUhlenbeckActionNoise(np.zeros(2), np.full(2, 0.3))
    ours = ActionNoise(NoiseSettings(noise_type="ornstein-uhlenbeck", noise_std=0.3), 1, 2)
    np.random.seed(0)
    draws = np.random.RandomState(0)
    for step in range(40):
        if step == 25:
            oracle.reset()
            ours.restart(np.array([True]))
        np.testing.assert_allclose(ours(np.zeros((1, 2)), draws)[0], oracle(), atol=1e-6)


@pytest.mark.parametrize(("double_q", "loss", "error"), [(False, 0.25, 3), (True, 0.05, 1)])
def test_double_q_masks_and_weights_against_worked_numbers(set_up, double_q, loss, error):
    loop = set_up("dqn", partial(Scripted, [3]), double_q=double_q, policy_kwargs={"net_arch": []})
    dqn = loop.algorithm.learners["agent"]
    for network, values in ((dqn.network, [1.0, 5, 9]), (dqn.target.copy, [6.0, 2, 20])):
        network.head.output.weight.data.zero_()
        network.head.output.bias.data[:] = torch.tensor(values)
    columns = {
        "observations/observation": [[1.0]],
        "next_observations/observation": [[1.0]],
        "actions": [0],
        "rewards": [1.0],
        "discounts": [0.5],
        "next_action_masks": [[True, True, False]],
        "weights": [0.1],
    }
    batch = ReplayBatch({name: torch.tensor(column) for name, column in columns.items()})
    # To the target, its best legal action is worth 6, and the online network's is worth 2.
    found, metrics = dqn.loss(batch, {})
    assert [found.item(), metrics["errors"].item()] == pytest.approx([loss, error])


def test_a_duelling_head_adds_centred_advantages_to_a_value(set_up):
    network = (
        set_up("dqn", partial(Scripted, [3]), policy_kwargs={"dueling": True, "net_arch": []})
        .algorithm.learners["agent"]
        .network
    )
    network.head.output.weight.data[:], network.head.output.bias.data[:] = (
        0,
        torch.tensor([10.0, 1, 2, 6]),
    )
    assert network(View({"observation": torch.ones(1, 1)})).flatten().tolist() == [8, 9, 13]


def test_q_lambda_returns_follow_the_papers_recursion(set_up):
    loop = set_up(
        "pqn", partial(Scripted, [3, -4]), n_steps=99, gamma=0.9, q_lambda=0.6, normalize=False
    )
    list(islice(loop, 12))
    pqn, played = loop.algorithm.learners["agent"], loop.pool.call("played")[0]
    expected, later = [], None
    for frames, _, reward, terminated, ended in reversed(played):
        best = pqn.network(View({"observation": torch.tensor(frames[-1])[None]})).max().item()
        later = reward + 0.9 * (not terminated) * (
            best if ended or later is None else 0.6 * later + 0.4 * best
        )
        expected.insert(0, later)
    np.testing.assert_allclose(pqn.returns(pqn.rollout.take()).ravel(), expected, rtol=1e-5)
