"""Runs are grouped, skipped or continued only when they are known to be the same work."""

import csv
import json
import os
import subprocess
import sys
import threading
from functools import partial
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import toy_envs

import touchline
from touchline import InputError
from touchline.callbacks import Callback, StopTrainingOnMaxEpisodes

QUICK = {
    "n_timesteps": 16,
    "n_envs": 1,
    "n_steps": 16,
    "n_epochs": 1,
    "eval_freq": 16,
    "eval_episodes": 1,
}
FLAGS = [
    "-n",
    "16",
    "--eval-freq",
    "16",
    "--eval-episodes",
    "1",
    "-params",
    "n_envs:1",
    "n_steps:16",
    "n_epochs:1",
]
PAY = 1.0


def paying(pay):
    return gym.make("toy_envs:Pays-v0", pay=float(np.sum(pay)))


def closure(pay):
    return lambda: paying(pay)


def with_default(pay):
    return lambda pay=pay: paying(pay)


def local_class(pay):
    class Paying(gym.Wrapper):
        amount = pay

        def __init__(self):
            super().__init__(paying(self.amount))

    return Paying


class Maker:
    def __init__(self, pay):
        self.pay, self.lock = pay, threading.Lock()

    def __call__(self):
        return paying(self.pay)


def from_a_global():
    return paying(PAY)


def setting_the_global(pay):
    globals()["PAY"] = pay
    return from_a_global


def registered(pay):
    gym.registry.pop("Registered-v0", None)
    gym.register("Registered-v0", toy_envs.Pays, kwargs={"pay": pay})
    return "Registered-v0"


FACTORIES = {
    "lambda": lambda pay: (lambda: paying(1)) if pay == 1 else (lambda: paying(2)),
    "partial": lambda pay: partial(gym.make, "toy_envs:Pays-v0", pay=pay),
    "array": lambda pay: partial(paying, np.eye(2000)[1000] * pay),
    "closure": closure,
    "default": with_default,
    "class": local_class,
    "object": Maker,
    "method": lambda pay: Maker(pay).__call__,
    "global": setting_the_global,
    "id": registered,
}


@pytest.fixture
def scores(command, monkeypatch):
    """The rows of the report's table, for single envs: env, group, seeds and score."""

    def rows(draws=False):
        if not draws:
            monkeypatch.setattr("touchline.studies.report.outputs.page.draw_curves", lambda *_: "")
        command("report", "logs")
        with Path("report_files/scores.csv").open(newline="") as file:
            found = [row for row in csv.DictReader(file) if row["seeds"]]
        return [(row["env"], row["group"], int(row["seeds"]), float(row["iqm"])) for row in found]

    return rows


def without_marks(run):
    """Leaves the record as version 0.1.0 wrote it."""
    record = json.loads((run.path / "run.json").read_text())
    record["notes"].pop("objects", None)
    record["options"].pop("name", None)
    (run.path / "run.json").write_text(json.dumps(record))


@pytest.mark.parametrize("kind", FACTORIES)
def test_envs_that_differ_are_kept_apart_and_seeds_of_one_are_grouped(train, scores, kind):
    for seed, pay in enumerate([1, 2, 1]):
        train(FACTORIES[kind](pay), seed=seed, **QUICK)
    rows = scores()
    assert sorted(row[2:] for row in rows) == [(1, 2), (2, 1)]
    assert rows[0][0] != rows[1][0]


def test_a_lambda_is_named_by_its_env_id_and_shows_no_other_text(train, scores):
    password = "hunter2"
    train(lambda: gym.make("CartPole-v1"), **QUICK)
    train(lambda: password and gym.make("Acrobot-v1"), seed=1, **QUICK)
    acrobot, cartpole = (row[0] for row in scores())
    assert (acrobot[:18], cartpole) == ("lambda(Acrobot-v1,", "lambda(CartPole-v1)")
    assert (
        password
        not in Path("report.html").read_text() + Path("logs/ppo/env_2/run.json").read_text()
    )


@pytest.mark.slow
def test_a_scripts_function_has_one_digest_in_any_process_until_what_it_does_changes():
    script = """
import dataclasses, enum, functools, logging, pathlib, gymnasium, torch, own_settings
from touchline.runs.identity.fingerprint import fingerprint
class Kind(enum.Enum):
    EASY = 1
@dataclasses.dataclass
class Map:
    names: frozenset = frozenset("abcdef")
    path: object = pathlib.Path("map.txt")
LOG, WEIGHTS = logging.getLogger("mine"), torch.ones(2)
@functools.cache
def load():
    return Map(), Kind.EASY, LOG, WEIGHTS, gymnasium.spaces.Discrete(3)
class Maze(gymnasium.Env):
    def __init__(self):
        super().__init__()
        self.parts = load(), own_settings.LEVEL
print(fingerprint(lambda: Maze()))
own_settings.LEVEL = 2
print(fingerprint(lambda: Maze()))
"""
    Path("own_settings.py").write_text("LEVEL = 1")
    printed = []
    for hash_seed in ("1", "2"):
        Path(name := f"script_{hash_seed}.py").write_text("# moved\n" * int(hash_seed) + script)
        environment = os.environ | {"PYTHONHASHSEED": hash_seed}
        printed.append(
            subprocess.check_output([sys.executable, name], env=environment, text=True).split()
        )
    assert printed[0] == printed[1]
    assert len(set(printed[0])) == 2


def test_what_cannot_be_looked_into_equals_only_itself(train, scores):
    first, second = ((step for step in range(3)) for _ in range(2))
    for seed, opaque in enumerate([first, second, first]):
        train(partial(lambda _: paying(1), opaque), seed=seed, **QUICK)
    assert sorted(row[2] for row in scores()) == [1, 2]


def test_seeds_with_a_callback_object_and_without_are_two_groups(train, scores):
    reused = Callback()
    for seed in (0, 1):
        train("toy_envs:Pays-v0", seed=seed, **QUICK)
        train("toy_envs:Pays-v0", seed=seed, callbacks=[reused], **QUICK)
    assert sorted(row[1:3] for row in scores()) == [
        ("ppo · callbacks=Callback", 2),
        ("ppo · callbacks=none", 2),
    ]


def test_callback_objects_count_by_their_arguments_also_after_a_resume(train, scores):
    for seed, episodes in enumerate([500, 600, 500]):
        run = train(
            "toy_envs:Pays-v0", seed=seed, callbacks=[StopTrainingOnMaxEpisodes(episodes)], **QUICK
        )
        touchline.resume(
            run.path, n_timesteps=32, callbacks=[StopTrainingOnMaxEpisodes(episodes)], verbose=0
        )
    assert sorted(row[2] for row in scores()) == [1, 2]


def test_runs_without_marks_are_grouped_as_far_as_their_files_tell(train, scores):
    for seed in (0, 1):
        without_marks(train(closure(seed + 2), seed=seed, **QUICK))
        without_marks(train(setting_the_global(1), seed=seed, **QUICK))
    without_marks(train(from_a_global, callbacks=[Callback()], **QUICK))
    train(from_a_global, seed=2, **QUICK)
    assert sorted(row[2:] for row in scores()) == [(1, 1), (1, 2), (1, 3), (3, 1)]


def test_env_arguments_that_only_look_alike_are_kept_apart(train, scores):
    for seed, arguments in enumerate([{}, {"note": None}, {"note": 1}, {"note": "1"}]):
        train("toy_envs:Counter-v0", seed=seed, env_kwargs=arguments, **QUICK)
    assert len({row[1] for row in scores()}) == 4


def test_a_name_keeps_runs_apart_and_stays_text(train, command, scores):
    name = "../=1<script>$x^$"
    command("train", "--env", "toy_envs:Pays-v0", "--seed", "0", "--name", name, *FLAGS)
    for label in ("baseline", None):
        train("toy_envs:Pays-v0", name=label, **QUICK)
    assert {row[1] for row in scores(draws=True)} == {"ppo", "ppo · baseline", f"ppo · {name}"}
    assert "<script>" not in Path("report.html").read_text()
    assert {path.name for path in Path("logs").glob("*/*")} == {
        f"Pays-v0_{number}" for number in (1, 2, 3)
    }


@pytest.mark.parametrize("name", ["", " ", "two\nlines", "x" * 101])
def test_a_name_is_one_short_line(command, name):
    assert "name: expected one line" in command("train", "--name", name, "--dry-run", status=2)


def test_a_sweep_does_not_take_a_run_with_a_callback_object_for_its_own(command):
    options = {"verbose": 0, **QUICK}
    touchline.train("ppo", "toy_envs:Pays-v0", seed=0, callbacks=[Callback()], **options)
    without_marks(touchline.train("ppo", "toy_envs:Pays-v0", seed=1, **options))
    sweep = ["sweep", "--env", "toy_envs:Pays-v0", "--seeds", "0", "1", "--dry-run", *FLAGS]
    assert command(*sweep).endswith("1 waiting, 1 skipped\n")
    assert command(*sweep, "--name", "again").endswith("2 waiting\n")


@pytest.mark.slow
def test_a_study_goes_on_only_with_its_env_and_callbacks_and_a_name_begins_another(caplog):
    def tune(env, **options):
        options |= {
            "max_total_trials": 1,
            "n_evaluations": 1,
            "no_optim_plots": True,
            "seed": 0,
            "verbose": 0,
        }
        manager = touchline.ExperimentManager(
            "ppo", env, hyperparams=QUICK, optimize_hyperparameters=True, **options
        )
        return manager.hyperparameters_optimization()

    assert tune(closure(1)).score == tune(closure(1)).score == 1
    with pytest.raises(
        InputError, match=r"the env was 'lambda\(1, paying\)' and is 'lambda\(2, paying\)'"
    ):
        tune(closure(2))
    with pytest.raises(InputError, match=r"callbacks was \[\] and is \['Callback'\]"):
        tune(closure(1), callbacks=[Callback()])
    other = tune(closure([2]), name="../two")
    assert (other.score, other.path.parent) == (2, Path("logs/ppo"))
    assert "has changed" not in caplog.text
    tune(closure([3]), name="../two")
    assert "has changed since the study" in caplog.text


def test_a_sweep_says_which_runs_it_cannot_count(command, caplog):
    for seed in (0, 1):
        run = touchline.train("ppo", registered(1), seed=seed, verbose=0, **QUICK)
    (run.path / "run.json").write_text("{")
    table = command("sweep", "--env", registered(2), "--seeds", "0", "1", "--dry-run", *FLAGS)
    assert table.endswith("2 waiting\n")
    assert "Registered-v0 was registered otherwise" in caplog.text
    assert "Registered-v0_2 does not count as a run of this sweep" in caplog.text
