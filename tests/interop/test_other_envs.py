"""Models whose env is gone, is replaced, or has another shape."""

import json
from functools import partial
from pathlib import Path

import gymnasium as gym
import numpy as np
import onnxruntime
import pytest
import stable_baselines3 as sb3
import torch
from gymnasium import spaces
from pettingzoo import ParallelEnv
from sb3_files import Shaped, flappy, samples, untrained, zoo_folder
from stable_baselines3.common.vec_env import DummyVecEnv, VecFrameStack, VecNormalize

import touchline
from touchline import InputError

FLAPPY = "sb3_files:Flappy-v0"
PIPES = "pipe: (4,) against (2,)"
SHORT = [
    "-n",
    "8",
    "--eval-freq",
    "0",
    "--seed",
    "0",
    "--verbose",
    "0",
    "-params",
    "n_envs:1",
    "n_steps:8",
]


def retired(env_id, successor):
    oracle = untrained(sb3.A2C, "MlpPolicy", gym.make(successor))
    return oracle, zoo_folder(oracle, "a2c", env_id)


@pytest.mark.parametrize(
    ("env_id", "successor"), [("LunarLander-v2", "LunarLander-v3"), ("Hopper-v3", "Hopper-v5")]
)
def test_a_zoo_folder_loads_without_its_env_and_playing_offers_the_successor(
    command, caplog, env_id, successor
):
    oracle, path = retired(env_id, successor)
    seen = samples(oracle.observation_space)
    command("import", path, "--output", "ours")
    assert f"--env {successor}" in caplog.text
    for run in (path, "ours"):
        model = touchline.load(run)
        np.testing.assert_allclose(
            model.predict(seen)[0], oracle.predict(seen, deterministic=True)[0], atol=1e-5
        )
        with pytest.raises(InputError, match=f"env='{successor}'"):
            model.make_env()
        for words in (
            ["eval"],
            ["enjoy", "--no-render", "--reward-log", "log"],
            ["video", "-o", "film.mp4"],
        ):
            assert f"--env {successor}" in command(words[0], run, *words[1:], status=2)
        assert command("eval", run, "--env", successor, "--episodes", "1").startswith(
            f"{successor}: mean reward"
        )
        assert touchline.load(run, env=successor).make_env().spec.id == successor
    found = command("enjoy", "-f", "zoo", "--algo", "a2c", "--env", env_id, "--no-render", status=2)
    assert f"touchline enjoy {path} --env {successor}" in found
    command("enjoy", path, "--env", successor, "--no-render", "-n", "3", "--reward-log", "log")


@pytest.mark.slow
@pytest.mark.slow
def test_a_zoo_folder_exports_without_its_env(command):
    oracle, path = retired("LunarLander-v2", "LunarLander-v3")
    command("export", path, "--output", "policy.onnx")
    seen = samples(oracle.observation_space)
    actions = onnxruntime.InferenceSession("policy.onnx").run(None, {"observation": seen})[0]
    np.testing.assert_array_equal(actions, oracle.predict(seen, deterministic=True)[0])


def test_an_import_for_the_successor_plays_there_and_its_logs_keep_their_env(command):
    _, path = retired("LunarLander-v2", "LunarLander-v3")
    command("import", path, "-o", "ours", "--env", "LunarLander-v3", "--env-kwargs", "gravity:-5")
    assert touchline.load("ours").make_env().unwrapped.gravity == -5
    assert json.loads(Path("ours/summary.json").read_text())["env"] == "LunarLander-v2"
    command("train", "--algo", "a2c", "--env", "LunarLander-v3", "-i", path, *SHORT)


@pytest.mark.parametrize("kind", ["vector", "image", "both"])
def test_stacks_and_statistics_are_undone_without_the_env(kind):
    vector = spaces.Box(np.float32([-1, 0, 2]), np.float32([1, 5, 3]))
    image = spaces.Box(0, 255, (40, 44, 3), np.uint8)
    policy, space, keys = {
        "vector": ("MlpPolicy", vector, {}),
        "image": ("CnnPolicy", image, {"norm_obs": False}),
        "both": (
            "MultiInputPolicy",
            spaces.Dict(screen=image, speed=vector),
            {"norm_obs_keys": ["speed"]},
        ),
    }[kind]
    normaliser = VecNormalize(DummyVecEnv([lambda: Shaped(space)]), **keys)
    normaliser.reset()
    normaliser.training = False
    oracle = untrained(sb3.A2C, policy, env := VecFrameStack(normaliser, 2))
    old_names = {
        "env_wrapper": "gym.wrappers.Gone",
        "vec_env_wrapper": "stable_baselines3.common.vec_env.VecMonitor",
    }
    path = zoo_folder(
        oracle,
        "a2c",
        "Gone-v0",
        {"gym_packages": ["gone"]},
        normalize=True,
        frame_stack=2,
        **old_names,
    )
    model, theirs, state = touchline.load(path), env.reset(), None
    assert model.observation_space == space
    for _ in range(3):
        action, state = model.predict(normaliser.get_original_obs(), state)
        np.testing.assert_allclose(action, oracle.predict(theirs, deterministic=True)[0], atol=1e-4)
        theirs = env.step(action)[0]


def test_the_old_zoos_wrappers_and_its_missing_packages_do_not_stop_the_successor(command):
    from sb3_contrib.common.wrappers import TimeFeatureWrapper

    oracle = untrained(sb3.A2C, "MlpPolicy", TimeFeatureWrapper(gym.make("Pendulum-v1")))
    wrapper = "utils.wrappers.TimeFeatureWrapper"
    path = zoo_folder(oracle, "a2c", "Pendulum-v0", {"gym_packages": ["gone"]}, env_wrapper=wrapper)
    assert "mean length 200" in command("eval", path, "--env", "Pendulum-v1", "--episodes", "1")


def wide_zip(**kwargs):
    oracle = untrained(sb3.A2C, "MultiInputPolicy", flappy(**kwargs))
    oracle.save("model.zip")
    return oracle


def total_reward(oracle, env):
    seen, total = env.reset()[0], 0
    for _ in range(3):
        seen, reward, *_ = env.step(oracle.predict(seen, deterministic=True)[0])
        total += reward
    return total


def test_env_and_env_kwargs_reach_a_zip_in_every_command(command):
    expected = pytest.approx(total_reward(wide_zip(pipe=6), flappy(pipe=6)), abs=1e-4)
    env = ["--env", "Flappy-v0", "--gym-packages", "sb3_files", "--env-kwargs", "pipe:6"]
    assert json.loads(command("eval", "model.zip", "--json", *env))["mean_reward"] == expected
    assert "length 3" in command("enjoy", "model.zip", "--no-render", "-n", "3", *env)
    command("import", "model.zip", "--output", "ours", *env)
    assert (
        json.loads(command("eval", "ours", "--json", "--trust", "sb3_files"))["mean_reward"]
        == expected
    )
    command("train", "--algo", "a2c", "-i", "model.zip", *env, *SHORT)
    for source in (FLAPPY, flappy):
        model = touchline.load("model.zip", env=source, env_kwargs={"pipe": 6})
        assert model.make_env().observation_space["pipe"].shape == (6,)
    assert "needs --env" in command("eval", "model.zip", "--env-kwargs", "pipe:6", status=2)


def test_a_dict_is_joined_in_the_order_that_the_network_learned(command):
    oracle = wide_zip(is_turned=True)
    score = json.loads(command("eval", "model.zip", "--env", FLAPPY, "--json"))["mean_reward"]
    assert score == pytest.approx(total_reward(oracle, flappy()), abs=1e-4)


def test_a_warm_start_refuses_entries_in_another_order(train):
    first = train(partial(flappy, is_turned=True))
    with pytest.raises(
        InputError, match=r"order of the entries: \['bird', 'pipe'\] against \['pipe', 'bird'\]"
    ):
        train(flappy, trained_agent=first.path)


def test_a_longer_observation_is_not_taken_for_a_stack_unless_its_bounds_repeat(command, caplog):
    high = np.float32([1, 1, 1, 1, 2, 3, 4, 5])
    untrained(sb3.A2C, "MlpPolicy", Shaped(spaces.Box(-high, high), spaces.Discrete(2))).save(
        "longer.zip"
    )
    assert "observation: (8,) against (4,)" in command(
        "eval", "longer.zip", "--env", "CartPole-v1", status=2
    )
    untrained(
        sb3.A2C, "MlpPolicy", VecFrameStack(DummyVecEnv([lambda: gym.make("CartPole-v1")]), 2)
    ).save("stack.zip")
    command("eval", "stack.zip", "--env", "CartPole-v1", "--episodes", "1")
    assert "taken to be a frame stack" in caplog.text


def test_another_env_needs_no_trust_in_the_models_own(train, command):
    run = train(flappy)
    gym.register("Flappy-v9", flappy, disable_env_checker=True)
    try:
        assert "Flappy-v9: mean reward" in command("eval", run.path, "--env", "Flappy-v9")
    finally:
        del gym.registry["Flappy-v9"]


@pytest.mark.parametrize("source", ["native", "zip", "zoo"])
def test_an_env_of_another_shape_says_what_differs(train, command, source):
    if source == "native":
        path = train(FLAPPY).path
    else:
        oracle = wide_zip()
        path = zoo_folder(oracle, "a2c", "Flappy-v0") if source == "zoo" else "model.zip"
    algo = "ppo" if source == "native" else "a2c"
    commands = [
        ["eval", path],
        ["enjoy", path, "--no-render"],
        ["export", path, "-o", "policy.onnx"],
        ["train", "--algo", algo, "-i", path, *SHORT],
        *([] if source == "native" else [["import", path, "-o", "ours"]]),
    ]
    for words in commands:
        error = command(*words, "--env", FLAPPY, "--env-kwargs", "pipe:2", status=2)
        assert error.strip().endswith(f": {PIPES}."), words
    with pytest.raises(InputError, match=r"actions' bounds: -2 to 2 against -3 to 3"):
        touchline.load(path, env=FLAPPY, env_kwargs={"push": 3})
    error = command("eval", path, "--env", "CartPole-v1", status=2)
    assert "observation: absent against (4,); actions: (2,) against Discrete(2)" in error
    assert "agents: a single agent against a team of 3" in command(
        "eval", path, "--env", "mpe/simple_spread", status=2
    )
    assert not Path("ours").exists()


def test_a_zoo_folder_whose_env_has_changed_still_predicts(command):
    oracle = wide_zip(pipe=6)
    path, seen = zoo_folder(oracle, "a2c", "Flappy-v0"), samples(oracle.observation_space)
    expected = oracle.predict(seen, deterministic=True)[0]
    np.testing.assert_allclose(touchline.load(path).predict(seen)[0], expected, atol=1e-5)
    assert "pipe: (6,) against (4,)" in command("eval", path, status=2)


def test_a_warm_start_from_a_cnn_on_a_vector_env_says_what_differs(train):
    first = train(lambda: Shaped(spaces.Box(0, 255, (40, 44, 3), np.uint8)), n_timesteps=64)
    with pytest.raises(InputError, match=r"observation: \(40, 44, 3\) against \(3,\)"):
        train("Pendulum-v1", trained_agent=first.path)


class Flock(ParallelEnv):
    def __init__(self, birds=2, pipe=4, sky=5):
        self.metadata, self.possible_agents = {}, [f"bird_{index}" for index in range(birds)]
        self.seen, self.state_space = flappy(pipe).observation_space, spaces.Box(-1, 1, (sky,))

    def observation_space(self, agent):
        return self.seen

    def action_space(self, agent):
        return spaces.Discrete(2)

    def state(self):
        return self.state_space.sample()

    def each(self, value):
        return dict.fromkeys(self.possible_agents, value)

    def reset(self, seed=None, options=None):
        self.agents = list(self.possible_agents)
        return self.each(self.seen.sample()), self.each({})

    def step(self, actions):
        self.agents = []
        return (
            self.each(self.seen.sample()),
            self.each(0.0),
            self.each(True),
            self.each(False),
            self.each({}),
        )


def test_a_team_of_another_shape_says_what_differs(train, caplog):
    first = train(Flock, "mappo", n_timesteps=64)
    with pytest.raises(InputError) as refusal:
        train(Flock, "mappo", trained_agent=first.path, env_kwargs={"pipe": 2})
    assert str(refusal.value).endswith(f": {PIPES}.")
    train(Flock, "mappo", n_timesteps=64, trained_agent=first.path, env_kwargs={"sky": 7})
    assert "(the global state's observation: (5,) against (7,)), so it starts afresh" in caplog.text


class Changing(torch.nn.Linear):
    width = 5

    def __init__(self, space):
        super().__init__(space.shape[0], self.width)


def test_an_encoder_whose_code_has_changed_is_no_damage_to_the_model(train, monkeypatch):
    run = train(policy_kwargs={"features_extractor_class": Changing})
    monkeypatch.setattr(Changing, "width", 6)
    with pytest.raises(
        InputError, match=r"Changing does not fit .*weight: \(5, 4\) against \(6, 4\)"
    ):
        touchline.load(run.path, trust=Changing.__module__)
