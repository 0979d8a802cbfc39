"""The engines of a process. One cannot be freed, and takes seconds to start, so they are kept."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Protocol

import numpy as np

from touchline.base.errors import InputError
from touchline.envs.families.football.installation import engine_module

USUAL_WIDTH = 1280  # of the 3D view, in pixels

_idle_engines: list[Any] = []
_drawing_engines: list["DrawingEngine"] = []  # there is at most one


class TakesTurns(Protocol):
    """A match that shares the drawing engine."""

    def step_aside(self) -> None:
        """Keep what the engine holds, as another match is about to use it."""


class DrawingEngine:
    """The engine that draws the 3D view. A process can have only one, so matches take turns."""

    def __init__(self, width: int) -> None:
        self.width = width
        self._height = width * 9 // 16
        self.engine = _start_engine(True, width, self._height)
        self.user: TakesTurns | None = None

    @contextmanager
    def drawing(self) -> Iterator[None]:
        """Let the engine draw for a while. Left on, it would draw every step of a stoppage."""
        self.engine.game_config.render = True
        yield
        self.engine.game_config.render = False

    def draw(self) -> np.ndarray:
        """Draw the engine's state in RGB, [height, width, 3]."""
        with self.drawing():
            self.engine.render(True)
            pixels = np.frombuffer(self.engine.get_frame(), np.uint8)
        upside_down = pixels.reshape(self._height, self.width, 3)
        return upside_down[::-1].copy()


def drawing_engine(width: int) -> DrawingEngine:
    """Return the process's drawing engine, and start it if there is none."""
    if not _drawing_engines:
        _drawing_engines.append(DrawingEngine(width))
    (found,) = _drawing_engines
    if found.width != width:
        raise InputError(
            f"This process already draws football {found.width} pixels wide, and cannot change "
            f"render_resolution_x to {width}."
        )
    return found


def take_engine() -> Any:
    """Return an idle engine that does not draw, or else start one."""
    if _idle_engines:
        return _idle_engines.pop()
    return _start_engine(False, USUAL_WIDTH, USUAL_WIDTH * 9 // 16)


def hand_on(engine: Any) -> None:
    """Keep an engine that `take_engine` gave, for a later match."""
    _idle_engines.append(engine)


def _start_engine(draws: bool, width: int, height: int) -> Any:
    engine = engine_module().GameEnv()
    engine.game_config.render = draws
    engine.game_config.render_resolution_x = width
    engine.game_config.render_resolution_y = height
    engine.start_game()
    engine.game_config.render = False
    return engine
