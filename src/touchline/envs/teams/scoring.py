"""A team's score: the mean of the returns of the agents that took part."""

from collections.abc import Mapping
from statistics import fmean
from typing import Any

import numpy as np
from pettingzoo import ParallelEnv
from pettingzoo.utils import BaseParallelWrapper

from touchline.envs.step_format import Episode
from touchline.envs.teams.grouping import role_of


def team_episode(
    row: int, returns: Mapping[str, float], length: int, each_alone: bool, success: bool | None = None
) -> Episode:
    """With `each_alone`, as when policies are separate, every agent is a role of its own."""
    roles: dict[str, list[float]] = {}
    for agent, value in returns.items():
        roles.setdefault(agent if each_alone else role_of(agent), []).append(value)
    by_role = {role: fmean(values) for role, values in roles.items()} if len(roles) > 1 else None
    return Episode(row, fmean(returns.values()), length, success, by_role)


class TeamScorecard:
    def __init__(self) -> None:
        self.returns: dict[str, float] = {}
        self.length = 0

    @property
    def reward(self) -> float:
        return fmean(self.returns.values()) if self.returns else 0.0


class TeamScored(BaseParallelWrapper):
    """Keeps a scorecard of the env inside it."""

    def __init__(self, env: ParallelEnv) -> None:
        super().__init__(env)
        self.scorecard = TeamScorecard()

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        self.scorecard.returns, self.scorecard.length = {}, 0
        return self.env.reset(seed=seed, options=options)

    def step(self, actions: dict[Any, Any]) -> Any:
        returns = self.scorecard.returns
        for agent in actions:
            returns.setdefault(str(agent), 0.0)
        observations, given, *rest = self.env.step(actions)
        rewards = {agent: float(np.asarray(reward).item()) for agent, reward in given.items()}
        for agent, reward in rewards.items():
            if reward:  # some envs list a 0 for agents that never appear
                returns[str(agent)] = returns.get(str(agent), 0.0) + reward
        self.scorecard.length += 1
        return observations, rewards, *rest

    def state_dict(self) -> dict[str, Any]:
        return {"returns": dict(self.scorecard.returns), "length": self.scorecard.length}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.scorecard.returns, self.scorecard.length = dict(state["returns"]), state["length"]
