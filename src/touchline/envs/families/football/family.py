"""The family of football's scenarios."""

from collections.abc import Callable
from functools import partial
from typing import Any

from touchline.envs.families.football.installation import is_own_scenario, require_scenario
from touchline.envs.families.protocol import Family, call_factory


class Football(Family):
    """The ids `football/SCENARIO`, and `football/MODULE.SCENARIO` for a user's own."""

    name = "football"

    def find(self, env_id: str) -> Callable[..., Any]:
        scenario = env_id.removeprefix("football/")
        require_scenario(scenario)
        return partial(_make_env, scenario)

    def with_all_sides(self, env_id: str, kwargs: dict[str, Any]) -> dict[str, Any]:
        return {"both_sides": True} | kwargs

    def modules_called_in(self, env_id: str) -> list[str]:
        scenario = env_id.removeprefix("football/")
        is_a_users = env_id.startswith("football/") and is_own_scenario(scenario)
        return [scenario] if is_a_users else []


def _make_env(scenario: str, /, **kwargs: Any) -> Any:
    from touchline.envs.families.football.env import FootballEnv

    return call_factory(partial(FootballEnv, scenario), kwargs)
