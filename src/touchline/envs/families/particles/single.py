"""One particle env, for playing, filming and wrapping."""

from typing import Any

import numpy as np
from gymnasium import spaces

from touchline.envs.families.particles.picture import draw_task
from touchline.envs.families.particles.world import Task
from touchline.envs.rendering.team_env import DrawnEnv


class ParticleEnv(DrawnEnv):
    """A task of one env, as a PettingZoo parallel env."""

    def __init__(self, name: str, task: Task, render_mode: str | None) -> None:
        super().__init__(name, render_mode)
        self.task = task
        self.possible_agents = list(task.agents)
        self.state_space = task.state_space()
        self._observation_spaces = self._by_agent(task.observation_spaces())
        self._action_spaces = self._by_agent(task.action_spaces())

    def observation_space(self, agent: str) -> spaces.Space:
        """Return the agent's observation space."""
        return self._observation_spaces[agent]

    def action_space(self, agent: str) -> spaces.Space:
        """Return the agent's action space."""
        return self._action_spaces[agent]

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        """Start an episode, and return the observations and infos by agent."""
        if seed is not None:
            self._generator = np.random.default_rng(seed)
        self.task.reset(0, self._generator)
        self.agents = list(self.possible_agents)
        self._steps = 0
        return self._observations(), self._infos()

    def step(self, actions: dict[str, Any]) -> Any:
        """Step on every agent's action. Only the time limit ends an episode."""
        self._require_running()
        self.task.step([np.asarray(actions[agent])[None] for agent in self.agents])
        self._steps += 1
        self._show()
        time_is_up = self._steps >= self.task.max_cycles
        if time_is_up:
            self.agents = []
        rewards = self._by_agent(self.task.rewards()[0].tolist())
        terminated = self._for_all(False)
        truncated = self._for_all(time_is_up)
        return self._observations(), rewards, terminated, truncated, self._infos()

    def state(self) -> np.ndarray:
        """Return all agents' observations joined, [size]."""
        return np.concatenate(self.task.observe(), 1)[0]

    def draw(self) -> np.ndarray:
        """Draw the plane in RGB, [height, width, 3]."""
        return draw_task(self.task)

    def _observations(self) -> dict[str, np.ndarray]:
        return self._by_agent(observations[0] for observations in self.task.observe())

    def _infos(self) -> dict[str, Any]:
        return {agent: {} for agent in self.possible_agents}
