"""A grid's or a trial's value gives the run that `-params` gives."""

import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import touchline
from touchline import InputError
from touchline.algorithms import ALGORITHMS
from touchline.runs.options import RunOptions
from touchline.runs.spec import RunSpec
from touchline.runs.warm_start import with_warm_start
from touchline.settings.entries import Entry
from touchline.settings.resolve import resolve, setting_names

ANY_VALUES = [True, False, None, 2, 0.5, "lin_0.1"]
OWN_VALUES = {
    "policy": ["CnnPolicy", "CnnLstmPolicy"],
    "policy_kwargs": [
        {"net_arch": [8]},
        "dict(optimizer_class=optim.SGD)",
        {"optimizer_kwargs": {"eps": 0.1}},
    ],
    "normalize": [{"gamma": 0.5}],
    "env_kwargs": [{"size": (1, 2)}],
    "env_wrapper": ["gymnasium.wrappers.FlattenObservation"],
    "replay_buffer_class": ["HerReplayBuffer"],
    "replay_buffer_kwargs": [{"handle_timeout_termination": False}],
    "train_freq": [[1, "episode"]],
    "critic_input": ["own", "state"],
}
ENTRIES = [{}, {"normalize": {"gamma": 0.9}, "policy_kwargs": "dict(normalize_images=False)"}]
OPTIONS = RunOptions(seed=0)


def by_params(algo, entry, values):
    return resolve(algo, Entry({"n_timesteps": 8} | entry, "a file", "default"), values)


def spec_of(algo, entry):
    return RunSpec(algo, "CartPole-v1", by_params(algo, entry, {}), OPTIONS)


def outcome(make):
    try:
        return make().to_data()
    except InputError:
        return "refused"


def require_the_same(spec, entry, values):
    expected = outcome(lambda: by_params(spec.algo, entry, values))
    assert outcome(lambda: spec.with_values(values, "--grid").settings) == expected, values


@pytest.mark.parametrize("algo", ALGORITHMS)
def test_any_value_of_any_setting_gives_what_params_gives(algo):
    for entry in ENTRIES:
        spec = spec_of(algo, entry)
        for key in setting_names(algo):
            for value in ANY_VALUES + OWN_VALUES.get(key, []):
                require_the_same(spec, entry, {key: value})


@settings(max_examples=200)
@given(st.sampled_from(list(ALGORITHMS)), st.sampled_from(ENTRIES), st.data())
def test_so_do_several_values_together(algo, entry, data):
    keys = data.draw(
        st.lists(st.sampled_from(setting_names(algo)), min_size=2, max_size=3, unique=True)
    )
    values = {key: data.draw(st.sampled_from(OWN_VALUES.get(key, ANY_VALUES))) for key in keys}
    require_the_same(spec_of(algo, entry), entry, values)


@pytest.mark.parametrize(
    ("start", "values", "whole"),
    [
        ({}, {"optimizer_class": "Adam"}, {"optimizer_class": "Adam"}),
        ({"net_arch": [4]}, {"net_arch.pi": [8]}, {"net_arch": {"pi": [8], "vf": [4]}}),
        (
            {"features_extractor_class": "SmallCNN"},
            {"features_extractor_class": "NatureCNN"},
            {"features_extractor_class": "NatureCNN"},
        ),
        (
            {},
            {"optimizer_kwargs.alpha": 0.9},
            {"optimizer_class": "RMSprop", "optimizer_kwargs": {"alpha": 0.9, "eps": 1e-5}},
        ),
    ],
)
def test_a_dotted_key_changes_that_part_of_what_was_given(start, values, whole):
    dotted = {f"policy_kwargs.{key}": value for key, value in values.items()}
    varied = spec_of("a2c", {"policy_kwargs": start}).with_values(dotted, "--grid")
    assert varied.settings.to_data() == by_params("a2c", {}, {"policy_kwargs": whole}).to_data()


def test_a_sweep_over_a2cs_optimiser_finds_the_runs_that_params_made(command):
    task = [
        "--algo",
        "a2c",
        "--env",
        "toy_envs:Pays-v0",
        "-n",
        "5",
        "--eval-freq",
        "0",
        "-params",
        "n_envs:1",
    ]
    for key, value, other in (("use_rms_prop", "false", "true"), ("rms_prop_eps", "0.1", "0.2")):
        command("train", *task, f"{key}:{value}", "--seed", "0")
        table = command("sweep", *task, "--seeds", "0", "--grid", key, value, other, "--dry-run")
        assert table.endswith("1 skipped, 1 waiting\n")


def test_a_study_that_starts_from_a_model_still_varies_the_optimiser(train):
    earlier = train("toy_envs:Pays-v0", "a2c", n_timesteps=16)
    spec = touchline.ExperimentManager("a2c", "toy_envs:Pays-v0", trained_agent=earlier.path).spec()
    trial = with_warm_start(spec)[0].with_values({"use_rms_prop": False}, "trial 1")
    assert trial.settings.policy.policy_kwargs.optimizer_class == "Adam"


@pytest.mark.slow
def test_a_trial_has_the_optimiser_that_its_value_names():
    Path("space.yml").write_text("use_rms_prop: [false]\npolicy_kwargs.net_arch: [[4]]")
    options = {"n_timesteps": 5, "eval_episodes": 1, "verbose": 0}
    search = {
        "search_space": "space.yml",
        "n_trials": 2,
        "n_evaluations": 1,
        "no_optim_plots": True,
    }
    manager = touchline.ExperimentManager(
        "a2c", "toy_envs:Pays-v0", optimize_hyperparameters=True, **options, **search
    )
    record = json.loads(
        (manager.hyperparameters_optimization().path / "trial_1/run.json").read_text()
    )
    assert record["settings"]["policy_kwargs"]["optimizer_class"] == "Adam"
    for overrides, optimiser in (({}, "Adam"), ({"use_rms_prop": True}, "RMSprop")):
        manager = touchline.ExperimentManager(
            "a2c", "toy_envs:Pays-v0", trial_id=1, hyperparams=overrides, **options
        )
        assert manager.read_hyperparameters()[1]["policy_kwargs"]["optimizer_class"] == optimiser
