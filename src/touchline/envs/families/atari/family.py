"""The family of ale-py's games."""

from collections.abc import Callable, Container
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec

from touchline.base.references import import_package
from touchline.envs.families.gymnasium.family import Gymnasium
from touchline.envs.families.gymnasium.ids import look_up


class Atari(Gymnasium):
    """The ids in Gymnasium's registry that ale-py's emulator plays, such as `ALE/Pong-v5`."""

    name = "atari"
    usual_wrappers = ("touchline.envs.AtariWrapper",)

    def takes(self, env_id: str) -> bool:
        spec = look_up(env_id)
        return spec is not None and "AtariEnv" in str(spec.entry_point)

    def make(self, source: EnvSpec, kwargs: dict[str, Any]) -> gym.Env:
        ale_py = import_package("ale_py")
        # The first emulator would otherwise print a banner.
        ale_py.ALEInterface.setLoggerMode(ale_py.LoggerMode.Error)
        return super().make(source, kwargs)

    def is_slow(self, env_id: str) -> bool:
        return True

    def entry_key(self, entries: Container[str]) -> str:
        """Never fall back on `default`, which has none of the preprocessing. The Zoo does not."""
        return self.name

    def needs_sampling(self, env_name: str, has: Callable[[str], bool]) -> bool:
        return has("ale")
