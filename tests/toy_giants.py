"""Envs with large spaces or large states, and an encoder that counts how often it is built."""

import mmap
import random

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from torch import nn


class Sized(gym.Env):
    """`seen` and `done` give the spaces.

    Each is a number for a Discrete, a list for a MultiDiscrete, or {"box": shape}.
    """

    def __init__(self, seen=2, done=2, ballast=0):
        self.observation_space, self.action_space = _space(seen), _space(done)
        if ballast:
            # Fresh pages, as memory that earlier tests freed would be used again and hide growth.
            self._ballast = np.frombuffer(mmap.mmap(-1, ballast, flags=mmap.MAP_PRIVATE), np.uint8)
            self._ballast[:] = 1

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self._blank(), {}

    def step(self, action):
        return self._blank(), random.random() + np.random.rand(), False, False, {}

    def _blank(self):
        return np.zeros(self.observation_space.shape, self.observation_space.dtype)[()]


def _space(size):
    if isinstance(size, dict):
        return spaces.Box(-1, 1, tuple(size["box"]))
    return spaces.MultiDiscrete(size) if isinstance(size, list) else spaces.Discrete(size)


class Counted(nn.Flatten):
    built = 0

    def __init__(self, space):
        super().__init__()
        Counted.built += 1


gym.register("Sized-v0", Sized, max_episode_steps=10)
