import numpy as np
import pytest
import torch
from gymnasium import spaces
from toy_envs import Signal
from toy_networks import Dense, PictureOnly

import touchline
from touchline import InputError, RunError
from touchline.parts.networks.view import View
from touchline.parts.optimise.updater import Updater

LEARNS = {"n_timesteps": 1536, "n_envs": 8, "n_steps": 8, "n_epochs": 4, "learning_rate": 3e-3}
TINY_CNN = {"channels": [4], "kernels": [3], "strides": [2], "features_dim": 32}
SMALL_CNN = {
    "policy_kwargs": {"features_extractor_class": "SmallCNN", "features_extractor_kwargs": TINY_CNN}
}


def image(*shape):
    return spaces.Box(0, 255, shape, np.uint8)


def value_of(model, observation):
    policy = model.policies["agent"]
    return policy.network(View(policy.pipeline({"observation": np.array([observation])})))[1].item()


@pytest.mark.parametrize(("terminates", "value"), [(False, 10), (True, 1)])
def test_only_termination_stops_bootstrapping(train, terminates, value):
    options = LEARNS | {"n_timesteps": 4000, "learning_rate": "lin_1e-2", "gamma": 0.9}
    run = train("toy_envs:OneState-v0", env_kwargs={"terminates": terminates}, **options)
    assert value_of(run.model, [1.0]) == pytest.approx(value, rel=0.03)


NESTED = spaces.Dict(
    a=spaces.Dict(b=spaces.Box(-1, 1, (2,)), c=spaces.Discrete(4)), d=spaces.MultiBinary(3)
)
PICTURE = spaces.Dict(picture=image(6, 6, 3), x=spaces.Discrete(2))
TASKS = {
    "discrete from -1": (spaces.Discrete(3, start=-1), spaces.Discrete(3, start=-1), {}),
    "multi-discrete": (
        spaces.MultiDiscrete([3, 4], start=[1, -2]),
        spaces.MultiDiscrete([[2, 3]], start=[[5, -1]]),
        {},
    ),
    "multi-binary": (spaces.MultiBinary((2, 3)), spaces.MultiBinary((2, 2)), {}),
    "float64": (
        spaces.Box(-1, 1, (2, 2), np.float64),
        spaces.Box(-1, 1, (2, 1), np.float64),
        {"n_timesteps": 4000},
    ),
    "scalar box": (spaces.Box(-9, 9, ()), None, {"normalize": True}),
    "tuple": (spaces.Tuple([spaces.Discrete(5), spaces.Box(0, 1, (2,))]), None, {"frame_stack": 2}),
    "nested dict": (NESTED, None, {"normalize": True}),
    "channels last": (image(36, 40, 3), None, {"learning_rate": 3e-4, "n_timesteps": 768}),
    "channels first": (
        image(3, 36, 40),
        None,
        {"learning_rate": 3e-4, "n_timesteps": 768, "frame_stack": 2},
    ),
    "tiny image": (image(5, 5, 3), None, {}),
    "small cnn on 2-d frames": (image(9, 9), None, SMALL_CNN),
    "small cnn, normalised": (
        image(9, 9, 1),
        None,
        {"normalize": True, "frame_stack": 3, **SMALL_CNN},
    ),
    "learning while collecting": (image(9, 9), None, {"learn_while_collecting": True, **SMALL_CNN}),
    "multi-input": (
        spaces.Dict(picture=image(36, 36, 1), x=spaces.Box(0, 1, (2,))),
        None,
        {"learning_rate": 5e-4},
    ),
    "own encoder": (
        None,
        None,
        {"policy_kwargs": {"features_extractor_class": Dense, "share_features_extractor": False}},
    ),
    "own dict encoder": (
        PICTURE,
        None,
        {"policy_kwargs": "dict(features_extractor_class=toy_networks.PictureOnly)"},
    ),
    "sgd": (
        None,
        None,
        {"learning_rate": 0.1, "policy_kwargs": {"optimizer_class": torch.optim.SGD}},
    ),
}


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.slow
def test_every_space_and_network_learns_and_loads(train, task):
    observation_space, action_space, options = TASKS[task]
    env = Signal(observation_space, action_space)
    run = train(lambda: Signal(observation_space, action_space), **LEARNS | options)
    model = touchline.load(run.path, trust=PictureOnly.__module__)
    for cue, answer in zip(env.cues, env.answers, strict=True):
        action, _ = model.predict(cue)
        assert env.action_space.contains(action)
        np.testing.assert_allclose(action, answer, atol=0.25)


@pytest.mark.slow
def test_the_cartpole_preset_balances_the_pole():
    run = touchline.train("ppo", "CartPole-v1", seed=0, compile="off", verbose=0)
    assert run.summary["last_evaluation"]["mean_reward"] > 475


def test_a_rollout_of_65_with_batches_of_64_gives_finite_weights(train):
    run = train(n_envs=1, n_steps=65, batch_size=64, n_timesteps=130)
    assert all(weight.isfinite().all() for weight in run.model.policies["agent"].parameters())


@pytest.mark.parametrize(("target_kl", "expected"), [(None, [20]), (1e-7, [1, 2])])
def test_target_kl_ends_the_epochs_early(train, monkeypatch, target_kl, expected):
    updates, update = [], Updater.__call__
    monkeypatch.setattr(
        Updater, "__call__", lambda *arguments: updates.append(1) or update(*arguments)
    )
    train(n_timesteps=64, n_epochs=10, batch_size=32, target_kl=target_kl)
    assert len(updates) in expected


@pytest.mark.parametrize("via", ["info", "observation", "method"])
def test_one_legal_action_in_1400_is_always_taken(train, via):
    run = train("toy_envs:Masked-v0", env_kwargs={"via": via}, ent_coef=0.1, eval_freq=128)
    assert run.summary["last_evaluation"]["mean_reward"] == 4
    env = run.model.make_env()
    observation, _ = env.reset(seed=0)
    mask = env.unwrapped.mask
    given = {} if via == "observation" else {"action_mask": mask}
    assert run.model.predict(observation, deterministic=False, **given)[0] == mask.argmax()
    if given:
        with pytest.raises(InputError, match="trained with action masks"):
            run.model.predict(observation)


def test_masks_can_be_turned_off(train):
    with pytest.raises(RunError, match="an illegal action"):
        train("toy_envs:Masked-v0", action_masks=False)


def test_no_legal_action_is_an_error_that_names_env_and_agent(train):
    with pytest.raises(RunError, match=r"Env 0, agent 'agent', at step 6: .*no legal action"):
        train("toy_envs:Masked-v0", env_kwargs={"stuck_at": 3})


@pytest.mark.parametrize(
    ("observation_space", "action_space", "options", "message"),
    [
        (None, None, {"policy": "CnnPolicy"}, "needs an image"),
        (image(8, 8, 3), None, {"policy": "CnnPolicy"}, "too small"),
        (None, spaces.Box(0, 5, (1,), np.int64), {}, "MultiDiscrete"),
        (None, None, {"batch_size": 1}, "normalize_advantage"),
        (
            None,
            None,
            {"policy_kwargs": {"features_extractor_kwargs": {"features_dim": 3}}},
            "cannot take",
        ),
        (
            None,
            None,
            {"policy_kwargs": {"features_extractor_class": PictureOnly}},
            "PictureOnly failed",
        ),
        (None, None, {"policy_kwargs": {"optimizer_kwargs": {"eps": -1}}}, "epsilon"),
    ],
)
def test_a_network_that_cannot_work_is_refused_before_a_folder_is_made(
    train, tmp_path, observation_space, action_space, options, message
):
    with pytest.raises(InputError, match=message):
        train(lambda: Signal(observation_space, action_space), **options)
    assert not list(tmp_path.iterdir())


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize(
    "task", ["float64", "channels last", "own encoder", "learning while collecting"]
)
def test_a_model_trained_on_a_gpu_plays_on_the_cpu(train, task):
    observation_space, action_space, options = TASKS[task]
    env = Signal(observation_space, action_space)
    run = train(lambda: Signal(observation_space, action_space), device="cuda", **LEARNS | options)
    model = touchline.load(run.path, trust="toy_networks")
    np.testing.assert_allclose([model.predict(cue)[0] for cue in env.cues], env.answers, atol=0.25)
