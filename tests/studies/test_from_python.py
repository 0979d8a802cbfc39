"""`sweep`, `tune` and `report` as functions. The toy env pays what its argument says."""

import json
import subprocess
import sys
import threading
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch
from run_contents import weights_in

import touchline
from touchline import InputError, RunError
from touchline.callbacks import Callback

PAYS = "toy_envs:Pays-v0"
QUICK = {
    "n_timesteps": 16,
    "n_envs": 1,
    "n_steps": 16,
    "n_epochs": 1,
    "eval_freq": 16,
    "eval_episodes": 1,
    "verbose": 0,
}

# All is defined at the top level, as in a notebook's cells or a script without a main guard.
CELLS = """
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
import gymnasium as gym, touchline, toy_envs
from touchline.algorithms import PPO

with Path("starts").open("a") as file:
    file.write("x")

class Env(toy_envs.Pays):
    pass

gym.register("Cell-v0", Env, kwargs={"pay": 3})

def make_env():
    return Env(pay=5)

class Doubled(gym.ObservationWrapper):
    def observation(self, observation):
        return observation * 2

class Marks(touchline.callbacks.Callback):
    def on_step(self, progress):
        Path("called back").touch()
        return True

class Base(PPO):
    class Settings(PPO.Settings):
        extra: float = 0.0

class Mine(Base):
    def loss(self, batch, coefficients):
        Path(f"loss with {self.settings.extra}").touch()
        return super().loss(batch, coefficients)

options = dict(
    n_timesteps=16, n_envs=1, n_steps=16, n_epochs=1, eval_freq=16, eval_episodes=1, n_jobs=1,
    env_wrapper=Doubled, callbacks=[Marks()],
)

def sweep():
    return touchline.sweep(Mine, ["Cell-v0", make_env], seeds=[0], grid={"extra": [0.5]}, **options)

result = ThreadPoolExecutor().submit(sweep).result()
assert [(run.status, run.score) for run in result] == [("finished", 3), ("finished", 5)], result
assert [touchline.evaluate(run.model, episodes=1).mean_reward for run in result] == [3, 5]
assert [run.status for run in sweep()] == ["skipped"] * 2
search = dict(n_trials=2, search_space={"extra": [0.25]}, no_optim_plots=True)
tuned = touchline.tune(Mine, make_env, **search, **options)
assert [trial.score for trial in tuned.trials] == [5, 5]
assert [row["group"] for row in touchline.report(result, tuned).rows] == ["Mine"] * 2
"""


def paying(pay):
    return lambda: gym.make(PAYS, pay=pay[0])


@pytest.mark.slow
@pytest.mark.parametrize("words", [["script.py"], ["-c", CELLS]], ids=["script", "no file"])
def test_what_the_main_module_defines_reaches_the_runs_and_it_is_not_run_again(words):
    Path("script.py").write_text(CELLS)
    subprocess.run([sys.executable, *words], check=True, stdin=subprocess.DEVNULL)
    assert Path("starts").read_text() == "x"
    assert all(Path(name).exists() for name in ("called back", "loss with 0.5", "loss with 0.25"))


def test_a_sweep_gives_the_runs_that_train_gives_and_finds_them_again():
    envs = [paying([2]), paying([3])]  # their labels are equal
    grid = {"gamma": np.array([0.5, 0.75])}
    options = {"name": "first", "n_jobs": 1, **QUICK}
    result = touchline.sweep("ppo", envs, seeds=range(1), grid=grid, **options)
    assert [(run.values["gamma"], run.score) for run in result] == [
        (0.5, 2),
        (0.75, 2),
        (0.5, 3),
        (0.75, 3),
    ]
    alone = touchline.train("ppo", envs[1], seed=0, gamma=0.75, log_folder="alone", **QUICK)
    assert weights_in(result[3].path / "model.safetensors") == weights_in(
        alone.path / "model.safetensors"
    )
    assert result[3].summary["name"] == "first"
    assert result[3].model.steps == 16

    again = touchline.sweep("ppo", envs[::-1], seeds=[0, 1], grid=grid, dry_run=True, **options)
    assert [run.score for run in again] == [3, None, 3, None, 2, None, 2, None]
    with pytest.raises(RunError, match="has no final model"):
        _ = again[1].model


@pytest.mark.slow
def test_a_sweep_takes_an_eval_env_and_a_model_and_raises_if_all_fail(train):
    model = train(PAYS).model
    options = {"seeds": [0], "trained_agent": model, "learning_rate": 0, **QUICK}
    (run,) = touchline.sweep("ppo", PAYS, eval_env=paying([7]), **options)
    assert run.score == 7
    assert run.model.value(np.zeros(1)) == model.value(np.zeros(1))
    assert touchline.sweep("ppo", PAYS, dry_run=True, **options)[0].status == "waiting"
    with pytest.raises(RunError, match=r"Every run .* needs Discrete actions"):
        touchline.sweep("pqn", "Pendulum-v1", seeds=[0], **QUICK)


@pytest.mark.slow
def test_tuning_gives_the_best_settings_and_model():
    space = {"env_kwargs.pay": [4], "policy_kwargs.activation_fn": [torch.nn.ReLU]}
    tuned = touchline.tune("ppo", PAYS, n_trials=2, search_space=space, n_evaluations=1, **QUICK)
    assert (tuned.trial, tuned.score) == (1, 4)
    assert tuned.values == {"env_kwargs.pay": 4, "policy_kwargs.activation_fn": "ReLU"}
    assert tuned.settings["env_kwargs"] == {"pay": 4}
    assert touchline.evaluate(tuned.model, episodes=1).mean_reward == 4
    assert [trial.score for trial in tuned.trials] == [1, 4]
    assert json.loads((tuned.runs[0].path / "summary.json").read_text()) == tuned.runs[0].summary


class Locked(Callback):
    def __init__(self):
        self.lock = threading.Lock()


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"seed": 1}, "takes seeds"),
        ({"seeds": 3}, "seeds must be a list"),
        ({"seeds": [0.5]}, "whole numbers"),
        ({"seeds": [0, 0]}, "would be the same"),
        ({"grid": {"gamma": 0.9}}, r"grid\['gamma'\] must be a list"),
        ({"grid": {"learning_rate": "lin_0.1"}}, "must be a list"),
        ({"grid": {"gama": [0.9]}}, "Did you mean 'gamma'"),
        ({"grid": [0.9]}, "grid must be a dict"),
        ({"n_trials": 3}, "does not search"),
        ({"n_jobs": 0}, "1 or more"),
        ({"callbacks": [Locked()]}, "the callback Locked cannot be sent"),
    ],
)
def test_a_bad_sweep_is_refused_before_anything_is_written(arguments, words):
    with pytest.raises(InputError, match=words):
        touchline.sweep("ppo", PAYS, **QUICK | arguments)
    assert not Path("logs").exists()


@pytest.mark.parametrize(
    ("sources", "options", "words"),
    [
        ([], {}, "nothing to report"),
        ([3], {}, "not of a int"),
        (["."], {"output": "page.txt"}, "must be an .html file"),
        (["."], {"figures": "jpg"}, "figures"),
    ],
)
def test_a_bad_report_is_refused(sources, options, words):
    with pytest.raises(InputError, match=words):
        touchline.report(*sources, **options)
