"""Envs that report known numbers in their infos. Workers import this, so it has no torch."""

import os
import signal
import threading
from pathlib import Path

import gymnasium as gym
from toy_envs import Counter
from toy_teams import Toy


class Shop(Counter):
    """Its episode n, counted from 0, ends on a profit of 10 n, and for an odd n on a bonus of n.

    With `signals`, it sends a SIGINT at its first step after a file "armed" has been made.
    """

    def __init__(self, profit=None, locked=False, signals=False, **options):
        super().__init__(**options)
        self.profit = profit
        self.locked = locked
        self.signals = signals

    def step(self, action):
        observation, reward, terminated, truncated, info = super().step(action)
        episode = int(observation[0])
        if self.locked:
            info["lock"] = threading.Lock()
        if terminated:
            info["profit"] = 10 * episode if self.profit is None else self.profit
        if terminated and episode % 2:
            info["bonus"] = episode
        if self.signals and Path("armed").exists():
            Path("armed").unlink()
            os.kill(os.getpid(), signal.SIGINT)
        return observation, reward, terminated, truncated, info

    def state_dict(self):
        return {"shown": self.shown}

    def load_state_dict(self, state):
        self.shown[:] = state["shown"]


class Traced:
    """Leaves a file behind when it is copied or pickled."""

    def __reduce__(self):
        Path("copied").touch()
        return Traced, ()


class Tracing(Shop):
    def step(self, action):
        *result, info = super().step(action)
        return *result, info | {"traced": Traced()}


class Miners(Toy):
    """Agent 0 leaves after 1 step with 1 gold, and agent 1 after 4 with 40. The depth is shared."""

    length = 4
    spans = {"agent_0": (1, 1)}  # noqa: RUF012

    def info(self, agent):
        return {"gold": self.steps * (1 if agent == "agent_0" else 10)}

    def step(self, actions):
        *result, infos = super().step(actions)
        return *result, infos | {"depth": self.steps}


gym.register("Shop-v0", Shop, disable_env_checker=True)
gym.register("Tracing-v0", Tracing, disable_env_checker=True)
