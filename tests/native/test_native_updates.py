"""Each algorithm's whole update as native code, against the eager one."""

import math
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from gymnasium import spaces
from toy_envs import Signal

import touchline
from touchline.parts import Batch
from touchline.parts.optimise.drivers.native import library
from touchline.parts.optimise.updater import Updater
from touchline.settings.yaml_file import read_yaml

RELEASED = Path(__file__).parents[1] / "released"
NETWORK = {"net_arch": [24, 17]}
SHAPING = ("n_steps", "batch_size", "policy_kwargs")  # which decide the shapes of tensors
TEAM = {"n_timesteps": 256, "n_steps": 20}


def weights(run):
    tensors = torch.nn.ModuleDict(run.model.policies).parameters()
    return torch.cat([tensor.detach().flatten() for tensor in tensors])


@pytest.mark.parametrize(
    ("algo", "env", "settings"),
    [
        ("ppo", "CartPole-v1", {}),
        ("ppo", "Pendulum-v1", {"use_sde": True}),
        ("a2c", "Pendulum-v1", {}),
        ("mappo", "mpe/simple_spread", TEAM),
        pytest.param("rmappo", "mpe/simple_spread", TEAM, marks=pytest.mark.slow),
        ("dqn", "CartPole-v1", {}),
        ("qrdqn", "CartPole-v1", {}),
        ("pqn", "CartPole-v1", {"policy_kwargs": NETWORK | {"optimizer_class": "Adam"}}),
        ("sac", "Pendulum-v1", {}),
        ("tqc", "Pendulum-v1", {}),
        ("td3", "Pendulum-v1", {}),
        ("ddpg", "Pendulum-v1", {}),
    ],
)
def test_an_algorithm_learns_the_same_weights_as_it_does_eagerly(train, algo, env, settings):
    settings = {"policy_kwargs": NETWORK} | settings
    eager = train(env, algo, compile="off", **settings)
    native = train(env, algo, compile="on", **settings)
    untrained = train(env, algo, compile="off", **settings, learning_rate=0)
    assert native.summary["mode"] == "compiled"
    assert (weights(eager) - weights(untrained)).abs().max() > 1e-3
    torch.testing.assert_close(weights(native), weights(eager), atol=5e-5, rtol=0)


@pytest.mark.parametrize(
    ("algo", "env"), [("ppo", "CartPole-v1"), ("dqn", "CartPole-v1"), ("sac", "Pendulum-v1")]
)
def test_a_tuning_trial_with_other_coefficients_builds_nothing(train, monkeypatch, algo, env):
    space = read_yaml(Path(touchline.__file__).parent / "algorithms" / algo / "search.yml")
    searched = {key: each for key, each in space.items() if key.split(".")[0] not in SHAPING}
    lowest, highest = (
        {key: each[end] if isinstance(each, dict) else each[at] for key, each in searched.items()}
        for end, at in (("low", 0), ("high", -1))
    )
    assert len(searched) >= 3
    first = train(env, algo, compile="on", policy_kwargs=NETWORK, **lowest)
    builds = []
    monkeypatch.setattr(library, "_build", lambda *arguments: builds.append(arguments))
    second = train(env, algo, compile="on", policy_kwargs=NETWORK, **highest)
    assert (builds, second.summary["mode"]) == ([], "compiled")
    assert not torch.equal(weights(first), weights(second))


@pytest.mark.parametrize("poison", [math.nan, math.inf])
def test_divergence_is_caught(poison):
    layer = torch.nn.Linear(2, 20)
    group = {"params": list(layer.parameters()), "rate": "rate", "max_norm": 0.5}

    def loss(batch, coefficients):
        return layer(batch.x).relu().clamp(min=0.1).amax(1).mean()

    update = Updater(loss, torch.optim.Adam([group]), compiled=True, modules=lambda: [layer])
    data = Batch({"x": torch.tensor([[1.0, 2.0], [3.0, poison]])})
    update(data, {"rate": 0.1}, torch.tensor([0]))
    assert math.isfinite(update.take_means()["loss"])
    update(data, {"rate": 0.1}, torch.tensor([1]))
    assert update.compiled
    with pytest.raises(FloatingPointError):
        update.take_means()


def test_a_run_that_the_first_release_compiled_goes_on_and_says_that_it_is_not_exact():
    shutil.copytree(RELEASED / "stored" / "runs" / "compiled", "run")
    summary = touchline.resume("run", verbose=0).summary
    assert (summary["mode"], summary["exact"]) == ("compiled", False)
    assert "the compiler was AOTInductor and is Touchline's" in str(summary["resumes"])


def test_a_convolution_is_trained_eagerly_with_one_line(train, caplog):
    images = spaces.Box(0, 255, (40, 40, 1), np.uint8)
    network = {"features_extractor_class": "SmallCNN"}
    run = train(lambda: Signal(images), compile="on", n_timesteps=64, policy_kwargs=network)
    assert run.summary["mode"] == "eager"
    line = "Training without compiling: the operation convolution is not compiled."
    assert caplog.messages == [line]
