"""Models that SB3 and the Zoo have really written."""

import os
import pickle
import sys
import zipfile
from copy import deepcopy
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import sb3_contrib
import stable_baselines3 as sb3
import torch
from rl_zoo3.train import train as train_in_the_zoo
from rl_zoo3.utils import create_test_env, get_saved_hyperparams
from sb3_files import rewrite, samples
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize
from toy_envs import Signal

import touchline
from touchline.envs import Pool

LINEAR_ARS = ["n_delta:1", "policy:'LinearPolicy'", "policy_kwargs:{}"]
NARROW = {"policy_kwargs": {"net_arch": [9, 7]}}
IMAGE = gym.spaces.Box(0, 255, (44, 52, 3), np.uint8)
MODELS = {
    "ppo": (
        sb3.PPO,
        "CartPole-v1",
        {"policy_kwargs": {"net_arch": {"pi": [9], "vf": [5]}, "activation_fn": torch.nn.GELU}},
    ),
    "ppo-sde": (
        sb3.PPO,
        "Pendulum-v1",
        {"use_sde": True, "policy_kwargs": {"squash_output": True}},
    ),
    "a2c": (sb3.A2C, "Pendulum-v1", {}),
    "dqn": (sb3.DQN, "Acrobot-v1", NARROW),
    "sac": (sb3.SAC, "Pendulum-v1", NARROW),
    "sac-sde": (sb3.SAC, "Pendulum-v1", {"use_sde": True}),
    "td3": (sb3.TD3, "Pendulum-v1", {}),
    "ddpg": (sb3.DDPG, "Pendulum-v1", NARROW),
    "qrdqn": (sb3_contrib.QRDQN, "Acrobot-v1", {"policy_kwargs": {"n_quantiles": 5}}),
    "tqc": (sb3_contrib.TQC, "Pendulum-v1", NARROW),
    "ppo_lstm": (
        sb3_contrib.RecurrentPPO,
        "Pendulum-v1",
        {"policy_kwargs": {"lstm_hidden_size": 6, "n_lstm_layers": 2}},
    ),
    "trpo": (sb3_contrib.TRPO, "Pendulum-v1", {"use_sde": True}),
    "ars": (sb3_contrib.ARS, "Pendulum-v1", NARROW),
    "ars-discrete": (sb3_contrib.ARS, "Acrobot-v1", {"policy_kwargs": {"with_bias": False}}),
    "ars-shallow": (sb3_contrib.ARS, "Pendulum-v1", {"policy_kwargs": {"net_arch": []}}),
    "ars-linear": (sb3_contrib.ARS, "Pendulum-v1", {}),
    "ars-linear-tanh": (
        sb3_contrib.ARS,
        "Pendulum-v1",
        {"policy_kwargs": {"with_bias": True, "squash_output": True}},
    ),
    "crossq": (sb3_contrib.CrossQ, "Pendulum-v1", NARROW),
    "crossq-sde": (sb3_contrib.CrossQ, "Pendulum-v1", {"use_sde": True, **NARROW}),
    "crossq-shallow": (sb3_contrib.CrossQ, "Pendulum-v1", {"policy_kwargs": {"net_arch": []}}),
    "crossq-prelu": (
        sb3_contrib.CrossQ,
        "Pendulum-v1",
        {"policy_kwargs": {"net_arch": [5], "activation_fn": torch.nn.PReLU, "batch_norm_eps": 1}},
    ),
    "ppo-cnn": (sb3.PPO, Signal(IMAGE, gym.spaces.Box(-9, 9, (2,))), {}),
    "dqn-cnn": (sb3.DQN, Signal(IMAGE), {}),
    "sac-cnn": (sb3.SAC, Signal(IMAGE, gym.spaces.Box(-1, 3, (2,))), NARROW),
}


@pytest.fixture
def zoo(monkeypatch):
    def run(algo, env, *words):
        monkeypatch.setattr(
            sys,
            "argv",
            [
                "train",
                "--algo",
                algo,
                "--env",
                env,
                "--seed",
                "0",
                "--device",
                "cpu",
                "-f",
                "zoo",
                *words,
            ],
        )
        train_in_the_zoo()
        return next(Path("zoo", algo).iterdir())

    return run


@pytest.mark.parametrize("case", MODELS)
def test_a_zip_becomes_a_model_with_the_same_actions(command, case):
    kind, env, settings = deepcopy(MODELS[case])
    policy = "CnnPolicy" if "cnn" in case else "MlpLstmPolicy" if "lstm" in case else "MlpPolicy"
    policy = "LinearPolicy" if "linear" in case else policy
    is_on_policy = not hasattr(kind, "load_replay_buffer")
    oracle = kind(
        policy,
        env,
        seed=0,
        device="cpu",
        **settings,
        **({} if is_on_policy else {"buffer_size": 9}),
    )
    for weight in oracle.policy.parameters():
        weight.data += weight.data.abs().mean().clamp(min=0.02) * torch.randn_like(weight)
    for name, statistic in oracle.policy.named_buffers():
        if "ra_" in name:
            statistic += torch.rand_like(statistic)
    oracle.save("model.zip")
    assert f"Imported {case.partition('-')[0]} " in command(
        "import", "model.zip", "--output", "ours"
    )
    model, space = touchline.load("ours"), oracle.observation_space
    space.seed(0)
    ours = theirs = None
    for _ in range(4):
        seen = np.stack([space.sample() for _ in range(20)])
        (action, ours), (expected, theirs) = (
            model.predict(seen, ours),
            oracle.predict(seen, theirs, deterministic=True),
        )
        np.testing.assert_allclose(action, expected, atol=2e-4)


@pytest.mark.parametrize(
    ("algo", "env", "settings"),
    [
        (
            "ppo",
            "Pendulum-v1",
            [
                "n_steps:32",
                "normalize:True",
                "frame_stack:2",
                "env_wrapper:'rl_zoo3.wrappers.HistoryWrapper'",
            ],
        ),
        pytest.param("a2c", "BreakoutNoFrameskip-v4", ["n_envs:1"], marks=pytest.mark.slow),
        pytest.param("a2c", "ALE/Breakout-v5", ["n_envs:1"], marks=pytest.mark.slow),
    ],
)
def test_a_zoo_run_plays_the_same_steps_after_import(zoo, command, algo, env, settings):
    path = zoo(algo, env, "-n", "64", "--eval-freq", "-1", "-params", *settings)
    command("import", path, "--output", "ours")
    model, inner = touchline.load("ours"), path / env.replace("/", "-")
    oracle = getattr(sb3, algo.upper()).load(inner.with_name(f"{inner.name}.zip"), device="cpu")
    saved, statistics = get_saved_hyperparams(str(inner), test_mode=True)
    their_env = create_test_env(
        env, stats_path=statistics, seed=3, hyperparams=saved, should_render=False
    )
    with Pool(model.make_env, seed=3) as pool:
        ours, theirs, state, ended = pool.reset()[0], their_env.reset(), None, None
        for step in range(80):
            action, state = model.predict(ours, state, episode_start=ended)
            np.testing.assert_allclose(
                action, oracle.predict(theirs, deterministic=True)[0], atol=1e-4
            )
            np.testing.assert_allclose(
                state["agent"]["observations/observation"], theirs, atol=1e-4
            )
            action = action if algo == "ppo" else np.array([step % 4])
            ours, _, terminated, truncated, _ = pool.step(action)
            theirs, ended = their_env.step(action)[0], terminated | truncated


@pytest.mark.slow
def test_every_command_takes_a_zoo_folder_and_missing_statistics_are_an_error(zoo, command):
    path = zoo(
        "ppo",
        "CartPole-v1",
        "-n",
        "600",
        "--eval-freq",
        "256",
        "--save-freq",
        "256",
        "-params",
        "normalize:True",
    )
    assert "mean reward" in command(
        "enjoy", "-f", "zoo", "--no-render", "--load-checkpoint", "256", "--reward-log", "rewards"
    )
    assert command("eval", path, "--load-best") != command("import", path, "--output", "ours")
    assert command("eval", path, "--load-best") == command("eval", "ours", "--load-best")
    command(
        "train",
        "-i",
        path / "CartPole-v1.zip",
        "-n",
        "256",
        "--seed",
        "0",
        "-conf",
        Path(sys.modules["rl_zoo3"].__file__).with_name("hyperparams") / "ppo.yml",
    )
    command("report", "zoo", "logs")
    assert all(
        name in Path("report.html").read_text()
        for name in ("ppo · Zoo", "ppo · Touchline", "trained_agent")
    )
    scores = Path("report_files/scores.csv").read_text()
    command("report", "ours", "logs")
    assert Path("report_files/scores.csv").read_text() == scores
    assert "is in use" in command("import", path, "--output", "ours", status=2)
    (path / "CartPole-v1" / "vecnormalize.pkl").unlink()
    assert "vecnormalize.pkl is missing" in command("import", path, "--output", "other", status=2)
    assert not Path("other").exists()


def test_a_lone_zip_takes_its_statistics_from_a_flag(command):
    env = VecNormalize(DummyVecEnv([lambda: gym.make("Pendulum-v1")]))
    oracle = sb3.A2C("MlpPolicy", env, seed=0, device="cpu").learn(50)
    oracle.save("model.zip")
    env.save("statistics.pkl")
    assert "--vecnormalize" in command("import", "model.zip", "--output", "ours", status=2)
    command(
        "import",
        "model.zip",
        "--output",
        "ours",
        "--vecnormalize",
        "statistics.pkl",
        "--env",
        "Pendulum-v1",
    )
    seen = env.observation_space.sample()
    expected = oracle.predict(env.normalize_obs(seen), deterministic=True)[0]
    np.testing.assert_allclose(touchline.load("ours").predict(seen)[0], expected, atol=1e-5)


class MakesAFolder:
    def __reduce__(self):
        return os.mkdir, ("ran",)


def test_nothing_in_a_pickle_runs(command):
    sb3.A2C("MlpPolicy", "CartPole-v1", device="cpu").save("model.zip")
    Path("statistics.pkl").write_bytes(pickle.dumps(MakesAFolder()))
    command("import", "model.zip", "--output", "ours", "--vecnormalize", "statistics.pkl", status=2)
    with zipfile.ZipFile("model.zip") as whole, zipfile.ZipFile("changed.zip", "w") as changed:
        changed.writestr("data", whole.read("data"))
        torch.save(MakesAFolder(), "weights")
        changed.write("weights", "policy.pth")
    assert "damaged" in command("import", "changed.zip", "--output", "ours", status=2)
    assert not Path("ran").exists()


def test_the_zoos_ars_keeps_its_normalisation_and_its_older_names(zoo):
    folder = zoo("ars", "Pendulum-v1", "-n", "9", "--eval-freq", "-1", "-params", *LINEAR_ARS)
    path = folder / "Pendulum-v1.zip"

    def as_before_1_7(members):
        members["policy.pth"] = {"action_net.weight": members["policy.pth"]["action_net.0.weight"]}

    rewrite(path, as_before_1_7)
    with (folder / "Pendulum-v1" / "vecnormalize.pkl").open("rb") as file:
        normaliser = pickle.load(file)
    seen = samples(normaliser.observation_space)
    expected, _ = sb3_contrib.ARS.load(path).predict(normaliser.normalize_obs(seen))
    assert expected.std() > 0.01
    np.testing.assert_allclose(touchline.load(folder).predict(seen)[0], expected, atol=1e-5)
