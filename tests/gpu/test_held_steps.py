"""Steps that wait for a late reward are learned from, saved and resumed on a GPU."""

from itertools import islice

import pytest
from toy_late_teams import Legacy

import touchline
from touchline.runs.storage.state_file import load_state, save_state


@pytest.mark.parametrize("graphs", ["off", "on"])
def test_held_steps_train_and_resume(gpu, same_weights, tmp_path, graphs):
    def set_up():
        options = {"seed": 0, "eval_freq": 0, "verbose": 0, "device": "cuda", "compile": graphs}
        settings = {"n_envs": 2, "n_steps": 2, "n_epochs": 1, "n_timesteps": 28}
        manager = touchline.ExperimentManager(
            "rmappo", Legacy, hyperparams=settings, vec_env="dummy", **options
        )
        manager.setup_experiment()
        return manager.training().loop

    whole, resumed = set_up(), set_up()
    list(islice(whole, 9))
    save_state(whole.state_dict(), tmp_path / "state")
    assert resumed.load_state_dict(load_state(tmp_path / "state")) == []
    list(whole), list(resumed)
    assert same_weights(whole.model, resumed.model)
