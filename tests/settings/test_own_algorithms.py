"""A user's algorithm is taken at each front door, with settings of its own."""

import json
import sys
from importlib import import_module
from pathlib import Path

import pytest

import touchline
from touchline import ExperimentManager, InputError

SOURCE = """
from typing import Literal

from touchline.algorithms import PPO
from touchline.parts import Schedule, setting


class MyPolicy(PPO):
    presets = None
    defaults = {"n_steps": 16, "batch_size": 16, "n_epochs": 1, "bonus": {0: 1, 0.5: 1, 1: 0}}

    class Settings(PPO.Settings):
        bonus: Schedule = setting(0.0, "a weight")
        penalty: Literal["none", "l2"] = setting("none", "a choice")
"""
NAME = "my_Methods:MyPolicy"


@pytest.fixture(autouse=True)
def _module_in_the_current_folder(monkeypatch):
    Path("my_Methods.py").write_text(SOURCE)
    monkeypatch.setattr(sys, "path", list(sys.path))  # the commands add the folder to it
    monkeypatch.setattr("touchline.algorithms.registry._admitted", {})
    yield
    sys.modules.pop("my_Methods", None)


def own_class():
    sys.path.append(str(Path.cwd()))
    return import_module("my_Methods").MyPolicy


def test_without_presets_it_trains_on_its_defaults_and_resumes(command):
    assert "with -n" in command("train", "--algo", NAME, status=2)
    assert "no presets" in command("train", "--algo", NAME, "--preset", "fast", status=2)
    command("train", "--algo", NAME, "-n", 32, "--eval-freq", 0)
    run = Path("logs/MyPolicy/CartPole-v1_1")
    record = json.loads((run / "run.json").read_text())
    assert record["algo"] == NAME
    assert record["settings"]["n_steps"] == 16
    assert record["settings"]["penalty"] == "none"
    assert "48 steps" in command("resume", run, "-n", 48, "--trust", "my_Methods")


def test_a_sweep_and_a_search_take_it(command):
    common = ["--algo", NAME, "--env", "CartPole-v1", "-n", 1000, "--dry-run"]
    assert "6 waiting" in command("sweep", *common, "--grid", "penalty", "none", "l2")
    Path("space.yml").write_text("bonus: [0.1, 0.2]\n")
    assert "penalty: none" in command("tune", *common, "--search-space", "space.yml")


def test_its_class_is_taken_in_python_with_its_settings_by_name():
    manager = ExperimentManager(own_class(), "CartPole-v1", n_timesteps=1, bonus={0: 0, 1: 4})
    assert manager.spec().algo == NAME
    # The points replace those of its defaults, and are not merged with them.
    assert manager.spec().settings.algorithm.scheduled(0.5)["bonus"] == 2
    with pytest.raises(InputError, match="Did you mean 'bonus'"):
        ExperimentManager(own_class(), "CartPole-v1", bonsu=1)


def test_a_built_in_class_goes_by_its_name():
    assert ExperimentManager(touchline.algorithms.DQN, "CartPole-v1").spec().algo == "dqn"


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("my_Methods.MyPolicy", f"Did you mean '{NAME}'"),
        ("my_Methods:Mypolicy", "Did you mean 'MyPolicy'"),
        ("my_Methods:Literal", "is not an algorithm"),
        ("missing_module:Mine", "Cannot import 'missing_module'"),
    ],
)
def test_a_wrong_name_is_answered_with_the_cause(command, name, message):
    assert message in command("train", "--algo", name, status=2)
