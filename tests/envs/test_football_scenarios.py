"""Users' own football scenarios. Skipped without the engine."""

import sys
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest

import touchline
from touchline import InputError
from touchline.envs import Pool

pytestmark = pytest.mark.skipif(
    not find_spec("gfootball_engine"), reason="gfootball is not installed: make football"
)

DRILL = """
import random

def drill(builder):
    builder.config().game_duration = 30
    builder.SetBallPosition(random.uniform(0.5, 0.7), 0.0)
    builder.SetTeam(Team.e_Left)
    builder.AddPlayer(-1.0, 0.0, e_PlayerRole_GK)
    builder.AddPlayer(0.4, 0.0, e_PlayerRole_CB)
"""


@pytest.fixture
def write(tmp_path, monkeypatch):
    """Write a module, which the test can then import."""
    monkeypatch.syspath_prepend(tmp_path)

    def write_module(name, text):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)

    yield write_module
    for name in [name for name in sys.modules if name.startswith("my_")]:
        del sys.modules[name]


def first_states(env, seeds):
    with Pool(env, vec_env="dummy") as pool:
        return [(pool.reset(seed=seed), pool.shared_observation())[1] for seed in seeds]


def test_a_copy_of_one_of_gfootballs_files_plays_as_that_does(write):
    original = (
        Path(find_spec("gfootball").origin).with_name("scenarios") / "academy_run_to_score.py"
    )
    write("my_drills/__init__.py", "")
    write("my_drills/run.py", original.read_text())
    expected = first_states("football/academy_run_to_score", [0, 1])
    np.testing.assert_array_equal(first_states("football/my_drills.run", [0, 1]), expected)


def test_random_places_follow_from_the_seed(write):
    write("my_module.py", DRILL)
    first, other, again = first_states("football/my_module.drill", [0, 2, 0])
    assert np.array_equal(first, again)
    assert np.abs(first - other).max() > 0.01


def test_a_stored_model_needs_trust_for_its_scenario(write):
    write("my_module.py", DRILL)
    settings = {"n_timesteps": 4, "n_envs": 1, "n_steps": 4, "n_epochs": 1, "num_threads": 1}
    run = touchline.train(
        "mappo", "football/my_module.drill", vec_env="dummy", eval_freq=0, **settings
    )
    del sys.modules["my_module"]
    with pytest.raises(InputError, match="--trust my_module"):
        touchline.evaluate(run.path, episodes=1)
    assert "my_module" not in sys.modules
    assert touchline.evaluate(run.path, episodes=1, trust="my_module").mean_length < 40


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("from . import *\n" + DRILL, "Remove `from . import"),
        (DRILL.replace("game_duration", "duration"), "sets duration"),
        (DRILL.replace("0.4, 0.0", "40, 0.0"), r"a player at \(40, 0.0\)"),
        (DRILL.replace("Role_GK", "Role_CF"), "first player is not its keeper"),
        (DRILL + "    builder.AddPlayer(0, 0, e_PlayerRole_CB)\n" * 10, "more than 11 players"),
        ("drill = 3", "a function build_scenario"),
        ("", "has no 'drill'"),
    ],
)
def test_a_scenario_that_cannot_be_played_is_refused(write, text, message):
    write("my_module.py", text)
    with pytest.raises(InputError, match=message):
        Pool("football/my_module.drill", vec_env="dummy")
