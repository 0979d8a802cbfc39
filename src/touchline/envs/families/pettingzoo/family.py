"""The family of PettingZoo's envs, parallel or turn-based."""

import re
from collections.abc import Callable
from typing import Any

from touchline.envs.families.protocol import Family

_PREFIX = "pettingzoo/"


class PettingZoo(Family):
    """The ids `pettingzoo/ID`, from PettingZoo's registry, and `pettingzoo/MODULE`."""

    name = "pettingzoo"

    def find(self, env_id: str) -> Callable[..., Any]:
        from touchline.envs.families.pettingzoo.ids import module_factory, registered_factory

        name = env_id.removeprefix(_PREFIX)
        return registered_factory(name) if _is_registry_id(name) else module_factory(name)

    def modules_in(self, env_id: str) -> list[str]:
        name = env_id.removeprefix(_PREFIX)
        names_a_module = env_id.startswith(_PREFIX) and not _is_registry_id(name)
        return [name] if names_a_module else []


def _is_registry_id(name: str) -> bool:
    """Tell an id from a module's name: only an id has a namespace or a `-v` version."""
    return "/" in name or re.search(r"-v\d+$", name) is not None
