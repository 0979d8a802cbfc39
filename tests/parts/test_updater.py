import subprocess
import sys

import numpy as np
import pytest
import torch
from gymnasium import spaces
from toy_callbacks import Crash, Mishap
from toy_envs import Signal
from toy_networks import Dense

import touchline
from touchline.parts import Batch
from touchline.parts.optimise.drivers.native import cache_folder
from touchline.parts.optimise.updater import Updater

BUILD = "touchline.parts.optimise.drivers.native.library._build"
# One set of shapes for every test here, so that they share one compilation.
SETTINGS = {
    "n_timesteps": 256,
    "batch_size": 64,
    "ent_coef": 0.01,
    "clip_range_vf": 0.3,
    "learning_rate": "lin_3e-3",
}


def weights(run):
    return torch.cat(
        [weight.detach().flatten() for weight in run.model.policies["agent"].parameters()]
    )


def test_the_compiled_step_agrees_with_torchs_adam(train):
    eager, compiled = (train("Pendulum-v1", compile=mode, **SETTINGS) for mode in ("off", "on"))
    untrained = train("Pendulum-v1", **SETTINGS | {"learning_rate": 0})
    assert (eager.summary["mode"], compiled.summary["mode"]) == ("eager", "compiled")
    assert (weights(eager) - weights(untrained)).abs().max() > 5e-3
    torch.testing.assert_close(weights(compiled), weights(eager), atol=5e-5, rtol=0)


def test_the_compiled_step_agrees_with_torchs_rms_prop(train):
    eager, compiled = (train(algo="a2c", compile=mode) for mode in ("off", "on"))
    assert compiled.summary["mode"] == "compiled"
    torch.testing.assert_close(weights(compiled), weights(eager), atol=5e-5, rtol=0)


def test_the_mean_of_a_dead_unit_fades_to_zero_without_ever_being_subnormal():
    layer = torch.nn.Linear(2, 1, bias=False)
    optimiser = torch.optim.Adam(
        [{"params": [layer.weight], "rate": "rate", "max_norm": None}], fused=True
    )
    update = Updater(lambda batch, _: layer(batch.x).sum(), optimiser)
    data = Batch({"x": torch.tensor([[1.0, 1.0], [1.0, 0.0]])})
    means = []
    for row in [0] + [1] * 1000:
        update(data, {"rate": 0.1}, torch.tensor([row]))
        means.append(optimiser.state[layer.weight]["exp_avg"][0].tolist())
    assert means[500] == pytest.approx([1, 0.1 * 0.9**500], rel=1e-3, abs=0)
    assert means[-1] == pytest.approx([1, 0], rel=1e-5, abs=0)
    assert all(dead == 0 or dead >= torch.finfo().tiny for _, dead in means)


@pytest.mark.slow
def test_compiled_weights_repeat_in_another_process(train, same_weights):
    here = train("Pendulum-v1", compile="on", **SETTINGS)
    command = [
        "train",
        "--env",
        "Pendulum-v1",
        "-conf",
        here.path / "config.yml",
        "--seed",
        "0",
        "--compile",
        "on",
    ]
    entries = {entry: entry.stat().st_ino for entry in cache_folder().iterdir()}
    subprocess.run(
        [sys.executable, "-m", "touchline", *command, "--device", "cpu"],
        capture_output=True,
        text=True,
        check=True,
    )
    assert {entry: entry.stat().st_ino for entry in cache_folder().iterdir()} == entries
    assert same_weights(here.model, touchline.load("logs/ppo/Pendulum-v1_2"))


def test_a_compiled_run_resumes_exactly(train, same_weights):
    with pytest.raises(Crash):
        train("Pendulum-v1", compile="on", save_freq=106, callbacks=[Mishap(150)], **SETTINGS)
    resumed = touchline.resume("logs/ppo/Pendulum-v1_1", callbacks=[Mishap()])
    assert (resumed.summary["mode"], resumed.summary["exact"]) == ("compiled", True)
    assert same_weights(resumed.model, train("Pendulum-v1", compile="on", **SETTINGS).model)


def test_a_damaged_cache_is_built_again(train, same_weights, monkeypatch):
    monkeypatch.setenv("TOUCHLINE_CACHE", "cache")
    before = train("Pendulum-v1", compile="on", **SETTINGS)
    for entry in cache_folder().iterdir():
        entry.write_bytes(entry.read_bytes()[:1000])
    after = train("Pendulum-v1", compile="on", **SETTINGS)
    assert after.summary["mode"] == "compiled"
    assert same_weights(before.model, after.model)


def test_other_coefficients_need_no_build_and_never_meet_stale_numbers(train, monkeypatch):
    before = train("Pendulum-v1", compile="on", **SETTINGS)
    builds = []
    monkeypatch.setattr(BUILD, lambda *arguments: builds.append(arguments))
    other = SETTINGS | {"vf_coef": 0.1, "max_grad_norm": 5, "ent_coef": 0.2, "clip_range": 0.1}
    eager, compiled = (train("Pendulum-v1", compile=mode, **other) for mode in ("off", "on"))
    assert not builds
    assert (weights(compiled) - weights(before)).abs().max() > 1e-3
    torch.testing.assert_close(weights(compiled), weights(eager), atol=5e-5, rtol=0)
    train("Pendulum-v1", compile="on", **SETTINGS, policy_kwargs={"activation_fn": "ELU"})
    assert builds


@pytest.mark.parametrize(
    ("policy_kwargs", "compiler", "reason"),
    [
        ({}, "no-such-compiler", "no C compiler"),
        ({"optimizer_class": "SGD"}, None, "only plain Adam"),
        (
            {"features_extractor_class": Dense, "features_extractor_kwargs": {"dropout": 0.1}},
            None,
            "random numbers",
        ),
        (
            {"features_extractor_class": Dense, "features_extractor_kwargs": {"batch_norm": True}},
            None,
            "buffers",
        ),
    ],
)
def test_what_cannot_be_compiled_trains_eagerly_and_says_so_once(
    train, same_weights, caplog, monkeypatch, policy_kwargs, compiler, reason
):
    if compiler:
        monkeypatch.setenv("CXX", compiler)
    run = train(compile="on", policy_kwargs=policy_kwargs)
    assert run.summary["mode"] == "eager"
    assert [reason in message for message in caplog.messages] == [True]
    assert same_weights(run.model, train(compile="off", policy_kwargs=policy_kwargs).model)


@pytest.mark.parametrize(
    ("env", "options", "mode"),
    [
        ("CartPole-v1", {}, "compiled"),
        ("CartPole-v1", {"n_timesteps": 5000}, "eager"),
        ("ALE/Pong-v5", {"hyperparams": {"n_envs": 1}}, "eager"),
    ],
)
def test_auto_compiles_only_where_the_run_repays_it(env, options, mode):
    manager = touchline.ExperimentManager("ppo", env, eval_freq=0, device="cpu", **options)
    manager.setup_experiment()
    assert f'"mode": "{mode}"' in (manager.path / "summary.json").read_text()


IMAGES = spaces.Box(0, 255, (40, 40, 1), np.uint8)
needs_a_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


def test_bf16_changes_the_arithmetic_a_little_and_the_model_not_at_all(train):
    options = {
        "policy_kwargs": {"features_extractor_class": "SmallCNN"},
        "n_timesteps": 64,
        "n_epochs": 1,
    }
    full, half = (
        train(lambda: Signal(IMAGES), precision=precision, **options)
        for precision in ("fp32", "bf16")
    )
    assert 0 < (weights(half) - weights(full)).abs().mean() < 1e-4
    assert {
        tensor.dtype for tensor in touchline.load(half.path).policies["agent"].parameters()
    } == {torch.float32}
    with pytest.raises(touchline.InputError, match="this network has none"):
        train(precision="bf16")


@needs_a_gpu
@pytest.mark.parametrize(
    ("algo", "env"), [("ppo", "CartPole-v1"), ("dqn", "CartPole-v1"), ("sac", "Pendulum-v1")]
)
def test_cuda_graphs_agree_with_eager_updates_and_resume(train, algo, env):
    eager, graphed = (
        train(env, algo, device="cuda", compile=mode, n_timesteps=512, save_freq=300)
        for mode in ("off", "on")
    )
    assert graphed.summary["mode"] == "compiled"
    torch.testing.assert_close(weights(graphed), weights(eager), atol=1e-3, rtol=0)
    for later in (*graphed.path.glob("checkpoints/rolling-*"), graphed.path / "summary.json"):
        later.unlink()
    assert torch.equal(weights(touchline.resume(graphed.path)), weights(graphed))
