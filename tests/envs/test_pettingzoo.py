"""PettingZoo's and mpe2's own envs, their ids, and envs that go wrong in mid-episode."""

import subprocess
import sys

import mpe2  # noqa: F401
import numpy as np
import pettingzoo
import pytest
from gymnasium import spaces
from toy_teams import Relay, Toy

import touchline
from touchline import InputError, RunError
from touchline.envs import Pool

if not hasattr(pettingzoo, "parallel_registry"):
    pytest.skip("this PettingZoo has no registry", allow_module_level=True)

MULTIWALKER = "pettingzoo/pettingzoo.sisl.multiwalker_v10"
WITHOUT_ROMS = [
    env_id for env_id in pettingzoo.parallel_registry if not env_id.startswith("atari/")
]


@pytest.mark.slow
@pytest.mark.parametrize("env_id", WITHOUT_ROMS)
def test_every_parallel_env_trains_past_the_end_of_an_episode(train, env_id):
    has_screens = "pistonball" in env_id or "pong" in env_id
    steps = 4 if has_screens else 160
    network = {"ortho_init": not has_screens}  # which takes long on layers so wide
    kwargs = {"max_cycles": min(steps - 2, 150)}
    sizes = {"n_envs": 1, "n_steps": steps, "n_timesteps": steps, "n_epochs": 1}
    run = train(
        f"pettingzoo/{env_id}",
        "mappo",
        env_kwargs=kwargs,
        policy_kwargs=network,
        vec_env="dummy",
        **sizes,
    )
    assert len((run.path / "0.monitor.csv").read_text().splitlines()) > 2


@pytest.mark.parametrize("goes_on", [False, True])
def test_multiwalker_trains_although_its_state_fails_after_a_fall(train, caplog, goes_on):
    sizes = {"n_envs": 1, "n_steps": 200, "n_timesteps": 200}
    run = train(
        MULTIWALKER,
        "mappo",
        env_kwargs={"terminate_on_fall": not goes_on},
        vec_env="dummy",
        **sizes,
    )
    assert run.model.steps == 200
    assert caplog.text.count("critic_input: observations") == goes_on


def test_a_state_that_fails_with_every_agent_there_stops_the_run(train):
    class Failing(Toy):
        def state(self):
            return np.ones(1) * (1 / (2 - self.steps))

    with pytest.raises(RunError, match="ZeroDivisionError"):
        train(lambda: Failing(length=5), "mappo")


@pytest.mark.parametrize(
    "name", ["sisl/pursuit-v6", "sisl/pursuit_v6", "pettingzoo.sisl.pursuit_v6"]
)
def test_registry_ids_and_module_names_work_in_stored_models(train, name):
    options = {
        "env_kwargs": {"n_pursuers": 2, "n_evaders": 2},
        "n_steps": 4,
        "n_timesteps": 8,
        "vec_env": "dummy",
    }
    run = train(f"pettingzoo/{name}", "mappo", **options)
    assert touchline.load(run.path).make_env().possible_agents == ["pursuer_0", "pursuer_1"]


def test_ids_work_in_a_fresh_process_without_a_deprecation_warning():
    program = (
        "from touchline.envs.recipe import EnvRecipe\n"
        "for name in ('pettingzoo.classic.rps_v2', 'classic/rps-v2', 'mpe/simple_tag-v4'):\n"
        "    EnvRecipe('pettingzoo/' + name).factory()().reset()"
    )
    done = subprocess.run(
        [sys.executable, "-W", "always", "-c", program], capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stderr
    assert "deprecated in favor" not in done.stderr


def test_an_env_that_the_script_registers_reaches_a_worker(monkeypatch):
    spec = pettingzoo.EnvSpec("toys/relay-v0", Relay, {"truncates": True})
    monkeypatch.setitem(pettingzoo.parallel_registry, spec.id, spec)
    with Pool("pettingzoo/toys/relay-v0", vec_env="subproc", workers=1) as pool:
        assert pool.call("truncates") == [True]


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("classic/tictactoe-v2", "Did you mean 'pettingzoo/classic/tictactoe-v3'"),
        ("sisl/pursuit", "Did you mean 'pettingzoo/sisl/pursuit-v6'"),
        ("pettingzoo.sisl.pursuit_v4", "Did you mean 'pettingzoo/sisl/pursuit-v6'"),
    ],
)
def test_an_id_that_cannot_be_played_is_refused_with_the_reason(name, message):
    with pytest.raises(InputError, match=message):
        Pool(f"pettingzoo/{name}")


class Lapsing(Toy):
    """From step 4, agent 1 is shown `seen` and paid `paid`."""

    length, seen, paid = 9, (1, 1, 1), 1.0

    def observation_space(self, agent):
        return spaces.Box(0, 9, (3,), np.int64)

    def see(self, agent):
        return np.array(self.seen if self.steps >= 4 and agent == "agent_1" else (1, 1, 1))

    def earn(self, agent, actions):
        return self.paid if self.steps >= 4 and agent == "agent_1" else 1.0


@pytest.mark.parametrize(
    "lapse",
    [
        {"seen": [1]},
        {"seen": [1, np.nan, 1]},
        {"seen": [1, 0.5, 1]},
        {"paid": None},
        {"paid": [1, 2]},
        {"paid": 1e39},
    ],
)
def test_a_fault_at_any_step_names_the_env_agent_and_step(train, lapse):
    with pytest.raises((InputError, RunError), match=r"(?=.*Env 0)(?=.*'agent_1')(?=.*step 4\b)"):
        train(lambda: Lapsing(**lapse), "mappo", n_envs=1)


def test_joined_observations_take_choices_of_any_integer_type():
    space = spaces.MultiDiscrete([2, 3], np.uint64, start=[0, 5])
    with Pool(lambda: Toy(observation_space=lambda agent: space, see=lambda agent: [1, 6])) as pool:
        assert pool.shared_observation().tolist() == [[0, 1, 0, 1, 0] * 2]
