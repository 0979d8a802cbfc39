"""A goal env whose reward needs the step's info.

Workers import this, so it must not import torch.
"""

import gymnasium as gym
import numpy as np
from toy_envs import Bits


class CostlyBits(Bits):
    """Flipping bit n costs n / 8, which only the info tells. It reuses one dict for ever."""

    def __init__(self):
        super().__init__(size=5)
        self.info = {}

    def compute_reward(self, achieved_goal, desired_goal, info):
        missed = super().compute_reward(achieved_goal, desired_goal, info)
        return missed if info is None else missed - np.array([each["cost"][0] for each in info])

    def reset(self, *, seed=None, options=None):
        self.info.clear()
        return super().reset(seed=seed)[0], self.info

    def step(self, action):
        observation, reward, terminated, truncated, _ = super().step(action)
        self.info["cost"] = np.array([action / 8])
        return observation, reward - action / 8, terminated, truncated, self.info


gym.register("CostlyBits-v0", CostlyBits, disable_env_checker=True)
