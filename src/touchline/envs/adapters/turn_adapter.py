"""A PettingZoo AEC env in the step format. A step is one move, by the one agent that is `alive`."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from pettingzoo import AECEnv

from touchline.envs.adapters.team_adapter import TeamAdapter
from touchline.envs.adapters.turn_scoring import is_done, table_of
from touchline.envs.format.misfit import Misfit
from touchline.envs.format.step_format import Group, Needs

ByAgent = dict[Any, Any]
_SEEDS = 2**31  # OpenSpiel's games, such as Hanabi, take no larger one


class TurnAdapter(TeamAdapter):
    """Moves data between one game and its row of the arrays.

    A waiting agent's row is blank, but it gets its rewards, its flags and its last observation in
    the step in which they come.
    """

    def __init__(self, env: AECEnv, row: int, seed: int, needs: Needs) -> None:
        super().__init__(_MoveByMove(env), row, seed, needs)

    def _leaving(
        self, acted: list[Any], terminations: Mapping[Any, Any], truncations: Mapping[Any, Any]
    ) -> list[Any]:
        return list(terminations)

    def _group_of_one(self, agent: Any) -> Group:
        return replace(super()._group_of_one(agent), takes_turns=True)


class _MoveByMove:
    """Gives a game the methods of a parallel env, whose `agents` are the one that is to move.

    A step has flags only for the agents that leave in it, and observations for those and the mover.
    """

    def __init__(self, game: AECEnv) -> None:
        self._game = game
        self._table = table_of(game)
        self.agents: list[Any] = []

    def __getattr__(self, name: str) -> Any:
        return getattr(self._game, name)

    def reset(self, seed: int) -> tuple[ByAgent, ByAgent]:
        if seed >= _SEEDS:  # an evaluation's may be. Hashed, it stays apart from training's
            seed = int(np.random.default_rng(seed).integers(_SEEDS))
        self._game.reset(seed=seed)
        observations, _, _, infos = self._go_to_next_move()
        return observations, infos

    def step(self, actions: ByAgent) -> tuple[ByAgent, ByAgent, ByAgent, ByAgent, ByAgent]:
        (action,) = actions.values()
        self._game.step(action)
        rewards = dict(self._table.rewards)  # a leaving agent's pass would clear them
        observations, terminations, truncations, infos = self._go_to_next_move()
        return observations, rewards, terminations, truncations, infos

    def _go_to_next_move(self) -> tuple[ByAgent, ByAgent, ByAgent, ByAgent]:
        """See off the agents that are done. Return observations, both kinds of flag, and infos."""
        game = self._game
        table = self._table
        observations: ByAgent = {}
        terminations: ByAgent = {}
        truncations: ByAgent = {}
        infos = dict(table.infos)

        def look(agent: Any) -> None:
            observation = game.observe(agent)
            if observation is not None:
                observations[agent] = observation
            infos[agent] = table.infos.get(agent, {})

        def see_off(agent: Any) -> None:
            look(agent)
            terminations[agent] = table.terminations[agent]
            truncations[agent] = table.truncations[agent]

        self.agents = []
        while table.agents:
            agent = table.agent_selection
            if agent in terminations:
                raise Misfit(
                    f"Agent '{agent}' is done, and is selected again after its step(None). "
                    "The env's step() must call _was_dead_step(action) for such an agent."
                )
            if not is_done(table, agent):
                look(agent)
                self.agents = [agent]
                break
            if all(is_done(table, each) for each in table.agents):
                # Nobody passes, so that state() and render() still find all agents.
                for each in table.agents:
                    see_off(each)
                break
            see_off(agent)
            game.step(None)
        return observations, terminations, truncations, infos
