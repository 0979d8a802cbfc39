"""Runs one of gfootball's scenario files, which describe a match by calling the methods of a builder."""

from typing import Any

from touchline.envs.families.football.installation import engine_module, scenario_module


class _Builder:
    """Its methods' names are those that scenario files call."""

    def __init__(self, episode: int) -> None:
        self._engine, self._episode = engine_module(), episode
        self._config = self._engine.ScenarioConfig.make()
        self._players = self._config.left_team

    def config(self) -> Any:
        return self._config

    def EpisodeNumber(self) -> int:
        return self._episode

    def SetTeam(self, team: Any) -> None:
        self._players = (
            self._config.left_team
            if team == self._engine.e_Team.e_Left
            else self._config.right_team
        )

    def AddPlayer(
        self, x: float, y: float, role: Any, lazy: bool = False, controllable: bool = True
    ) -> None:
        self._players.append(self._engine.FormationEntry(x, y, role, lazy, controllable))

    def SetBallPosition(self, ball_x: float, ball_y: float) -> None:
        self._config.ball_position[0], self._config.ball_position[1] = ball_x, ball_y


def scenario_config(name: str, agents: int, seed: int) -> Any:
    """The engine's description of one episode. The seed decides all of it, down to who kicks off."""
    engine, builder = engine_module(), _Builder(episode=seed // 2)
    scenario_module(name).build_scenario(builder)
    config = builder.config()
    for team in (config.left_team, config.right_team):
        if not len(team):  # the engine needs someone on each side
            team.append(
                engine.FormationEntry(-1.0, 0.42, engine.e_PlayerRole.e_PlayerRole_GK, True, True)
            )
    config.left_agents = agents
    if not config.deterministic:
        config.game_engine_random_seed, config.reverse_team_processing = seed, bool(seed % 2)
    return config
