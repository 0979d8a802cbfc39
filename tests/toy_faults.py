"""Envs that break their contract in one way each.

Workers import this, so it must not import torch.
"""

import sys

import gymnasium as gym
import numpy as np
from gymnasium import spaces


class Sound(gym.Env):
    observation_space = spaces.Box(-1, 1, (3,))
    action_space = spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        return np.zeros(3, np.float32), {}

    def step(self, action):
        return np.zeros(3, np.float32), 0.0, False, False, {}


class Quits(Sound):
    """Calls sys.exit(0) in one method; in `step`, at the 50th."""

    def __init__(self, where="step"):
        self.where, self.steps = where, 0
        self._quit_in("constructor")

    def _quit_in(self, method):
        if method == self.where:
            sys.exit(0)

    def reset(self, *, seed=None, options=None):
        self._quit_in("reset")
        return super().reset()

    def step(self, action):
        self.steps += 1
        if self.steps == 50:
            self._quit_in("step")
        return super().step(action)

    def close(self):
        self._quit_in("close")


class Turns(Sound):
    """From its fourth step, the env whose seed is 1 gives `bad` for some of step()'s values."""

    def __init__(self, space=None, info=None, **bad):
        self.observation_space = Sound.observation_space if space is None else space
        self.bad, self.steps = bad, 0
        self.observation_space.seed(0)
        self.good = {"observation": self.observation_space.sample(), "reward": 0.0}
        self.good |= {"terminated": False, "truncated": False, "then": info or {}}

    def reset(self, *, seed=None, options=None):
        self.turns = seed == 1
        return self.good["observation"], self.good["then"]

    def step(self, action):
        self.steps += 1
        return tuple(
            (self.good | self.bad if self.turns and self.steps >= 4 else self.good).values()
        )


gym.register("Quits-v0", Quits, max_episode_steps=100, disable_env_checker=True)
