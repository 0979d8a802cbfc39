"""A picture of a particle task."""

from typing import Any

import numpy as np

from touchline.envs.families.particles.world import Task
from touchline.envs.rendering.drawing import draw_disc, draw_text

_SIDE = 480  # in pixels
_NEAREST_EDGE = 1.4  # the view widens when an agent goes further out
_LANDMARK_RADIUS = 0.05
_AGENT_COLOUR = (0.35, 0.35, 0.85)
_BLACK = (0, 0, 0)


def draw_task(task: Task) -> np.ndarray:
    """Draw the task's first env in RGB, [height, width, 3].

    An agent that has a goal wears its colour, and what an agent says is written beside it.
    """
    picture = np.full((_SIDE, _SIDE, 3), 255, np.uint8)
    edge = max(_NEAREST_EDGE, np.abs(task.positions).max() + task.radius)
    scale = _SIDE / 2 / edge

    def pixel(place: np.ndarray) -> tuple[int, int]:
        return round(_SIDE / 2 + place[0] * scale), round(_SIDE / 2 - place[1] * scale)

    def disc(place: np.ndarray, radius: float, colour: Any) -> None:
        draw_disc(picture, pixel(place), round(radius * scale), [255 * each for each in colour])

    agents = zip(task.positions[0], _agent_colours(task), task.messages[0], strict=True)
    for place, colour, message in agents:
        disc(place, task.radius, colour)
        if message.any():
            draw_text(picture, f"says {message.argmax()}", pixel(place + task.radius), 0.5, _BLACK)
    for index, place in enumerate(task.landmarks[0]):
        disc(place, _LANDMARK_RADIUS, task.palette[index % len(task.palette)])
    return picture


def _agent_colours(task: Task) -> list[Any]:
    """Return each agent's colour, from 0 to 1. A speaker's goal is that of the other agent."""
    colours: list[Any] = [_AGENT_COLOUR] * len(task.agents)
    for speaker, goal in enumerate(task.goals[0]):
        colours[1 - speaker] = (1 + task.palette[goal]) / 2
    return colours
