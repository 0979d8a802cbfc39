"""Games whose values are known. Workers import this module, so it needs no torch."""

import gymnasium as gym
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


class Cue(gym.Env):
    """Shows a bit at first and then nothing, and pays for naming the bit in the sixth step.

    Without a memory, an agent earns 0.5.
    """

    observation_space = spaces.Box(-1, 1, (1,))
    action_space = spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.bit = int(self.np_random.integers(2))
        self.steps = 0
        return np.float32([2 * self.bit - 1]), {}

    def step(self, action):
        self.steps += 1
        is_over = self.steps == 6
        return np.zeros(1, np.float32), float(is_over and action == self.bit), is_over, False, {}
