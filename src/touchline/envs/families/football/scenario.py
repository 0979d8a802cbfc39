"""Runs one of gfootball's scenario files, which describe a match by calling a builder."""

from typing import Any

from touchline.envs.families.football.installation import engine_module, scenario_module


def scenario_config(name: str, n_agents: int, seed: int) -> Any:
    """Return the engine's description of one episode. The seed even decides who kicks off."""
    engine = engine_module()
    builder = _Builder(episode=seed // 2)
    scenario_module(name).build_scenario(builder)
    config = builder.config()
    for team in (config.left_team, config.right_team):
        if len(team) == 0:  # the engine needs someone on each side, so a keeper stands in a corner
            keeper = engine.e_PlayerRole.e_PlayerRole_GK
            team.append(engine.FormationEntry(-1.0, 0.42, keeper, True, True))
    config.left_agents = n_agents
    if not config.deterministic:
        config.game_engine_random_seed = seed
        config.reverse_team_processing = bool(seed % 2)
    return config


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
        self._players.append(self._engine.FormationEntry(x, y, role, lazy, controllable))

    def SetBallPosition(self, ball_x: float, ball_y: float) -> None:
        self._config.ball_position[0] = ball_x
        self._config.ball_position[1] = ball_y
