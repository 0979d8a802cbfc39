"""The family of football's scenarios."""

from collections.abc import Callable
from functools import partial
from typing import Any

from touchline.envs.families.football.installation import require_scenario
from touchline.envs.families.protocol import Family, call_factory


class Football(Family):
    """The ids `football/SCENARIO`."""

    name = "football"

    def find(self, env_id: str) -> Callable[..., Any]:
        scenario = env_id.removeprefix("football/")
        require_scenario(scenario)
        return partial(_make_env, scenario)


def _make_env(scenario: str, /, **kwargs: Any) -> Any:
    from touchline.envs.families.football.env import FootballEnv

    return call_factory(partial(FootballEnv, scenario), kwargs)
