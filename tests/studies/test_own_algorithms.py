"""Users' algorithms in sweeps, searches and reports. Only one that the user names is imported."""

import json
import shutil
import signal
import sys
from pathlib import Path

import pytest

import touchline
from touchline import InputError, RunError
from touchline.algorithms import PPO
from touchline.callbacks import Callback
from touchline.studies.tuning.space import search_space

PAYS = "toy_envs:Pays-v0"
QUICK = {"n_timesteps": 16, "n_envs": 1, "n_steps": 16, "eval_freq": 16, "verbose": 0}
MODULE = """
from pathlib import Path
from touchline.algorithms import PPO

Path(f"{__name__} was imported").touch()

class Mine(PPO):
    class Settings(PPO.Settings):
        extra: float = 0.0

    search_space = {"extra": {"low": 0.1, "high": 0.9}}
"""


@pytest.fixture(autouse=True)
def _modules_and_no_charts(monkeypatch):
    monkeypatch.syspath_prepend(Path.cwd())
    monkeypatch.setattr("touchline.studies.report.outputs.page.draw_curves", lambda *_: "")
    for name in ("own_named", "own_stranger"):
        Path(f"{name}.py").write_text(MODULE)
    yield
    sys.modules.pop("own_named", None)


def algorithm(weight=1, space=PPO.search_space):
    class Mine(PPO):
        class Settings(PPO.Settings):
            extra: float = 0.0

        search_space = space

        def loss(self, batch, coefficients):
            loss, metrics = super().loss(batch, coefficients)
            return weight * loss, metrics

    return Mine


def give_to_a_stranger(folder):
    for file in (folder / "run.json", folder / "summary.json"):
        file.write_text(json.dumps(json.loads(file.read_text()) | {"algo": "own_stranger:Mine"}))


def test_the_report_labels_runs_by_class_and_own_settings_and_imports_nothing(train):
    mine = algorithm()
    for seed, extra in enumerate([0.5, 0.5, 0.25]):
        run = touchline.train(mine, PAYS, seed=seed, extra=extra, **QUICK)
    for folder in Path("logs/Mine").iterdir():
        give_to_a_stranger(folder)
    touchline.train("ppo", PAYS, **QUICK)
    groups = {row["group"]: row["seeds"] for row in touchline.report("logs").rows}
    assert groups == {"Mine · extra=0.5": 2, "Mine · extra=0.25": 1, "ppo": 1}
    namesake = touchline.train(mine, PAYS, **QUICK)
    assert {row["algo"].rpartition(":")[0] for row in touchline.report(run, namesake).runs} == {
        "own_stranger",
        mine.__module__,
    }
    assert not Path("own_stranger was imported").exists()


def test_an_edited_class_is_other_work():
    first = touchline.train(algorithm(1), PAYS, seed=0, **QUICK)
    for weight, status in ((1, "skipped"), (2, "waiting")):
        (run,) = touchline.sweep(algorithm(weight), PAYS, seeds=[0], dry_run=True, **QUICK)
        assert run.status == status
    second = touchline.train(algorithm(2), PAYS, seed=1, **QUICK)
    report = touchline.report(first, second)
    assert [row["group"][:6] for row in report.rows] == ["Mine #"] * 2
    assert "Runs of Mine are kept apart" in report.remarks[0]
    with pytest.raises(InputError, match="a name of its own"):
        touchline.sweep([algorithm(1), algorithm(2)], PAYS, **QUICK)


def test_a_class_inherits_its_space_or_has_its_own_or_is_told_to_give_one():
    def space_of(algo):
        return search_space(touchline.ExperimentManager(algo, PAYS, **QUICK).spec(), None)

    assert space_of(algorithm()) == space_of("ppo")
    own = {"extra": [1, 2], "n_steps": {"low": 8, "high": 64}}
    assert list(space_of(algorithm(space=own))) == ["extra", "n_steps"]
    with pytest.raises(InputError, match="Mine has no search space"):
        touchline.tune(algorithm(space=None), PAYS, **QUICK)
    with pytest.raises(InputError, match=r"Mine\.search_space: extar: .*Did you mean 'extra'"):
        touchline.tune(algorithm(space={"extar": [1]}), PAYS, **QUICK)
    assert not Path("logs").exists()


@pytest.mark.slow
def test_commands_take_a_module_and_never_import_one_that_only_a_file_names(command):
    task = [
        "--algo",
        "own_named:Mine",
        "--env",
        PAYS,
        "-n",
        "16",
        "-params",
        "n_envs:1",
        "n_steps:16",
    ]
    sweep = ["sweep", *task, "--seeds", "0", "--grid", "extra", "0.5"]
    assert command(*sweep).endswith("1 finished\n")
    give_to_a_stranger(Path("logs/Mine/Pays-v0_1"))
    assert command(*sweep, "--dry-run").endswith("1 waiting\n")

    tune = ["tune", *task, "--no-optim-plots", "--max-total-trials"]
    command(*tune, "2")
    study = Path("logs/Mine/Pays-v0_study")
    assert 0.1 <= json.loads((study / "trial_1/run.json").read_text())["settings"]["extra"] <= 0.9

    # The last trial is made to look interrupted, and to be a stranger's.
    journal = (study / "journal.log").read_text().splitlines(keepends=True)
    (study / "journal.log").write_text("".join(journal[:-1]))
    give_to_a_stranger(study / "trial_1")
    (study / "trial_1/summary.json").unlink()
    assert "--trust own_stranger" in command(*tune, "2")

    shutil.rmtree(study / "trial_1")
    (study / "journal.log").write_text("".join(journal).replace("own_named", "own_stranger"))
    assert "algo was 'own_stranger:Mine'" in command(*tune, "3", status=2)
    assert not Path("own_stranger was imported").exists()


@pytest.mark.slow
def test_a_class_that_was_pickled_for_its_job_resumes_exactly():
    class StopsOnce(Callback):
        def on_step(self, progress):
            if progress.steps == 8 and not Path("stopped").exists():
                Path("stopped").touch()
                signal.raise_signal(signal.SIGTERM)
            return True

    options = {"seeds": [0], "callbacks": [StopsOnce()], **QUICK}
    with pytest.raises(RunError, match="A signal stopped"):
        touchline.sweep(algorithm(), PAYS, **options)
    (run,) = touchline.sweep(algorithm(), PAYS, **options)
    assert run.summary["resumes"] == [{"steps": 8, "exact": True, "reasons": []}]
