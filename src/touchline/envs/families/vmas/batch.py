"""A VMAS environment as a `Batch`. It never resets unasked, and resets any env on request."""

import secrets
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import vmas
from vmas.simulator.environment import Environment

from touchline.base.errors import InputError
from touchline.envs.adapters.batched.protocol import Batch, Seen, Step
from touchline.envs.adapters.batched.reading import BatchInfo, ObservationReader, read_numbers
from touchline.envs.adapters.batched.vector_env import only_rows
from touchline.envs.adapters.faults import cannot_make
from touchline.envs.format.old_spaces import as_gymnasium
from touchline.envs.format.step_format import Group

USUAL_MAX_STEPS = 100  # VMAS has no limit of its own, and many of its scenarios never end


class VmasBatch(Batch):
    """The envs of one scenario."""

    is_team = True

    def __init__(self, scenario: str, size: int, kwargs: dict[str, Any], uses_masks: bool) -> None:
        self.size = size
        self._generators = list(Environment.vmas_random_state)
        kwargs = {"max_steps": USUAL_MAX_STEPS, **kwargs}
        self._render_mode = kwargs.pop("render_mode", None)
        with self._own_generators():
            self._env = _make(scenario, size, kwargs)
        self.agents = {}
        for agent in self._env.agents:
            observation_space = as_gymnasium(self._env.observation_space[agent.name], np.float32)
            action_space = as_gymnasium(self._env.action_space[agent.name], np.float32)
            self.agents[agent.name] = Group((agent.name,), observation_space, action_space)
        self._readers = {
            agent: ObservationReader(one.observation_space) for agent, one in self.agents.items()
        }
        self._is_seeded = False

    def keep_tensors(self) -> None:
        readers = self._readers.values()
        for reader in readers:
            reader.keeps_tensors = all(each.may_keep_tensors for each in readers)

    def reset(self, seed: int | None) -> Seen:
        if seed is None and not self._is_seeded:
            seed = secrets.randbits(31)
        self._is_seeded = True
        with self._own_generators():
            observations, infos = self._env.reset(seed, return_info=True)
        return self._see(observations, infos)

    def step(self, actions: dict[str, np.ndarray]) -> Step:
        with self._own_generators():
            observations, rewards, terminated, truncated, infos = self._env.step(actions)
        by_agent = [read_numbers(rewards[a], "The reward", self.size, float) for a in self.agents]
        rewards = np.stack(by_agent, axis=1)
        terminated = read_numbers(terminated, "done()", self.size, bool)
        truncated = read_numbers(truncated, "truncated", self.size, bool)
        return Step(self._see(observations, infos), rewards, rewards, terminated, truncated)

    def restart(self, envs: np.ndarray) -> Seen:
        if len(envs) == self.size:
            return self.reset(None)
        *earlier, last = envs.tolist()
        with self._own_generators():
            for env in earlier:
                self._env.reset_at(env, return_observations=False)
            observations, infos = self._env.reset_at(last, return_info=True)
        return only_rows(self._see(observations, infos), envs)

    def draw(self) -> list[Any]:
        with self._own_generators():
            return [self._env.render("rgb_array", env).copy() for env in range(self.size)]

    def has(self, name: str) -> bool:
        return name == "render_mode" or hasattr(self._env.scenario, name)

    def get(self, name: str) -> Any:
        return self._render_mode if name == "render_mode" else getattr(self._env.scenario, name)

    def close(self) -> None:
        if self._env.viewer is not None:
            self._env.viewer.close()
            self._env.viewer = None

    def _see(self, observations: dict[str, Any], infos: dict[str, Any]) -> Seen:
        readers = self._readers.items()
        arrays = {agent: reader.read(observations[agent], self.size) for agent, reader in readers}
        return Seen(arrays, BatchInfo(infos, self.size))

    @contextmanager
    def _own_generators(self) -> Iterator[None]:
        """Give VMAS this batch's random numbers.

        All its envs share one state, so an evaluation would otherwise seed the training envs.
        """
        shared = Environment.vmas_random_state
        others = list(shared)
        shared[:] = self._generators
        try:
            yield
        finally:
            self._generators = list(shared)
            shared[:] = others


def _make(scenario: str, size: int, kwargs: dict[str, Any]) -> Any:
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "Scenario kwargs")  # VMAS only warns of unknown ones
        try:
            return vmas.make_env(
                scenario, size, seed=0, dict_spaces=True, terminated_truncated=True, **kwargs
            )
        except UserWarning as warning:
            unused = str(warning).partition(" This will")[0]
            raise InputError(f"Cannot make vmas/{scenario}: {unused}") from None
        except (TypeError, ValueError, AssertionError) as error:
            raise cannot_make(f"vmas/{scenario}", error) from error
