"""The envs of lbforaging and rware as teams, scored as their field scores them."""

from abc import ABC, abstractmethod
from typing import Any

import gymnasium as gym
import numpy as np

from touchline.base.errors import InputError
from touchline.envs.adapters.listed_team import TupleTeam
from touchline.envs.families.gridworlds import pictures
from touchline.envs.rendering.team_env import RENDER_MODES, require_render_mode
from touchline.envs.rendering.window import Window

_FPS = 5


class GridTeam(TupleTeam, ABC):
    """A gridworld that reports its time limit as termination, which this turns into truncation.

    Args:
        env: The package's env.
        render_mode: `human` or `rgb_array`. Touchline draws the picture, which needs no OpenGL.
        time_limit_ends: Whether to leave the time limit a termination, as EPyMARL does.
    """

    adds_returns = True  # published scores are the sum over agents, and not their mean

    def __init__(
        self, env: gym.Env, render_mode: str | None = None, time_limit_ends: bool = False
    ) -> None:
        require_render_mode(render_mode)
        if not isinstance(time_limit_ends, bool):
            raise InputError(f"time_limit_ends must be true or false, not {time_limit_ends!r}.")
        super().__init__(env)
        self.metadata = {"render_modes": list(RENDER_MODES), "render_fps": _FPS}
        self.render_mode = render_mode
        self._world: Any = env.unwrapped
        self._time_limit_ends = time_limit_ends
        self._window = Window(type(self._world).__name__, _FPS) if render_mode == "human" else None

    @abstractmethod
    def draw(self) -> np.ndarray:
        """Draw the env in RGB, [height, width, 3]."""

    @abstractmethod
    def is_out_of_time(self) -> bool:
        """Say whether an episode that has ended would have gone on but for the time limit."""

    def render(self) -> np.ndarray | None:
        """Return the picture in the mode `rgb_array`. In the mode `human`, each step shows it."""
        return self.draw() if self.render_mode == "rgb_array" else None

    def close(self) -> None:
        """Close the env, and the window if there is one."""
        super().close()
        if self._window is not None:
            self._window.close()

    def _step_env(self, actions: tuple[Any, ...]) -> Any:
        observations, rewards, terminated, truncated, info = self.env.step(actions)
        if terminated and not self._time_limit_ends and self.is_out_of_time():
            terminated, truncated = False, True
        if self._window is not None:
            self._window.show(self.draw())
        return observations, rewards, terminated, truncated, info


class Foraging(GridTeam):
    """Level-based foraging. An episode is a success if all the food is eaten."""

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        """Start an episode that follows from the seed alone, so that it can be replayed."""
        # lbforaging places no player where another stood when the last episode ended.
        for player in self._world.players:
            player.position = None
        return super().reset(seed, options)

    def draw(self) -> np.ndarray:
        """Draw the players and the food, each with its level."""
        return pictures.draw_foraging(self._world)

    def is_out_of_time(self) -> bool:
        """Say whether food is left."""
        return bool(self._world.field.any())

    def _step_env(self, actions: tuple[Any, ...]) -> Any:
        observations, rewards, terminated, truncated, info = super()._step_env(actions)
        if terminated or truncated:
            info = {**info, "is_success": not self.is_out_of_time()}
        return observations, rewards, terminated, truncated, info


class Warehouse(GridTeam):
    """The robot warehouse, whose work never ends."""

    def draw(self) -> np.ndarray:
        """Draw the goals, the shelves and the robots."""
        return pictures.draw_warehouse(self._world)

    def is_out_of_time(self) -> bool:
        """Say yes, as rware ends an episode only after so many steps, or so many idle ones."""
        return True


TEAMS: dict[str, type[GridTeam]] = {"lbforaging": Foraging, "rware": Warehouse}


def gridworld_team(env: gym.Env) -> GridTeam | None:
    """Return the team of an env that is lbforaging's or rware's, and else None."""
    packages = (kind.__module__.partition(".")[0] for kind in type(env.unwrapped).__mro__)
    package = next((package for package in packages if package in TEAMS), None)
    if package is None:
        return None
    render_mode = env.unwrapped.render_mode
    env.unwrapped.render_mode = None  # it would open a window of its own
    return TEAMS[package](env, render_mode)
