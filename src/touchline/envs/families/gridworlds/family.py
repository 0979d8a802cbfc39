"""The families of lbforaging's and rware's ids."""

from collections.abc import Container
from typing import Any

from gymnasium.envs.registration import EnvSpec

from touchline.envs.families.gymnasium.family import Gymnasium
from touchline.envs.families.gymnasium.ids import look_up


class Gridworld(Gymnasium):
    """The ids in Gymnasium's registry whose env is of the package `name`."""

    def __init__(self, name: str) -> None:
        self.name = name

    def takes(self, env_id: str) -> bool:
        spec = look_up(env_id)
        return spec is not None and str(spec.entry_point).startswith(f"{self.name}.")

    def make(self, source: EnvSpec, kwargs: dict[str, Any]) -> Any:
        from touchline.envs.families.gridworlds.teams import TEAMS

        # These are for Touchline's wrapper. The env's own pictures would need OpenGL.
        own = {key: kwargs[key] for key in ("render_mode", "time_limit_ends") if key in kwargs}
        others = {key: value for key, value in kwargs.items() if key not in own}
        return TEAMS[self.name](super().make(source, others), **own)

    def is_slow(self, env_id: str) -> bool:
        return True

    def entry_key(self, entries: Container[str]) -> str:
        return self.name if self.name in entries else "default"
