"""Envs with a curriculum, and callbacks that drive it."""

import os
from pathlib import Path

import gymnasium as gym
import numpy as np

from touchline.callbacks import Callback


class Levels(gym.Env):
    """An episode has 5 steps, and each pays the level, which the observation does not show."""

    observation_space = gym.spaces.Box(0, 5, (1,))
    action_space = gym.spaces.Discrete(2)
    level, time = 1, 0

    def set_level(self, level):
        self.level = int(level() if callable(level) else level)

    def raise_level(self):
        self.level += 1

    def draw_level(self):
        self.level = int(self.np_random.integers(100))

    def pace(self):
        return 1 / self.time

    def die_once(self):
        self.is_doomed = not Path("died").exists()

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        if getattr(self, "is_doomed", False) and not Path("died").exists():
            Path("died").touch()
            os._exit(7)
        self.time += 1
        return np.full(1, self.time, np.float32), self.level, self.time == 5, False, {}


class SavedTime(Levels):
    """Its snapshot leaves out the level."""

    def state_dict(self):
        return {"time": self.time}

    def load_state_dict(self, state):
        self.time = state["time"]


class SavedLevel(Levels):
    def state_dict(self):
        return {"time": self.time, "level": self.level}

    def load_state_dict(self, state):
        self.time, self.level = state["time"], state["level"]


class Calls(Callback):
    """Makes the calls of a plan, which is by step, and leaves the envs' last levels in a file."""

    def __init__(self, plan):
        self.plan = plan

    def on_step(self, progress):
        if progress.steps in self.plan:
            self.run.call(*self.plan[progress.steps])
        if progress.is_last:
            (self.run.path / "levels").write_text(str(self.run.call("level")))


class RestoresByItself(Calls):
    def state_dict(self):
        return {"raised": sum(step <= self.run.model.steps for step in self.plan)}

    def load_state_dict(self, state):
        for _ in range(state["raised"]):
            self.run.call("raise_level")


class StopsByCounting(Callback):
    seen = 0

    def on_step(self, progress):
        self.seen += 1
        return self.seen < 100
