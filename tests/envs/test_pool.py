import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector import AutoresetMode
from toy_envs import Counter, Faulty, Signal

from touchline import InputError, RunError
from touchline.envs import Pool
from touchline.envs.pool.array_pool import ArrayPool, count_workers
from touchline.envs.recipe import EnvRecipe

every_transport = pytest.mark.parametrize("workers", [None, 1, 2])


def is_running(pid):
    state = subprocess.run(
        ["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True
    ).stdout.strip()
    return bool(state) and not state.startswith("Z")


@every_transport
def test_matches_gymnasiums_vector_env(workers):
    oracle = gym.vector.SyncVectorEnv(
        [lambda: gym.make("CartPole-v1")] * 3, autoreset_mode=AutoresetMode.SAME_STEP
    )
    with Pool("CartPole-v1", 3, seed=5, workers=workers) as pool:
        np.testing.assert_array_equal(pool.reset()[0], oracle.reset(seed=5)[0])
        ends = 0
        for actions in np.random.default_rng(0).integers(2, size=(200, 3)):
            *ours, infos = pool.step(actions)
            *theirs, their_infos = oracle.step(actions)
            np.testing.assert_equal(ours, theirs)
            for env in np.flatnonzero(ours[2]):
                np.testing.assert_array_equal(
                    infos[env]["final_obs"], their_infos["final_obs"][env]
                )
                ends += 1
        assert ends > 10


@every_transport
def test_the_end_of_an_episode_survives_an_env_that_reuses_its_objects(workers):
    with Pool(Counter, 3, seed=10, workers=workers) as pool:
        pool.reset()
        steps = [pool.step([0, 0, 0]) for _ in range(4)]
    assert [step[0][2].tolist() for step in steps] == [
        [0, 1, 12],
        [0, 2, 12],
        [1, 0, 12],
        [1, 1, 12],
    ]
    assert [step[4][2]["step"] for step in steps] == [1, 2, 0, 1]
    ending = steps[2][4][2]
    assert ending["final_obs"].tolist() == [0, 3, 12]
    assert ending["final_info"] == {"step": 3, "is_success": True}
    assert ending["episode"] == {"r": 6.0, "l": 3}


@every_transport
def test_nested_observations_keep_their_structure_and_types(workers):
    arm = spaces.Tuple([spaces.Discrete(3, start=-1), spaces.Box(0, 1, (2,), np.float64)])
    space = spaces.Dict(
        arm=arm, bits=spaces.MultiBinary((2, 2)), dials=spaces.MultiDiscrete([3, 4])
    )
    with Pool(lambda: Signal(space), 2, seed=0, workers=workers) as pool:
        observations, _ = pool.reset()
    assert gym.vector.utils.batch_space(space, 2).contains(observations)
    assert observations["arm"][1].dtype == np.float64


def test_workers_are_separate_processes_without_torch_and_end_on_close():
    with Pool(Counter, 4, workers=2) as pool:
        pids, has_torch = zip(*pool.call("describe", prefix=""), strict=True)
        assert pool.call("length") == [3] * 4
        with pytest.raises(InputError, match="no method or attribute 'fly'"):
            pool.call("fly")
        assert len(pool.step([0] * 4)[1]) == 4
    assert len({*pids, str(os.getpid())}) == 3
    assert not any(has_torch)
    assert not any(map(is_running, pids))
    with pytest.raises(RunError, match="closed"):
        pool.reset()


def test_the_first_reset_follows_a_call_and_uses_the_constructors_seed():
    with Pool(Counter, seed=8) as pool:
        pool.call("set_wrapper_attr", "lengths_by_parity", [9, 9])
        assert pool.reset()[0].tolist() == [[0, 0, 8]]
        assert pool.call("length") == [9]
        assert pool.reset()[0].tolist() == [[1, 0, 8]]


@every_transport
def test_split_step_and_render(workers):
    with Pool(Counter, 2, workers=workers, env_kwargs={"render_mode": "rgb_array"}) as pool:
        with pytest.raises(RunError, match="step_async"):
            pool.step_wait()
        pool.step_async([0, 1])
        with pytest.raises(RunError, match="under way"):
            pool.step_async([0, 1])
        assert pool.step_wait()[1].tolist() == [1, 1]
        assert [picture.shape for picture in pool.render()] == [(33, 51, 3)] * 2


def test_an_env_registered_in_this_process_reaches_the_workers():
    class Local(Counter):
        pass

    gym.register("Local-v0", Local, disable_env_checker=True)
    with Pool("Local-v0", 2, seed=3, vec_env="subproc") as pool:
        assert pool.reset()[0][:, 2].tolist() == [3, 4]


@pytest.mark.parametrize(
    ("fault", "workers", "message"),
    [
        ("raise", None, "(?s)Env 1 raised.*toy_envs.py.*the simulator broke"),
        ("raise", 2, "(?s)Env 1 raised.*toy_envs.py.*the simulator broke"),
        ("exit", 2, "env 1 exited with code 7"),
        ("kill", 2, "env 1 was killed by signal 9"),
    ],
)
def test_a_failing_env_is_named(fault, workers, message):
    with Pool(Faulty, 2, seed=0, env_kwargs={"fault": fault}, workers=workers) as pool:
        pool.step([0, 0])
        with pytest.raises(RunError, match=message):
            pool.step([0, 0])


def test_workers_exit_when_the_parent_is_killed_even_if_an_env_hangs():
    script = (
        "from touchline.envs import Pool\n"
        "pool = Pool('toy_envs:Faulty-v0', 2, seed=0, workers=2, env_kwargs={'fault': 'hang'})\n"
        "pids = [pid for pid, _ in pool.call('describe')]\n"
        "pool.step([0, 0]); pool.step_async([0, 0]); print(*pids, flush=True); pool.step_wait()"
    )
    Path("script.py").write_text(script)
    with subprocess.Popen(
        [sys.executable, "script.py"], stdout=subprocess.PIPE, text=True
    ) as parent:
        pids = parent.stdout.readline().split()
        parent.send_signal(signal.SIGKILL)
    assert len(pids) == 2
    for _ in range(200):
        if not any(map(is_running, pids)):
            break
        time.sleep(0.1)
    assert not any(map(is_running, pids))


class Liar(Counter):
    def __init__(self, observation_space, first=0.5):
        super().__init__()
        self.first = first
        self.observation_space = observation_space

    def reset(self, *, seed=None, options=None):
        return np.array([self.first]), {}

    def step(self, action):
        return np.array([300]), 0, False, False, {}


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Pool("cartpole-v1"), "Did you mean 'CartPole-v1'"),
        (lambda: Pool("CartPole-v1", env_kwargs={"wind": 3}, workers=1), "wind"),
        (lambda: Pool("CartPole-v1", 0), "n_envs"),
        (lambda: Pool("CartPole-v1", vec_env="dummy", workers=2), "workers"),
        (lambda: Pool("CartPole-v1", 2).step([0]), r"shape \(2,\)"),
        (lambda: Pool("CartPole-v1").step([0.5]), "whole numbers"),
        (lambda: Pool("CartPole-v1").render(), "render_mode"),
        (lambda: Pool(lambda: None), "not a gymnasium.Env"),
        (lambda: Pool(lambda: Signal(spaces.Text(5))), "Text observations"),
        (lambda: Pool(lambda: Signal(None, spaces.Text(2))), "Text actions"),
        (lambda: Pool(lambda: Liar(spaces.Box(0, 1, (3,)))), r"shape \(1,\)"),
        (lambda: Pool(lambda: Liar(spaces.Box(0, 255, (1,), np.uint8))), "space says uint8"),
        (
            lambda: Pool(lambda: Liar(spaces.Box(0, 255, (1,), np.uint8), 0)).step([0]),
            "space says uint8",
        ),
    ],
)
def test_bad_input_is_refused(make, message):
    with pytest.raises(InputError, match=message):
        make()


def test_a_factory_that_returns_one_env_again_is_refused():
    env = Counter()
    with pytest.raises(InputError, match="new env"):
        Pool(lambda: env, 2)


def test_only_slow_envs_get_workers_by_default(monkeypatch):
    monkeypatch.setattr("touchline.envs.pool.array_pool.usable_cores", lambda: 4)
    assert count_workers(EnvRecipe("CartPole-v1"), 8) == 0
    assert count_workers(EnvRecipe("CartPole-v1"), 8, "subproc") == 4
    assert count_workers(EnvRecipe("ALE/Pong-v5"), 8) == 4
    assert count_workers(EnvRecipe("ALE/Pong-v5"), 1) == 0


ATARI = (("touchline.envs.AtariWrapper", {}),)


@pytest.mark.parametrize(
    "recipe",
    [
        EnvRecipe("CartPole-v1"),
        EnvRecipe("Pendulum-v1", {"max_episode_steps": 70}),
        EnvRecipe("ALE/Breakout-v5", wrappers=ATARI),
        pytest.param(EnvRecipe("ALE/Pong-v5", wrappers=ATARI), marks=pytest.mark.slow),
    ],
    ids=lambda recipe: recipe.name,
)
def test_a_restored_pool_goes_on_exactly(recipe):
    def play(pool, seed):
        arrays, seen = pool.arrays["agent"], []
        for actions in np.random.default_rng(seed).integers(2, size=(150, *arrays.actions.shape)):
            arrays.actions[:] = actions
            seen.append(
                (
                    pool.step().episodes,
                    arrays.rewards.copy(),
                    arrays.observations["observation"].copy(),
                )
            )
        return seen

    with (
        ArrayPool(recipe.factory(), 2, 0) as first,
        ArrayPool(recipe.factory(), 2, 99, workers=2) as second,
    ):
        play(first, 1)
        assert second.load_state_dict(first.state_dict()) == []
        np.testing.assert_equal(play(second, 2), play(first, 2))


def test_an_env_that_does_not_replay_is_reported():
    with (
        ArrayPool(EnvRecipe(Counter).factory(), 1, 0) as first,
        ArrayPool(EnvRecipe(Counter).factory(), 1, 0) as second,
    ):
        for _ in range(7):  # into the third episode, which the env counts and a replay cannot know
            first.step()
        assert second.load_state_dict(first.state_dict()) == [0]
        assert second.step().episodes == []
        arrays = second.arrays["agent"]
        assert (arrays.truncated[0, 0], arrays.rewards[0, 0]) == (True, 0)
        assert arrays.last_observations["observation"][0, 0].tolist() == [2, 1, 0]
        assert arrays.observations["observation"][0, 0, 1] == 0
