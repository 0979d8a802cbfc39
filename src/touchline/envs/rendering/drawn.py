"""What Touchline's own parallel envs share: they draw a picture, and may show it in a window."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from pettingzoo import ParallelEnv

from touchline.base.errors import InputError
from touchline.envs.rendering.window import Window

_FPS = 10


class DrawnEnv(ParallelEnv, ABC):
    def __init__(self, name: str, render_mode: str | None) -> None:
        self.metadata = {"name": name, "render_modes": ["human", "rgb_array"], "render_fps": _FPS}
        if render_mode not in (None, "human", "rgb_array"):
            raise InputError(f"render_mode must be human or rgb_array, not {render_mode!r}.")
        self.render_mode = render_mode
        self.agents: list[str] = []
        self._window = Window(name, _FPS) if render_mode == "human" else None

    @abstractmethod
    def draw(self) -> np.ndarray:
        """RGB, [height, width, 3]."""

    def render(self) -> np.ndarray | None:
        return self.draw() if self.render_mode == "rgb_array" else None

    def close(self) -> None:
        if self._window is not None:
            self._window.close()

    def _show(self) -> None:
        if self._window is not None:
            self._window.show(self.draw())

    def _for_each(self, values: Any) -> dict[str, Any]:
        return dict(zip(self.possible_agents, values, strict=True))

    def _for_all(self, value: Any) -> dict[str, Any]:
        return dict.fromkeys(self.possible_agents, value)

    def _require_running(self) -> None:
        if not self.agents:
            raise InputError("No episode is running: call reset().")
