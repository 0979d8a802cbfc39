import json
import sys
from itertools import islice
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch
from gymnasium import spaces
from safetensors import safe_open
from toy_envs import Counter, Signal
from toy_networks import Dense

import touchline
from touchline import InputError, RunError
from touchline.envs import Pool
from touchline.envs.pool.array_pool import ArrayPool
from touchline.models import model_file
from touchline.models.evaluation import play
from touchline.parts.networks.view import view_in

STORED = Path(__file__).parent / "stored"
STACKED = {"normalize": True, "frame_stack": 3, "env_kwargs": {"max_episode_steps": 9}}


def rewrite(path, change):
    with safe_open(path, "pt") as file:
        description = json.loads(file.metadata()["touchline_model"], parse_constant=pytest.fail)
    change(description)
    safetensors.torch.save_file(
        safetensors.torch.load(path.read_bytes()),
        path,
        {"touchline_model": json.dumps(description)},
    )


def test_a_loaded_model_predicts_what_the_trained_one_plays(train):
    run = train(
        "Pendulum-v1",
        policy_kwargs={"activation_fn": "ELU", "net_arch": [5], "ortho_init": False},
        **STACKED,
    )
    with ArrayPool(run.model.recipe().factory(), 2, 3) as pool:
        played = [
            pool.arrays["agent"].actions[:, 0].copy()
            for _ in islice(play(run.model, pool, True, 0), 25)
        ]

    model = touchline.load(run.path)
    with Pool(model.make_env, 2, seed=3) as pool:
        observations, state, ended = pool.reset()[0], None, None
        for expected in played:
            actions, state = model.predict(observations, state, episode_start=ended)
            np.testing.assert_array_equal(actions, expected)
            observations, _, terminated, truncated, _ = pool.step(actions)
            ended = terminated | truncated

    env, state = model.make_env(), None
    observation, _ = env.reset(seed=4)
    for expected in played[:9]:
        action, state = model.predict(observation, state=state)
        np.testing.assert_allclose(action, expected[1], atol=1e-4)
        observation = env.step(action)[0]


def test_sampled_actions_follow_the_seed(train):
    path = train().path
    draws = [
        touchline.load(path, seed=seed).predict(np.zeros((50, 4)), deterministic=False)[0].tolist()
        for seed in (1, 1, 2)
    ]
    assert draws[0] == draws[1] != draws[2]


def test_the_best_model_keeps_its_own_normalisation(train):
    run = train(
        "toy_envs:Counter-v0", normalize=True, eval_freq=12
    )  # the episode count drifts upwards
    best, final = (
        touchline.load(run.path, best=best).policies["agent"].pipeline.lanes[0].moments
        for best in (True, False)
    )
    assert best.mean[0].item() == pytest.approx(np.mean(np.arange(7) // 3), rel=1e-3)
    assert final.mean[0].item() == pytest.approx(np.mean(np.arange(65) // 3), rel=1e-3)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"observation": np.zeros(5)}, r"shaped \(4,\)"),
        ({"observation": np.zeros((2, 3, 4))}, r"shaped \(4,\)"),
        ({"observation": np.full(4, np.nan)}, "not finite"),
        ({"state": {"agent": {"absent": torch.zeros(3)}}}, "another size"),
        ({"state": np.zeros(3)}, "last predict"),
        ({"action_mask": [0, 0]}, "no legal action"),
        ({"action_mask": [1, 1, 1]}, "2 mask entries"),
    ],
)
def test_predict_refuses_what_it_would_misread(train, arguments, message):
    with pytest.raises(InputError, match=message):
        train().model.predict(**{"observation": np.zeros(4)} | arguments)


def test_a_model_trained_without_masks_treats_one_as_an_ordinary_observation(train):
    space = spaces.Dict(action_mask=spaces.MultiBinary(3))
    model = train(lambda: Signal(space), action_masks=False).model
    model.policies["agent"].network.actor.output.bias.data[0] = 1e3
    assert model.predict({"action_mask": [0, 1, 0]})[0] == 0


def test_a_users_encoder_is_imported_only_on_trust(train):
    run = train(
        policy_kwargs={"features_extractor_class": Dense, "features_extractor_kwargs": {"width": 7}}
    )
    with pytest.raises(InputError, match="--trust toy_networks"):
        touchline.load(run.path, trust="toy")
    assert (
        touchline.load(run.path, trust="toy_networks").policies["agent"].network.encoder.width == 7
    )


@pytest.mark.parametrize(
    "change",
    [
        {"id": "stranger:A-v0"},
        {"packages": ["stranger"]},
        {"wrappers": [["stranger.A", {}]]},
        {"factory": "stranger.f"},
    ],
)
def test_no_part_of_a_stored_env_is_imported_without_trust(train, monkeypatch, tmp_path, change):
    Path("stranger.py").touch()
    monkeypatch.syspath_prepend(tmp_path)
    path = train().path / "model.safetensors"
    rewrite(path, lambda description: description["env"].update(change))
    with pytest.raises(InputError, match="--trust stranger"):
        touchline.load(path).make_env()
    assert "stranger" not in sys.modules


def test_a_factory_is_stored_by_name_if_it_has_one(train):
    assert isinstance(
        touchline.load(train(Counter).path, trust="toy_envs").make_env().unwrapped, Counter
    )
    with pytest.raises(InputError, match="lambda"):
        touchline.load(train(lambda: Counter()).path).make_env()


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda path: path.write_bytes(path.read_bytes()[:-9]), "damaged"),
        (lambda path: path.write_text("hello"), "not a Touchline model"),
        (
            lambda path: safetensors.torch.save_file({"a": torch.ones(1)}, path),
            "not a Touchline model",
        ),
        (lambda path: rewrite(path, lambda d: d.update(format_version=99)), "format 99.*upgrade"),
        (
            lambda path: rewrite(
                path, lambda d: d["groups"]["agent"]["policy"].update(frame_stack=2)
            ),
            "damaged",
        ),
        (lambda path: rewrite(path, lambda d: d.update(env={})), "damaged"),
        (lambda path: path.unlink(), "holds no model.safetensors"),
    ],
)
def test_a_bad_file_gives_a_clear_error(train, damage, message):
    run = train()
    damage(run.path / "model.safetensors")
    with pytest.raises(InputError, match=message):
        touchline.load(run.path).make_env()


def test_weights_that_are_not_finite_never_replace_a_saved_model(train):
    run = train()
    before = (run.path / "model.safetensors").read_bytes()
    run.model.policies["agent"].network.actor.output.bias.data[0] = torch.nan
    with pytest.raises(RunError, match="not finite"):
        model_file.save(run.model, run.path / "model.safetensors")
    assert (run.path / "model.safetensors").read_bytes() == before


@pytest.mark.parametrize("name", ["pendulum", "breakout"])
def test_models_of_format_1_still_act_as_they_did(name):
    """These files are never to be made again: every later version must open them as they are."""
    model, state = touchline.load(STORED / f"{name}-1.safetensors"), None
    with np.load(STORED / f"{name}-1.npz") as recorded:
        for observation, expected, value in zip(
            *(recorded[key] for key in ("observations", "actions", "values")), strict=True
        ):
            action, state = model.predict(observation, state)
            np.testing.assert_allclose(action, expected, atol=1e-5)
            assert model.policies["agent"].network(view_in(state["agent"]))[
                1
            ].item() == pytest.approx(value, abs=1e-4)
        np.testing.assert_allclose(
            model.make_env().reset(seed=0)[0], recorded["observations"][0], atol=1
        )


@pytest.mark.parametrize("name", ["qrdqn", "tqc"])
def test_off_policy_models_of_format_2_still_act_as_they_did(name):
    """These files are never to be made again: every later version must open them as they are."""
    model, state = touchline.load(STORED / f"{name}-2.safetensors"), None
    with np.load(STORED / f"{name}-2.npz") as recorded:
        for step, observation in enumerate(recorded["observations"]):
            action, state = model.predict(observation, state)
            np.testing.assert_allclose(action, recorded["actions"][step], atol=1e-5)
            values = model.policies["agent"].network(view_in(state["agent"])).detach()
            np.testing.assert_allclose(values, recorded["values"][step], atol=1e-4)
