"""Particle envs as one slice of a pool. They step together, and their episodes end together."""

from dataclasses import replace
from typing import Any

import numpy as np

from touchline.base.errors import InputError
from touchline.base.global_generators import env_seed
from touchline.envs.adapters.team_scoring import team_episode
from touchline.envs.families.particles.world import Task
from touchline.envs.format.grouping import group_agents
from touchline.envs.format.infos import InfoRequest
from touchline.envs.format.step_format import Group, Layout, Needs, Report, StepArrays


class ParticleSlice:
    """A `Slice` whose envs are the rows of one task's arrays."""

    _generators: list[np.random.Generator]  # one for each env
    _returns: np.ndarray  # of the running episodes, [env, agent]
    _steps: int  # of the running episodes

    def __init__(self, task: Task, rows: range, seed: int, needs: Needs) -> None:
        self._task = task
        self._rows = rows
        self._span = slice(rows.start, rows.stop)
        self._layout = _layout_of(task, needs)
        self._needs = needs
        self._start_episodes(seed)

    def layouts(self) -> list[Layout]:
        """Return each env's groups and spaces."""
        return [self._layout] * len(self._rows)

    def bind(self, arrays: StepArrays) -> None:
        """Keep the pool's arrays, and write the first observations. Every agent is always alive."""
        self._arrays = arrays
        slots = arrays.slots()
        self._slots = [slots[agent] for agent in self._task.agents]
        for group in arrays.values():
            group.alive[self._span] = True
        self._write_observations(last=False)

    def reset(self, seed: int | None) -> None:
        """Start new episodes, and write their first observations."""
        self._start_episodes(seed)
        self._write_observations(last=False)

    def step(self, request: InfoRequest | None) -> Report:
        """Step every env on the actions in the arrays, and reset them all at the time limit."""
        task = self._task
        span = self._span
        task.step([group.actions[span, slot] for group, slot in self._slots])
        rewards = task.rewards()
        self._returns += rewards
        self._steps += 1
        ended = self._steps >= task.max_cycles

        self._arrays.ended[span] = ended
        for (group, slot), reward in zip(self._slots, rewards.T, strict=True):
            group.rewards[span, slot] = reward
            group.truncated[span, slot] = ended
        self._write_observations(last=ended)

        report = Report()
        if request and request.gym_style:
            report.infos = self._final_infos() if ended else self.infos()
        if request and request.steps:
            report.step_infos += self.infos()
        if ended:
            self._report_episodes(report, with_infos=bool(request and request.episodes))
            self.reset(None)
        return report

    def infos(self) -> list[dict[str, Any]]:
        """Return each env's info, which is empty for every agent."""
        return [self._empty_info() for _ in self._rows]

    def has(self, name: str) -> list[bool]:
        """Say whether each env has an attribute. The only one is `render_mode`."""
        return [name == "render_mode"] * len(self._rows)

    def call(
        self, name: str, args: tuple[Any, ...], kwargs: dict[str, Any], limit: int | None = None
    ) -> list[Any]:
        """Read `render_mode`, which is None, and refuse any other name."""
        if name != "render_mode":
            raise InputError(f"Batched particles have no method or attribute '{name}'.")
        return [None] * len(self._rows[:limit])

    def state_dict(self) -> list[dict[str, Any]]:
        """Return each env's generator, its step count, and its row of every array."""
        arrays = self._state_arrays()
        states = []
        for env, generator in enumerate(self._generators):
            rows = {name: array[env].copy() for name, array in arrays.items()}
            states.append({"generator": generator.bit_generator.state, "steps": self._steps} | rows)
        return states

    def load_state_dict(self, states: list[dict[str, Any]]) -> list[bool]:
        """Restore each env. All come back exactly."""
        arrays = self._state_arrays()
        for env, state in enumerate(states):
            self._generators[env].bit_generator.state = state["generator"]
            self._steps = state["steps"]
            for name, array in arrays.items():
                array[env] = state[name]
        return [True] * len(self._rows)

    def close(self) -> None:
        """Do nothing, as the slice holds nothing open."""

    def _start_episodes(self, seed: int | None) -> None:
        if seed is not None:
            self._generators = [np.random.default_rng(env_seed(seed, row)) for row in self._rows]
        self._start_from(self._generators)

    def _start_from(self, generators: list[np.random.Generator]) -> None:
        """Start an episode in each env, with the places that its generator draws."""
        for env, generator in enumerate(generators):
            self._task.reset(env, generator)
        self._steps = 0
        self._returns = np.zeros((len(self._rows), len(self._task.agents)))

    def _write_observations(self, last: bool) -> None:
        """Write the observations and the state, to act on or as the `last` of an episode."""
        observations = self._task.observe()
        for (group, slot), observation in zip(self._slots, observations, strict=True):
            (target,) = (group.last_observations if last else group.observations).values()
            target[self._span, slot] = observation
        state = self._arrays.last_state if last else self._arrays.state
        for target in state.values():  # there is none unless a critic needs it
            np.concatenate(observations, 1, out=target[self._span])

    def _report_episodes(self, report: Report, with_infos: bool) -> None:
        for row, returns in zip(self._rows, self._returns.tolist(), strict=True):
            by_agent = dict(zip(self._task.agents, returns, strict=True))
            episode = team_episode(row, by_agent, self._steps, self._needs)
            if with_infos:
                episode = replace(episode, info=self._empty_info())
            report.episodes.append(episode)

    def _final_infos(self) -> list[dict[str, Any]]:
        """Return each env's info as `Pool.step` gives it at the end of an episode."""
        infos = self.infos()
        by_env = zip(*self._task.observe(), strict=True)
        for info, observations in zip(infos, by_env, strict=True):
            info["final_obs"] = dict(zip(self._task.agents, observations, strict=True))
            info["final_info"] = self._empty_info()
            info["final_shared_observation"] = np.concatenate(observations)
        return infos

    def _empty_info(self) -> dict[str, Any]:
        return {agent: {} for agent in self._task.agents}

    def _state_arrays(self) -> dict[str, np.ndarray]:
        return self._task.arrays() | {"returns": self._returns}


def _layout_of(task: Task, needs: Needs) -> Layout:
    spaces = zip(task.agents, task.observation_spaces(), task.action_spaces(), strict=True)
    singles = {
        agent: Group((agent,), observation_space, action_space)
        for agent, observation_space, action_space in spaces
    }
    groups = group_agents(singles, needs.share_policy, needs.sides)
    if not needs.state:
        return Layout(groups, is_team=True)
    return Layout(groups, is_team=True, state_space=task.state_space(), joined_agents=task.agents)
