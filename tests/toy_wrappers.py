"""Wrappers of teams, and wrappers that are functions. Workers import this, so it has no torch."""

import gymnasium as gym
from pettingzoo.utils import BaseParallelWrapper


class Recast(BaseParallelWrapper):
    """Shows the agents in `names` under their new names, and plays action 0 for the others."""

    def __init__(self, env, names):
        super().__init__(env)
        self._shown_as = names
        self._inner = {shown: inner for inner, shown in names.items()}
        self.possible_agents = list(self._inner)

    @property
    def agents(self):
        return [self._shown_as[agent] for agent in self.env.agents if agent in self._shown_as]

    def observation_space(self, agent):
        return self.env.observation_space(self._inner[agent])

    def action_space(self, agent):
        return self.env.action_space(self._inner[agent])

    def reset(self, seed=None, options=None):
        return self._shown(self.env.reset(seed=seed, options=options))

    def step(self, actions):
        chosen = {agent: actions.get(self._shown_as.get(agent), 0) for agent in self.env.agents}
        return self._shown(self.env.step(chosen))

    def _shown(self, dicts):
        return tuple(
            {new: each[old] for old, new in self._shown_as.items() if old in each} for each in dicts
        )


class Benched(Recast):
    """Hides agents from `agents`, but leaves them in `possible_agents`."""

    def __init__(self, env, names):
        super().__init__(env, names)
        self.possible_agents = env.possible_agents
        self._inner = {agent: agent for agent in env.possible_agents}


class Coached(BaseParallelWrapper):
    """Adds a coach, who sees what the first agent does and is paid 7 a step."""

    def __init__(self, env):
        super().__init__(env)
        self.possible_agents = [*env.possible_agents, "coach"]

    @property
    def agents(self):
        return [*self.env.agents, "coach"] if self.env.agents else []

    def reset(self, seed=None, options=None):
        observations, infos = self.env.reset(seed=seed, options=options)
        return observations | {"coach": observations[self.possible_agents[0]]}, infos

    def step(self, actions):
        observations, rewards, *rest = self.env.step(
            {agent: actions[agent] for agent in self.env.agents}
        )
        return (
            observations | {"coach": observations[self.possible_agents[0]]},
            rewards | {"coach": 7},
            *rest,
        )


class Tenfold(BaseParallelWrapper):
    def step(self, actions):
        observations, rewards, *rest = self.env.step(actions)
        return observations, {agent: 10 * reward for agent, reward in rewards.items()}, *rest


def scaled(env, factor=2):
    return gym.wrappers.TransformReward(env, lambda reward: factor * reward)


def forgetful(env):
    gym.wrappers.ClipReward(env, 0, 1)
