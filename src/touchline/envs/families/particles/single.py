"""One particle env, for playing, filming and wrapping."""

from typing import Any

import cv2
import numpy as np
from gymnasium import spaces

from touchline.envs.families.particles.world import Task
from touchline.envs.rendering.drawn import DrawnEnv

_SIDE = 480
_NEAREST_EDGE = 1.4  # the view widens when anything goes further out
_LANDMARK_RADIUS = 0.05
_AGENT_COLOUR = (0.35, 0.35, 0.85)


class ParticleEnv(DrawnEnv):
    def __init__(self, name: str, task: Task, render_mode: str | None) -> None:
        super().__init__(name, render_mode)
        self.task = task
        self.possible_agents = list(task.agents)
        self.state_space = task.state_space()
        self._observation_spaces = self._for_each(task.observation_spaces())
        self._action_spaces = self._for_each(task.action_spaces())
        self._generator = np.random.default_rng()

    def observation_space(self, agent: str) -> spaces.Space:
        return self._observation_spaces[agent]

    def action_space(self, agent: str) -> spaces.Space:
        return self._action_spaces[agent]

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        if seed is not None:
            self._generator = np.random.default_rng(seed)
        self.task.reset(0, self._generator)
        self.agents, self._steps = list(self.possible_agents), 0
        return self._observations(), {agent: {} for agent in self.agents}

    def step(self, actions: dict[str, Any]) -> Any:
        self._require_running()
        self.task.step([np.asarray(actions[agent])[None] for agent in self.agents])
        self._steps += 1
        self._show()
        rewards, infos = (
            self._for_each(self.task.rewards()[0].tolist()),
            self._for_each({} for _ in self.agents),
        )
        if truncated := self._steps >= self.task.max_cycles:
            self.agents = []
        return self._observations(), rewards, self._for_all(False), self._for_all(truncated), infos

    def state(self) -> np.ndarray:
        return np.concatenate(self.task.observe(), 1)[0]

    def draw(self) -> np.ndarray:
        """An agent that has a goal wears its colour, and what an agent says is written on it."""
        task, picture = self.task, np.full((_SIDE, _SIDE, 3), 255, np.uint8)
        scale = _SIDE / 2 / max(_NEAREST_EDGE, np.abs(task.positions).max() + task.radius)

        def pixel(place: np.ndarray) -> tuple[int, int]:
            return round(_SIDE / 2 + place[0] * scale), round(_SIDE / 2 - place[1] * scale)

        def disc(place: np.ndarray, radius: float, colour: Any) -> None:
            cv2.circle(
                picture,
                pixel(place),
                round(radius * scale),
                [255 * c for c in colour],
                -1,
                cv2.LINE_AA,
            )

        colours: list[Any] = [_AGENT_COLOUR] * len(task.agents)
        for speaker, goal in enumerate(task.goals[0]):
            colours[1 - speaker] = (1 + task.palette[goal]) / 2
        for place, colour, message in zip(
            task.positions[0], colours, task.messages[0], strict=True
        ):
            disc(place, task.radius, colour)
            if message.any():
                corner = pixel(place + task.radius)
                cv2.putText(
                    picture, f"says {message.argmax()}", corner, 0, 0.5, (0, 0, 0), 1, cv2.LINE_AA
                )
        for index, place in enumerate(task.landmarks[0]):
            disc(place, _LANDMARK_RADIUS, task.palette[index % len(task.palette)])
        return picture

    def _observations(self) -> dict[str, np.ndarray]:
        return self._for_each(view[0] for view in self.task.observe())
