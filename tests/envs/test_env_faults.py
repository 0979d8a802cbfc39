"""An env that exits, or gives what its spaces rule out, stops the run and is named."""

from functools import partial
from itertools import count
from pathlib import Path

import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st
from toy_faults import Quits, Turns

from touchline import InputError, RunError
from touchline.envs import Pool
from touchline.envs.families.particles.factory import ParticleFactory

BYTES = spaces.Box(0, 255, (2,), np.uint8)
NESTED = spaces.Dict(arm=spaces.Tuple([BYTES, spaces.Discrete(3)]))
QUICK = "--algo a2c -n 200 --device cpu --verbose 0 -params n_envs:1"


@pytest.mark.parametrize(
    "flags",
    [
        "--env-kwargs where:step",
        "--env-kwargs where:reset",
        "--env-kwargs where:constructor",
        "--env-kwargs where:step --vec-env subproc",
        "--env-kwargs where:never --eval-env-kwargs where:step --eval-freq 20",
    ],
)
def test_an_env_that_calls_sys_exit_fails_the_command(command, flags):
    message = command(
        "train", "--env", "toy_faults:Quits-v0", *f"{flags} {QUICK}".split(), status=1
    )
    assert "Env 0 called sys.exit(0)" in message
    assert "toy_faults.py" in message


def test_an_env_module_that_calls_sys_exit_fails_the_command(command, monkeypatch):
    Path("quitting_module.py").write_text("import sys\nsys.exit(0)\n")
    monkeypatch.syspath_prepend(Path.cwd())
    message = command("train", "--env", "quitting_module:Any-v0", *QUICK.split(), status=1)
    assert "sys.exit(0)" in message


def test_sys_exit_in_close_only_closes(train):
    assert train(partial(Quits, "close")).model.steps == 128


@pytest.mark.parametrize(
    ("arguments", "fault"),
    [
        ({"observation": np.zeros(1, np.float32)}, r"shape \(1,\).*shape \(3,\)"),
        ({"observation": 0.5}, r"shape \(\)"),
        ({"observation": None}, "as a NoneType"),
        ({"observation": [[0, 0], [0]]}, "as a list"),
        ({"observation": np.zeros(1), "terminated": True}, r"shape \(1,\)"),
        ({"space": BYTES, "observation": np.array([1, np.nan])}, "cannot hold nan"),
        ({"space": BYTES, "observation": np.array([1, 0.5])}, "cannot hold 0.5"),
        ({"space": BYTES, "observation": [1, 256], "truncated": True}, "cannot hold 256"),
        ({"space": spaces.MultiBinary(2), "observation": [1, np.nan]}, "cannot hold nan"),
        ({"space": spaces.Discrete(3, start=1), "observation": 0}, "outside its space"),
        ({"space": spaces.Discrete(3), "observation": np.int64(3), "terminated": True}, "outside"),
        ({"space": spaces.Discrete(3), "observation": 1.5}, "cannot hold 1.5"),
        ({"space": spaces.MultiDiscrete([2, 5]), "observation": [2, 2]}, "outside its space"),
        ({"space": NESTED, "observation": {"leg": 0}}, "lacks a part.*arm.0"),
        ({"space": NESTED, "observation": {"arm": ([1], 0)}}, r"'arm.0'.*shape \(1,\)"),
        ({"reward": None}, "reward must be one number"),
        ({"reward": np.zeros(2)}, "reward must be one number"),
        ({"terminated": np.zeros(2, bool)}, "one bool"),
        ({"then": None}, "info is None"),
        ({"info": {"action_mask": [1, 1]}, "then": {}}, "mask of 2 entries"),
        (
            {"info": {"action_mask": [1, 1]}, "then": {"action_mask": [1]}, "truncated": True},
            "mask of 2",
        ),
        ({"info": {"action_mask": [1, 1]}, "then": {"action_mask": [0, np.nan]}}, "1 for a legal"),
        ({"info": {"action_mask": [1, 1]}, "then": {"action_mask": [0, -np.inf]}}, "1 for a legal"),
    ],
)
def test_what_does_not_fit_is_refused_at_any_step(train, arguments, fault):
    with pytest.raises(InputError, match=f"Env 1, .*step 4 of its episode: .*{fault}"):
        train(partial(Turns, **arguments))


def test_a_misfit_in_a_worker_names_the_step_of_the_run(train):
    with pytest.raises(InputError, match="Env 1, at step 8, in step 4 of its episode"):
        train(partial(Turns, observation=np.zeros(1)), workers=1)


@pytest.mark.parametrize(
    ("arguments", "fault"),
    [
        ({"reward": 1e39}, "the reward is 1e[+]39"),
        ({"reward": -1e39}, "the reward is -1e[+]39"),
        (
            {"space": spaces.Box(0, 1, (1,), np.float64), "observation": [1e39]},
            "'observation' is 1e[+]39",
        ),
    ],
)
def test_a_number_too_large_for_a_network_is_the_envs_fault(train, arguments, fault):
    with pytest.raises(RunError, match=f"Env 1, .*at step 8: {fault}"):
        train(partial(Turns, **arguments))


@given(
    st.sampled_from([np.int8, np.uint8, np.int32, np.uint32, np.int64, np.uint64]),
    st.integers(-(2**63), 2**64 - 1) | st.integers(-300, 300) | st.floats(),
)
def test_a_number_arrives_unchanged_or_is_refused(dtype, number):
    limits = np.iinfo(dtype)
    make = partial(Turns, spaces.Box(0, 9, (1,), dtype), observation=np.array([number]))
    with Pool(make, seed=1) as pool:
        for _ in range(3):
            pool.step([0])
        if limits.min <= number <= limits.max and number % 1 == 0:
            assert pool.step([0])[0].item() == number
        else:
            with pytest.raises(InputError, match="cannot hold"):
                pool.step([0])


def test_masks_that_begin_after_the_reset_are_not_dropped_unseen(train, caplog):
    class Late(Quits):
        def step(self, action):
            return *super().step(action)[:4], {"action_mask": [1, 0]}

    train(partial(Late, "never"))
    assert caplog.text.count("action masks are not used") == 1


def test_a_teams_observations_are_checked_at_any_step(train):
    def make():
        env = ParticleFactory("simple_spread")()
        step, steps = env.step, count(1)

        def shrinking(actions):
            observations, *rest = step(actions)
            return observations | ({"agent_2": np.zeros(1)} if next(steps) == 4 else {}), *rest

        env.step = shrinking
        return env

    with pytest.raises(InputError, match=r"Env 0, at step 8, .*'agent_2' gave .*shape \(1,\)"):
        train(make, "mappo")
