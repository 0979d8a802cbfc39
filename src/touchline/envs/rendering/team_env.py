"""What Touchline's own parallel envs share: they draw a picture, and may show it in a window."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any

import numpy as np
from pettingzoo import ParallelEnv

from touchline.base.errors import InputError
from touchline.envs.rendering.window import Window

_FPS = 10
RENDER_MODES = ("human", "rgb_array")


def require_render_mode(render_mode: str | None) -> None:
    """Refuse a mode in which Touchline's own envs do not draw."""
    if render_mode is not None and render_mode not in RENDER_MODES:
        raise InputError(f"render_mode must be human or rgb_array, not {render_mode!r}.")


class DrawnEnv(ParallelEnv, ABC):
    """A parallel env that gets both render modes from its `draw`."""

    def __init__(self, name: str, render_mode: str | None) -> None:
        require_render_mode(render_mode)
        self.metadata = {"name": name, "render_modes": list(RENDER_MODES), "render_fps": _FPS}
        self.render_mode = render_mode
        self.agents: list[str] = []
        self._generator = np.random.default_rng()
        self._window = Window(name, _FPS) if render_mode == "human" else None

    @property
    def np_random(self) -> np.random.Generator:
        """The env's generator, under the name by which SuperSuit's wrappers look for it."""
        return self._generator

    @abstractmethod
    def draw(self) -> np.ndarray:
        """Draw the env in RGB, [height, width, 3]."""

    def render(self) -> np.ndarray | None:
        """Return the picture in the mode `rgb_array`. In the mode `human`, each step shows it."""
        return self.draw() if self.render_mode == "rgb_array" else None

    def close(self) -> None:
        """Close the window, if there is one."""
        if self._window is not None:
            self._window.close()

    def _show(self) -> None:
        if self._window is not None:
            self._window.show(self.draw())

    def _by_agent(self, values: Iterable[Any]) -> dict[str, Any]:
        """Pair the agents with one value each."""
        return dict(zip(self.possible_agents, values, strict=True))

    def _for_all(self, value: Any) -> dict[str, Any]:
        """Give every agent the same value."""
        return dict.fromkeys(self.possible_agents, value)

    def _require_running(self) -> None:
        if not self.agents:
            raise InputError("No episode is running: call reset().")
