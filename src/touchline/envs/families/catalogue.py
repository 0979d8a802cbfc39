"""The ids of teams' envs: `pettingzoo/ID`, `pettingzoo/MODULE`, `mpe/TASK` and `football/SCENARIO`."""

from collections.abc import Callable
from functools import partial
from typing import Any

from touchline.base.errors import InputError, did_you_mean
from touchline.envs.families.football.env import FootballEnv
from touchline.envs.families.football.installation import require_scenario
from touchline.envs.families.particles.factory import ParticleFactory
from touchline.envs.families.particles.tasks import TASKS
from touchline.envs.families.pettingzoo_ids import is_registry_id, pettingzoo_factory


def family_of(env_id: str) -> str | None:
    family, slash, _ = env_id.partition("/")
    return family if slash and family in ("football", "mpe", "pettingzoo") else None


def module_in(env_id: str) -> str | None:
    """The module that the id names, if it names one."""
    name = env_id.partition("/")[2]
    return name if family_of(env_id) == "pettingzoo" and not is_registry_id(name) else None


def team_ids() -> list[str]:
    return [f"mpe/{task}" for task in TASKS]


def team_factory(env_id: str) -> Callable[..., Any]:
    family, _, name = env_id.partition("/")
    if family == "football":
        require_scenario(name)
        return partial(FootballEnv, name)
    if family == "mpe":
        if name not in TASKS:
            hint = did_you_mean(env_id, team_ids()) or " mpe2's tasks are pettingzoo/mpe/NAME-vN."
            raise InputError(
                f"There is no env '{env_id}'; there are {', '.join(team_ids())}.{hint}"
            )
        return ParticleFactory(name)
    return pettingzoo_factory(name)
