"""Cooperative games whose values are known. Workers import this module, so it needs no torch."""

import numpy as np
from gymnasium import spaces
from toy_teams import Toy


class TwoStep(Toy):
    """The game of Rashid et al. (2018), whose state all agents see, one-hot.

    The first agent's first action picks the second step's payoffs: always 7, or `RISKY`.
    """

    RISKY = ((0, 1), (1, 8))
    length, size = 2, 3
    state_space = spaces.Box(0, 1, (3,))

    def state(self):
        return np.eye(3, dtype=np.float32)[self.chosen + 1 if self.steps else 0]

    def see(self, agent):
        return self.state()

    def earn(self, agent, actions):
        first, second = actions.values()
        if self.steps == 1:
            self.chosen = first
            return 0.0
        return float(self.RISKY[first][second] if self.chosen else 7)
