"""Runs a scenario, gfootball's or a user's, which describes a match by calling a builder."""

import math
from typing import Any

from touchline.base import seeds
from touchline.base.errors import InputError
from touchline.envs.families.football.installation import (
    build_function,
    engine_module,
    is_own_scenario,
)

_TEAM_SIZE = 11
_FARTHEST = (1.1, 0.5)  # in x and in y. A set piece is taken from just off the pitch


def scenario_config(name: str, n_agents: int, seed: int, n_right: int = 0) -> Any:
    """Return the engine's description of one episode. The seed even decides who kicks off."""
    engine = engine_module()
    builder = _Builder(episode=seed // 2)
    build = build_function(name)
    config = builder.config()
    if is_own_scenario(name):
        with seeds.borrowing_globals(seed):  # it may place the players at random
            build(builder)
        _require_playable(name, config)
    else:
        build(builder)
    for team in (config.left_team, config.right_team):
        if len(team) == 0:  # the engine needs someone on each side, so a keeper stands in a corner
            keeper = engine.e_PlayerRole.e_PlayerRole_GK
            team.append(engine.FormationEntry(-1.0, 0.42, keeper, True, True))
    config.left_agents = n_agents
    config.right_agents = n_right
    if not config.deterministic:
        config.game_engine_random_seed = seed
        config.reverse_team_processing = bool(seed % 2)
    return config


def _require_playable(name: str, config: Any) -> None:
    """Refuse what the engine would ignore, or would answer by ending the process."""
    fault = None
    keeper = engine_module().e_PlayerRole.e_PlayerRole_GK
    if vars(config):  # the engine's own fields are not kept there
        fault = f"sets {', '.join(vars(config))}, which builder.config() does not have"
    elif max(len(config.left_team), len(config.right_team)) > _TEAM_SIZE:
        fault = f"has more than {_TEAM_SIZE} players in a team"
    elif any(
        len(team) and team[0].role != keeper for team in (config.left_team, config.right_team)
    ):
        fault = "has a team whose first player is not its keeper, e_PlayerRole_GK"
    elif len(config.left_team) and not config.controllable_left_players:
        fault = "has no controllable player in the left team"
    elif config.game_duration < 1:
        fault = "needs a game_duration of 1 or more"
    if fault is not None:
        raise InputError(f"The scenario {name} {fault}.")


def _require_on_the_pitch(what: str, x: float, y: float) -> None:
    if not (math.fabs(x) <= _FARTHEST[0] and math.fabs(y) <= _FARTHEST[1]):
        raise InputError(
            f"The scenario puts {what} at ({x}, {y}). "
            "The pitch has x from -1 to 1, and y from -0.42 to 0.42."
        )


class _Builder:
    """Collects what a scenario file says. Its methods have the names that those files call."""

    def __init__(self, episode: int) -> None:
        self._engine = engine_module()
        self._episode = episode
        self._config = self._engine.ScenarioConfig.make()
        self._players = self._config.left_team

    def config(self) -> Any:
        return self._config

    def EpisodeNumber(self) -> int:
        return self._episode

    def SetTeam(self, team: Any) -> None:
        is_left = team == self._engine.e_Team.e_Left
        self._players = self._config.left_team if is_left else self._config.right_team

    def AddPlayer(
        self, x: float, y: float, role: Any, lazy: bool = False, controllable: bool = True
    ) -> None:
        _require_on_the_pitch("a player", x, y)
        self._players.append(self._engine.FormationEntry(x, y, role, lazy, controllable))

    def SetBallPosition(self, ball_x: float, ball_y: float) -> None:
        _require_on_the_pitch("the ball", ball_x, ball_y)
        self._config.ball_position[0] = ball_x
        self._config.ball_position[1] = ball_y
