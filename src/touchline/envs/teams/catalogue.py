"""The ids of teams' envs: `pettingzoo/MODULE`, `mpe/TASK` and `football/SCENARIO`."""

from collections.abc import Callable
from functools import partial
from typing import Any

from touchline.envs.football.env import FootballEnv
from touchline.envs.football.installation import require_scenario
from touchline.envs.particles.factory import ParticleFactory
from touchline.envs.particles.tasks import TASKS
from touchline.errors import InputError, did_you_mean
from touchline.references import import_package

TURN_BASED = "Touchline needs agents that all act at once (PettingZoo's parallel API), so turn-based games are out."


def family_of(env_id: str) -> str | None:
    family, slash, _ = env_id.partition("/")
    return family if slash and family in ("football", "mpe", "pettingzoo") else None


def module_in(env_id: str) -> str | None:
    return env_id.partition("/")[2] if family_of(env_id) == "pettingzoo" else None


def team_ids() -> list[str]:
    return [f"mpe/{task}" for task in TASKS]


def team_factory(env_id: str) -> Callable[..., Any]:
    family, _, name = env_id.partition("/")
    if family == "football":
        require_scenario(name)
        return partial(FootballEnv, name)
    if family == "mpe":
        if name not in TASKS:
            hint = did_you_mean(env_id, team_ids()) or " mpe2's tasks are pettingzoo/mpe2.NAME."
            raise InputError(f"There is no env '{env_id}'; there are {', '.join(team_ids())}.{hint}")
        return ParticleFactory(name)
    module = import_package(name)
    if not hasattr(module, "parallel_env"):
        reason = f" {TURN_BASED}" if hasattr(module, "env") else ""
        raise InputError(f"Module '{name}' has no parallel_env().{reason}")
    return partial(_make_parallel, name)


def _make_parallel(module: str, /, **kwargs: Any) -> Any:
    try:
        return import_package(module).parallel_env(**kwargs)
    except (TypeError, ValueError, AssertionError, ImportError) as error:
        reason = TURN_BASED if "is_parallelizable" in str(error) else error
        raise InputError(f"Cannot make pettingzoo/{module}: {reason}") from error
