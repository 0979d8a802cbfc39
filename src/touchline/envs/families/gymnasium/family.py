"""The family of every id in Gymnasium's registry that no other family takes."""

from collections.abc import Callable, Container
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec

from touchline.envs.families.gymnasium.ids import find_spec, look_up
from touchline.envs.families.gymnasium.making import make_registered, simulator_of, vector_maker
from touchline.envs.families.protocol import Family, MakeVector


class Gymnasium(Family):
    """The ids `Name-v0` and `module:Name-v0`."""

    name = "gymnasium"

    def takes(self, env_id: str) -> bool:
        return look_up(env_id) is not None

    def find(self, env_id: str) -> EnvSpec:
        return find_spec(env_id)

    def make(self, source: EnvSpec, kwargs: dict[str, Any]) -> gym.Env:
        return make_registered(source, kwargs)

    def vector_source(self, env_id: str, is_native: bool) -> MakeVector | None:
        spec = find_spec(env_id)
        if is_native or spec.entry_point is None:
            return vector_maker(spec)
        return None

    def is_slow(self, env_id: str) -> bool:
        return simulator_of(find_spec(env_id)) is not None

    def entry_key(self, entries: Container[str]) -> str:
        return "default"

    def needs_sampling(self, env_name: str, has: Callable[[str], bool]) -> bool:
        return "MiniGrid" in env_name

    def modules_in(self, env_id: str) -> list[str]:
        module = env_id.rpartition(":")[0]
        return [module] if module else []
