"""Most of these search over a known answer: the env pays what its argument says."""

import csv
import json
import subprocess
import sys
from pathlib import Path

import optuna
import pytest
from run_contents import wait_for, weights_in

import touchline
from touchline import InputError
from touchline.algorithms import ALGORITHMS
from touchline.studies.tuning.space import search_space

STUDY = Path("logs/ppo/Pays-v0_study")
TASK = [
    "--env",
    "toy_envs:Pays-v0",
    "-n",
    "64",
    "--eval-episodes",
    "1",
    "-params",
    "n_envs:1",
    "n_steps:16",
    "n_epochs:1",
]
TUNE = ["tune", "--search-space", "space.yml", "--no-optim-plots", *TASK]


def trials_of(study=STUDY):
    return json.loads((study / "study.json").read_text())["trials"]


@pytest.mark.slow
def test_the_best_trial_may_be_the_first_and_a_diverging_one_fails_alone(command):
    Path("space.yml").write_text(
        "env_kwargs.pay: [0.25, .nan]\nlearning_rate: {low: 1e-4, high: 1e-2, log: true}"
    )
    printed = command(
        *TUNE,
        "learning_rate:0.02",
        "--seed",
        "0",
        "--n-trials",
        "6",
        "--storage",
        "sqlite:///study.db",
    )
    assert "The best is trial 0, with a score of 1.00" in printed
    assert {(trial["state"], trial["score"]) for trial in trials_of()[1:]} == {
        ("complete", 0.25),
        ("fail", None),
    }
    assert optuna.load_study(study_name=None, storage="sqlite:///study.db").best_trial.number == 0
    assert not list(STUDY.rglob("checkpoints"))

    command("train", "--env", "toy_envs:Pays-v0", "-conf", STUDY / "best.yml", "--seed", "0")
    command("train", *TASK, "--trial-id", "0", "--storage", "sqlite:///study.db", "--seed", "0")
    for run in ("logs/ppo/Pays-v0_1", "logs/ppo/Pays-v0_2"):
        assert weights_in(f"{run}/model.safetensors") == weights_in(
            STUDY / "trial_0/model.safetensors"
        )
    other = next(trial for trial in trials_of()[1:] if trial["state"] == "complete")
    for given, expected in ((0.02, other["values"]["learning_rate"]), (0.5, 0.5)):
        finding = ["--trial-id", other["number"], "--storage", "sqlite:///study.db", "--dry-run"]
        assert f"  learning_rate: {expected}\n" in command(
            "train", *TASK, f"learning_rate:{given}", *finding
        )
    assert "has no trial 9" in command(
        "train", *TASK, "--trial-id", "9", "--storage", "sqlite:///study.db", status=2
    )
    assert "seeds was [0] and is [1]; n_epochs was 1 and is 2" in command(
        *TUNE[:-1],
        "n_epochs:2",
        "learning_rate:0.02",
        "--seed",
        "1",
        "--storage",
        "sqlite:///study.db",
        status=2,
    )


@pytest.mark.slow
@pytest.mark.parametrize(("pruner", "steps"), [("median", 32), ("halving", 16)])
def test_poor_trials_are_pruned_and_several_seeds_are_averaged(pruner, steps):
    Path("space.yml").write_text("env_kwargs.pay: {low: -5.5, high: 5}")
    options = {
        "n_trials": 8,
        "n_seeds": 2,
        "n_startup_trials": 2,
        "search_space": "space.yml",
        "sampler": "random",
    }
    options |= {"optimize_hyperparameters": True, "pruner": pruner, "seed": 10, "verbose": 0}
    settings = {"n_timesteps": 64, "eval_episodes": 1, "n_envs": 1, "n_steps": 16, "n_epochs": 1}
    manager = touchline.ExperimentManager("ppo", "toy_envs:Pays-v0", **settings, **options)
    assert manager.setup_experiment() is None
    tuned = manager.hyperparameters_optimization()
    pays = {trial["number"]: trial["values"].get("env_kwargs.pay", 1) for trial in trials_of()}
    assert len(set(pays.values())) == 8
    assert (tuned.trial, tuned.score) == pytest.approx(max(pays.items(), key=lambda pair: pair[1]))
    assert {path.name for path in (STUDY / "trial_0").glob("seed_*")} == {"seed_10", "seed_11"}
    pruned = next(trial["number"] for trial in trials_of() if trial["state"] == "pruned")
    assert (
        json.loads((STUDY / f"trial_{pruned}/seed_10/summary.json").read_text())["steps"] == steps
    )
    assert f"Trial {tuned.trial}" in (STUDY / "report.html").read_text()
    with (STUDY / "trials.csv").open() as table:
        assert [float(row["env_kwargs.pay"] or 1) for row in csv.DictReader(table)] == list(
            pays.values()
        )


@pytest.mark.slow
def test_two_workers_make_four_trials_in_all_though_one_is_killed():
    Path("space.yml").write_text("env_kwargs.pay: {low: 1.5, high: 5}")
    words = [
        sys.executable,
        "-m",
        "touchline",
        *TUNE,
        "callback:[{'toy_callbacks.Pause': dict(at=20)}]",
        "--max-total-trials",
        "4",
    ]
    Path("trial_1 must pause").touch()
    with subprocess.Popen(words) as killed:
        wait_for(Path("trial_1 has paused").exists)
        killed.kill()
    workers = [subprocess.Popen(words), subprocess.Popen([*words, "--n-jobs", "2"])]
    assert [worker.wait() for worker in workers] == [0, 0]
    trials = trials_of()
    assert [trial["state"] for trial in trials] == ["complete"] * 4
    assert [trial["score"] for trial in trials[1:]] == pytest.approx(
        [trial["values"]["env_kwargs.pay"] for trial in trials[1:]]
    )
    assert len({trial["score"] for trial in trials}) == 4


@pytest.mark.parametrize("algo", ALGORITHMS)
def test_every_algorithm_has_a_space_of_valid_settings(algo):
    env = {"dqn": "CartPole-v1", "qrdqn": "CartPole-v1", "pqn": "CartPole-v1"}.get(
        algo, "Pendulum-v1"
    )
    spec = touchline.ExperimentManager(
        algo, "mpe/simple_spread" if algo[-4:] in ("appo", "ippo") else env
    ).spec()
    space, study = (
        search_space(spec, None),
        optuna.create_study(sampler=optuna.samplers.RandomSampler(0)),
    )
    for trial in (study.ask() for _ in range(5)):
        values = {key: dimension.suggest(trial, key) for key, dimension in space.items()}
        assert (
            spec.with_values(values, "").settings.to_data()["learning_rate"]
            == values["learning_rate"]
        )


def test_a_span_is_whole_only_if_its_setting_is():
    Path("space.yml").write_text(
        "gae_lambda: {low: 0, high: 1}\nn_steps: {low: 1e1, high: 1e3, log: true}"
    )
    space = search_space(
        touchline.ExperimentManager("ppo", "CartPole-v1").spec(), Path("space.yml")
    )
    trial = optuna.create_study().ask()
    assert [type(dimension.suggest(trial, key)) for key, dimension in space.items()] == [float, int]


def test_all_faults_of_a_space_are_listed_with_their_lines():
    lines = [
        "gama: [0.9]",
        "gamma: {low: 0.9, high: 2}",
        "n_timesteps: [5]",
        "ent_coef: {low: 0, high: 1, log: true}",
        "n_steps: 5",
    ]
    Path("space.yml").write_text("\n".join(lines))
    with pytest.raises(InputError) as refusal:
        search_space(touchline.ExperimentManager("ppo", "CartPole-v1").spec(), Path("space.yml"))
    expected = [
        "Did you mean 'gamma'",
        "less than or equal to 1",
        "the same in all",
        "above 0",
        "a list of values",
    ]
    for number, (fault, words) in enumerate(
        zip(str(refusal.value).splitlines(), expected, strict=True), start=1
    ):
        assert fault.startswith(f"space.yml, line {number}: ")
        assert words in fault
