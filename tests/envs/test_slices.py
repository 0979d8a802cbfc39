"""A source of batched envs joins the pool by the `Slice` protocol alone."""

import inspect

import gymnasium as gym
import numpy as np
import pytest

from touchline.envs.adapters.env_slice import EnvSlice
from touchline.envs.adapters.protocol import Slice
from touchline.envs.families.particles.batch import ParticleSlice
from touchline.envs.format.spaces import ROOT
from touchline.envs.format.step_format import SOLO, Episode, Group, Layout, Report
from touchline.envs.pool.array_pool import ArrayPool
from touchline.envs.recipe import EnvRecipe


class VectorSlice:
    """Gymnasium's own vector of CartPoles, with as much of the protocol as stepping needs."""

    def __init__(self, rows, seed):
        modes = {"autoreset_mode": gym.vector.AutoresetMode.SAME_STEP}
        self.envs = gym.make_vec("CartPole-v1", len(rows), "sync", vector_kwargs=modes)
        self.rows = rows
        self.first, _ = self.envs.reset(seed=seed + rows.start)
        self.lengths = np.zeros(len(rows), int)

    def layouts(self):
        group = Group((SOLO,), self.envs.single_observation_space, self.envs.single_action_space)
        return [Layout({SOLO: group})] * len(self.rows)

    def bind(self, arrays):
        self.arrays = arrays[SOLO]
        self.arrays.alive[self.rows] = True
        self.arrays.observations[ROOT][self.rows, 0] = self.first

    def step(self, request):
        arrays, at = self.arrays, (self.rows, 0)
        seen, rewards, terminated, truncated, infos = self.envs.step(arrays.actions[at])
        arrays.observations[ROOT][at] = seen
        arrays.rewards[at] = rewards
        arrays.terminated[at] = terminated
        arrays.truncated[at] = truncated
        self.lengths += 1
        report = Report()
        for env in np.flatnonzero(terminated | truncated):
            arrays.last_observations[ROOT][self.rows[env], 0] = infos["final_obs"][env]
            length = int(self.lengths[env])
            report.episodes.append(Episode(self.rows[env], float(length), length))
            self.lengths[env] = 0
        return report

    def close(self):
        self.envs.close()


class VectorFactory:
    def __call__(self):
        raise AssertionError("a pool asks a batched factory for no single env")

    def make_slice(self, rows, seed, needs):
        return VectorSlice(rows, seed)

    def with_backstop(self):
        return self

    def with_time_limit(self, steps):
        raise NotImplementedError


@pytest.mark.parametrize("workers", [0, 2])
def test_a_vector_env_as_a_slice_plays_what_single_envs_do(workers):
    def play(pool):
        arrays = pool.arrays[SOLO]
        record = []
        for actions in np.random.default_rng(0).integers(2, size=(60, 3, 1)):
            arrays.actions[:] = actions
            episodes = pool.step().episodes
            seen = (arrays.observations[ROOT], arrays.last_observations[ROOT], arrays.terminated)
            record.append((episodes, [array.tolist() for array in seen]))
        return record

    with ArrayPool(EnvRecipe("CartPole-v1").factory(), 3, 5) as pool:
        expected = play(pool)
    assert any(episodes for episodes, _ in expected)
    with ArrayPool(VectorFactory(), 3, 5, workers) as pool:
        assert play(pool) == expected


@pytest.mark.parametrize("kind", [EnvSlice, ParticleSlice])
def test_each_built_in_slice_has_the_protocols_methods(kind):
    for name, method in inspect.getmembers(Slice, inspect.isfunction):
        if not name.startswith("_"):
            parameters = inspect.signature(getattr(kind, name)).parameters
            assert list(parameters) == list(inspect.signature(method).parameters), name
