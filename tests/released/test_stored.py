"""Runs, a sweep and a study that the release left unfinished open whole, and end as they did."""

import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from released.stored_runs import STUDY, SWEEP, actions_of, observations_for
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import touchline

STORED = Path(__file__).with_name("stored")
EXPECTED = STORED / "expected"
EAGER = ["a2c", "classes", "hindsight", "lagged", "pqn", "prioritised", "team", "wrapped"]
STOPPED_AT = 74
TOLERANCE = 2e-4  # another CPU rounds otherwise


def copy_of(name):
    return Path(shutil.copytree(STORED / name, name))


def summary_of(folder):
    return json.loads((folder / "summary.json").read_text())


def rows_of(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(line for line in file if not line.startswith("#")))


def files_in(folder):
    return {file: file.read_bytes() for file in folder.rglob("*") if file.is_file()}


def numbers_in(folder):
    """Return a model's numbers in order of size, as a later format may rename its tensors."""
    tensors = safetensors.numpy.load_file(folder / "model.safetensors")
    return np.sort(np.concatenate([np.ravel(tensor).astype(float) for tensor in tensors.values()]))


def steps_taken():
    """Return the steps that each run has taken during this test, by the name of its folder."""
    taken = {}
    for line in Path("witness.txt").read_text().split():
        name, steps = line.split(":")
        taken.setdefault(name, []).append(int(steps))
    return taken


def steps_after(start, end=128):
    return list(range(start + 2, end + 1, 2))


def assert_ends_as_in_the_release(folder, tolerance=TOLERANCE):
    expected = EXPECTED / folder
    assert summary_of(folder)["status"] == "finished"
    np.testing.assert_allclose(numbers_in(folder), numbers_in(expected), atol=tolerance, rtol=1e-4)

    ours = touchline.load(folder)
    theirs = touchline.load(expected / "model.safetensors")
    observations = observations_for(ours.observation_space)
    assert ours.steps == theirs.steps
    np.testing.assert_allclose(
        actions_of(ours, observations), actions_of(theirs, observations), atol=10 * tolerance
    )

    for name in ("0.monitor.csv", "1.monitor.csv"):
        episodes = [
            [(float(row["r"]), int(row["l"])) for row in rows_of(each / name)]
            for each in (folder, expected)
        ]
        np.testing.assert_allclose(*episodes, rtol=1e-3)

    with np.load(folder / "evaluations.npz") as got, np.load(expected / "evaluations.npz") as due:
        for key in due:
            np.testing.assert_allclose(got[key].astype(float), due[key].astype(float), rtol=1e-3)


@pytest.mark.parametrize("name", [*EAGER, "compiled"])
def test_a_stopped_runs_models_open_and_act_as_they_did(name):
    folder = copy_of(f"runs/{name}")
    with np.load(EXPECTED / folder / "actions.npz") as actions:
        expected = actions["stopped"]
    for choice in ({}, {"checkpoint": "last"}):
        model = touchline.load(folder, trust="released", **choice)
        assert model.steps == STOPPED_AT
        actions = actions_of(model, observations_for(model.observation_space))
        np.testing.assert_allclose(actions, expected, atol=1e-5)
    assert touchline.load(folder, best=True).steps == 50

    env = model.make_env()
    env.reset(seed=0)
    if model.agents is None:
        assert env.observation_space == model.observation_space
    else:
        assert env.agents == model.agents
    env.close()


@pytest.mark.parametrize("name", [*EAGER, pytest.param("compiled", marks=pytest.mark.slow)])
def test_a_stopped_run_takes_only_its_remaining_steps_and_ends_as_it_did(name):
    folder = copy_of(f"runs/{name}")
    assert np.abs(numbers_in(folder) - numbers_in(EXPECTED / folder)).max() > 5 * TOLERANCE
    curves_before = EventAccumulator(str(folder)).Reload()

    summary = touchline.resume(folder, verbose=0).summary

    end = touchline.load(EXPECTED / folder / "model.safetensors").steps
    assert steps_taken() == {name: steps_after(STOPPED_AT, end)}
    assert [resume["steps"] for resume in summary["resumes"]] == [STOPPED_AT]
    assert summary["mode"] == ("compiled" if name == "compiled" else "eager")
    assert_ends_as_in_the_release(folder)
    curves = EventAccumulator(str(folder)).Reload()
    for tag in curves_before.Tags()["scalars"]:
        before = [point.step for point in curves_before.Scalars(tag)]
        after = [point.step for point in curves.Scalars(tag)]
        assert after[: len(before)] == before
        assert after == sorted(set(after))


def test_a_compiled_run_goes_on_without_a_compiler_and_says_that_it_is_not_exact(monkeypatch):
    monkeypatch.setenv("TOUCHLINE_CACHE", "empty")
    for name in ("CC", "CXX"):
        monkeypatch.setenv(name, "no-such-compiler")
    folder = copy_of("runs/compiled")
    assert touchline.resume(folder, verbose=0).summary["exact"] is False
    assert steps_taken() == {"compiled": steps_after(STOPPED_AT)}
    assert_ends_as_in_the_release(folder)


def test_built_in_callbacks_go_on_from_their_stored_state():
    run = touchline.resume(copy_of("runs/wrapped"), verbose=0)
    # Nine episodes of six steps in each of two envs, counted from the run's start.
    assert (run.summary["stopped_by"], run.summary["steps"]) == ("StopTrainingOnMaxEpisodes", 108)
    assert touchline.load("saved/rl_model_100_steps.safetensors").steps == 100


@pytest.mark.parametrize("name", ["classes", "prioritised", "team", "wrapped"])
def test_a_stored_config_is_a_settings_file_that_repeats_the_run(name):
    folder = STORED / "runs" / name
    summary = summary_of(folder)
    run = touchline.train(
        summary["algo"],
        summary["env"],
        conf_file=folder / "config.yml",
        seed=summary["seed"],
        device="cpu",
        num_threads=1,
        verbose=0,
    )
    expected = numbers_in(EXPECTED / "runs" / name)
    np.testing.assert_allclose(numbers_in(run.path), expected, atol=TOLERANCE, rtol=1e-4)


def test_a_new_run_starts_from_stored_weights_and_stored_replay():
    folder = copy_of("runs/prioritised")
    run = touchline.train(
        "dqn",
        "CartPole-v1",
        conf_file=folder / "config.yml",
        trained_agent=folder,
        n_timesteps=4,
        learning_rate=0,
        save_replay_buffer=True,
        verbose=0,
    )
    observations = observations_for(run.model.observation_space)
    with np.load(EXPECTED / folder / "actions.npz") as actions:
        np.testing.assert_array_equal(actions_of(run.model, observations), actions["stopped"])

    def frames_in(path):
        arrays = safetensors.numpy.load_file(path / "replay_buffer.safetensors")
        return {frame.tobytes() for frame in arrays["store/frames/observation"].reshape(-1, 4)}

    assert len(frames_in(folder) & frames_in(run.path)) >= 50  # of 60, as the oldest make room


@pytest.mark.parametrize(
    ("name", "trust"), [("atari-classes", []), ("atari-function", ["touchline.envs.atari.chain"])]
)
def test_a_model_that_names_internal_paths_plays_with_the_trust_that_it_needed(name, trust):
    model = touchline.load(STORED / "models" / f"{name}.safetensors", trust=trust)
    env = model.make_env()
    observation = np.asarray(env.reset(seed=0)[0])
    assert observation.shape == model.observation_space.shape == (2, 6, 6)
    assert env.action_space.contains(model.predict(observation)[0])
    env.close()


def test_a_finished_run_is_left_alone_unless_its_total_is_raised():
    folder = copy_of("sweep/ppo/CartPole-v1_1")
    before = files_in(folder)
    assert touchline.resume(folder, verbose=0).summary["steps"] == 128
    assert files_in(folder) == before
    assert touchline.resume(folder, n_timesteps=160, verbose=0).summary["steps"] == 160
    assert steps_taken() == {folder.name: steps_after(128, 160)}


@pytest.mark.slow
def test_a_stopped_sweep_skips_what_is_finished_and_goes_on_with_the_rest(shell):
    runs = copy_of("sweep") / "ppo"
    shutil.copy(STORED / "settings.yml", ".")
    finished = files_in(runs / "CartPole-v1_1") | files_in(runs / "CartPole-v1_2")

    shell(*SWEEP)

    assert steps_taken() == {
        "CartPole-v1_3": steps_after(STOPPED_AT),
        "CartPole-v1_4": steps_after(0),
    }
    assert files_in(runs / "CartPole-v1_1") | files_in(runs / "CartPole-v1_2") == finished
    folders = sorted(runs.iterdir())
    assert [folder.name for folder in folders] == [f"CartPole-v1_{k}" for k in (1, 2, 3, 4)]
    for folder in folders:
        assert_ends_as_in_the_release(folder)

    shell("report", "sweep")
    scores = rows_of(Path("report_files/scores.csv"))
    assert [row["seeds"] for row in scores if row["env"] == "CartPole-v1"] == ["2", "2"]


@pytest.mark.slow
def test_a_stopped_study_resumes_its_trial_and_draws_the_next(shell):
    study = copy_of("study") / "ppo/CartPole-v1_study"
    for name in ("settings.yml", "space.yml"):
        shutil.copy(STORED / name, ".")

    shell(*STUDY)

    assert steps_taken() == {"trial_2": steps_after(STOPPED_AT), "trial_3": steps_after(0)}
    trials = rows_of(study / "trials.csv")
    expected = rows_of(EXPECTED / study / "trials.csv")
    assert [trial["state"] for trial in trials] == ["complete"] * 4
    # The last trial's values are Optuna's to draw, and a later Optuna may draw others.
    for trial, due in zip(trials[:3], expected[:3], strict=True):
        assert due.items() <= trial.items()
        assert_ends_as_in_the_release(study / f"trial_{trial['trial']}")
    assert (study / "best.yml").exists()


def test_a_stored_trials_values_and_the_best_settings_can_be_used_again():
    study = copy_of("study") / "ppo/CartPole-v1_study"
    trials = rows_of(study / "trials.csv")

    def settings_from(**options):
        manager = touchline.ExperimentManager("ppo", "CartPole-v1", log_folder="study", **options)
        return manager.read_hyperparameters()[1]

    settings = settings_from(conf_file=STORED / "settings.yml", trial_id=1)
    assert settings["learning_rate"] == pytest.approx(float(trials[1]["learning_rate"]))
    best = max(trials[:2], key=lambda trial: float(trial["score"]))
    assert settings_from(conf_file=study / "best.yml")["n_epochs"] == int(best["n_epochs"])


@pytest.mark.slow
def test_all_that_is_stored_is_reported_as_it_stands(shell):
    folders = [copy_of(name) for name in ("runs", "sweep", "study")]
    shell("report", *folders)
    reported = {Path(row["folder"]).name: row for row in rows_of(Path("report_files/runs.csv"))}
    for name in (*EAGER, "compiled", "CartPole-v1_3"):
        assert (reported[name]["status"], reported[name]["steps"]) == ("interrupted", "74")
    scores = [float(reported[f"CartPole-v1_{k}"]["last_evaluation"]) for k in (1, 2)]
    assert scores == [9, 36]
    assert "ppo-CartPole-v1" in Path("report.html").read_text()
