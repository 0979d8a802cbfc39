"""Particle envs as one slice of a pool, stepped all at once. Their episodes begin and end together."""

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
    _returns: np.ndarray  # [env, agent]

    def __init__(self, task: Task, rows: range, seed: int, needs: Needs) -> None:
        self._task, self._rows, self._span = task, rows, slice(rows.start, rows.stop)
        pairs = zip(task.agents, task.observation_spaces(), task.action_spaces(), strict=True)
        groups = group_agents(
            {agent: Group((agent,), seen, done) for agent, seen, done in pairs}, needs.share_policy
        )
        self._layout = Layout(groups, True, task.state_space() if needs.state else None)
        self._each_alone = not needs.share_policy
        self._start(seed)

    def layouts(self) -> list[Layout]:
        return [self._layout] * len(self._rows)

    def bind(self, arrays: StepArrays) -> None:
        self._arrays, slots = arrays, arrays.slots()
        self._slots = [slots[agent] for agent in self._task.agents]
        for group in arrays.values():
            group.alive[self._span] = True
        self._write(last=False)

    def reset(self, seed: int | None) -> None:
        self._start(seed)
        self._write(last=False)

    def step(self, request: InfoRequest | None) -> Report:
        task, span = self._task, self._span
        task.step([group.actions[span, slot] for group, slot in self._slots])
        rewards = task.rewards()
        self._returns += rewards
        self._steps += 1
        self._arrays.ended[span] = ended = self._steps >= task.max_cycles
        for (group, slot), reward in zip(self._slots, rewards.T, strict=True):
            group.rewards[span, slot], group.truncated[span, slot] = reward, ended
        self._write(last=ended)
        report = Report(infos=self.infos() if request and request.gym_style else [])
        if request and request.steps:
            report.step_infos += self.infos()
        if ended:
            for row, returns in zip(self._rows, self._returns.tolist(), strict=True):
                by_agent = dict(zip(task.agents, returns, strict=True))
                report.episodes.append(team_episode(row, by_agent, self._steps, self._each_alone))
            if request and request.episodes:
                pairs = zip(report.episodes, self.infos(), strict=True)
                report.episodes = [replace(episode, info=info) for episode, info in pairs]
            for info, *views in zip(report.infos, *task.observe(), strict=False):
                info["final_obs"] = dict(zip(task.agents, views, strict=True))
                info["final_info"] = {agent: {} for agent in task.agents}
                info["final_shared_observation"] = np.concatenate(views)
            self.reset(None)
        return report

    def infos(self) -> list[dict[str, Any]]:
        return [{agent: {} for agent in self._task.agents} for _ in self._rows]

    def has(self, name: str) -> list[bool]:
        return [name == "render_mode"] * len(self._rows)

    def call(
        self, name: str, args: tuple[Any, ...], kwargs: dict[str, Any], limit: int | None = None
    ) -> list[Any]:
        if name != "render_mode":
            raise InputError(f"Batched particles have no method or attribute '{name}'.")
        return [None] * len(self._rows[:limit])

    def state_dict(self) -> list[dict[str, Any]]:
        arrays = {**self._task.arrays(), "returns": self._returns}
        return [
            {"generator": generator.bit_generator.state, "steps": self._steps}
            | {name: array[env].copy() for name, array in arrays.items()}
            for env, generator in enumerate(self._generators)
        ]

    def load_state_dict(self, states: list[dict[str, Any]]) -> list[bool]:
        for env, state in enumerate(states):
            self._generators[env].bit_generator.state, self._steps = (
                state["generator"],
                state["steps"],
            )
            for name, array in {**self._task.arrays(), "returns": self._returns}.items():
                array[env] = state[name]
        return [True] * len(self._rows)

    def close(self) -> None:
        """It holds nothing open."""

    def _start(self, seed: int | None) -> None:
        if seed is not None:
            self._generators = [np.random.default_rng(env_seed(seed, row)) for row in self._rows]
        for env, generator in enumerate(self._generators):
            self._task.reset(env, generator)
        self._steps, self._returns = 0, np.zeros(self._task.positions.shape[:2])

    def _write(self, last: bool) -> None:
        views = self._task.observe()
        for (group, slot), view in zip(self._slots, views, strict=True):
            (target,) = (group.last_observations if last else group.observations).values()
            target[self._span, slot] = view
        for target in (self._arrays.last_state if last else self._arrays.state).values():
            np.concatenate(views, 1, out=target[self._span])
