"""A turn-based game whose moves and rewards are fixed, so that returns can be worked out."""

import numpy as np
from gymnasium import spaces
from pettingzoo import AECEnv
from pettingzoo.utils import BaseWrapper

A, B = "player_0", "player_1"
# Who moves, and what that pays to A and to B. B moves twice in a row, and A is paid after its last.
SCRIPT = [(A, 1, 0), (B, 2, 10), (B, 4, 20), (A, 8, 40), (B, 16, 80)]


class Scripted(AECEnv):
    """Shows the number of the move, from 1. With `knocks_out`, A leaves after its second move."""

    metadata = {"render_modes": ["rgb_array"]}  # noqa: RUF012

    def __init__(self, truncates=False, knocks_out=False, render_mode=None):
        self.possible_agents = [A, B]
        self.truncates = truncates
        self.knocks_out = knocks_out
        self.render_mode = render_mode

    def observation_space(self, agent):
        return spaces.Box(0, 9, (1,))

    def action_space(self, agent):
        return spaces.Discrete(3)

    def observe(self, agent):
        return np.array([self.time + 1], np.float32)

    def render(self):
        return np.full((8, 8, 3), 40 * self.time, np.uint8)

    def reset(self, seed=None, options=None):
        assert seed is None or seed < 2**31  # as in OpenSpiel
        self.time = 0
        self.agents = [A, B]
        self.rewards = dict.fromkeys(self.agents, 0)
        self._cumulative_rewards = dict.fromkeys(self.agents, 0)
        self.terminations = dict.fromkeys(self.agents, False)
        self.truncations = dict.fromkeys(self.agents, False)
        self._select(A)

    def step(self, action):
        mover = self.agent_selection
        if self.terminations[mover] or self.truncations[mover]:
            self._was_dead_step(action)
            return
        assert self.infos[mover]["action_mask"][action]
        paid = dict(zip((A, B), SCRIPT[self.time][1:], strict=True))
        self.rewards = {agent: paid[agent] for agent in self.agents}
        self._cumulative_rewards[mover] = 0
        self._accumulate_rewards()
        self.time += 1
        if self.time == len(SCRIPT):
            flags = self.truncations if self.truncates else self.terminations
            flags.update(dict.fromkeys(self.agents, True))
            self._select(mover)
            return
        self._select(SCRIPT[self.time][0])
        if self.knocks_out and self.time == 4:
            self.terminations[A] = True
            self._deads_step_first()

    def _select(self, mover):
        self.agent_selection = mover
        mask = np.arange(3) != self.time % 3
        self.infos = {agent: {"action_mask": mask & (agent == mover)} for agent in self.agents}


class Doubled(BaseWrapper):
    @property
    def rewards(self):
        return {agent: 2 * reward for agent, reward in self.env.rewards.items()}


def env(**kwargs):
    return Scripted(**kwargs)
