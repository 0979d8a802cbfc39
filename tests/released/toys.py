"""The user's code that the stored runs name by import path, so each name and behaviour must stay.

Workers import this module, so it must not import torch.
"""

import os
import signal
import time
from pathlib import Path

import gymnasium as gym
import numpy as np
from gymnasium import spaces


class Witness:
    """A callback that lists each step of each run in `witness.txt`, in the current folder.

    If `WITNESS_STOP` is `FOLDER:STEPS`, it stops that run at that step, as a scheduler would.
    The signal goes to the process `WITNESS_PID`, which is the command's.
    """

    def on_start(self, run):
        self.name = run.path.name

    def on_step(self, progress):
        place = f"{self.name}:{progress.steps}"
        with Path("witness.txt").open("a") as file:
            print(place, file=file)
        if os.environ.get("WITNESS_STOP") == place:
            command = int(os.environ["WITNESS_PID"])
            os.kill(command, signal.SIGINT)
            if command != os.getpid():
                time.sleep(5)  # for the command to pass the request on


class Bits(gym.Env):
    """A goal env: flip three bits until they match the goal, in at most five steps."""

    action_space = spaces.Discrete(3)
    observation_space = spaces.Dict(
        observation=spaces.MultiBinary(3),
        achieved_goal=spaces.MultiBinary(3),
        desired_goal=spaces.MultiBinary(3),
    )

    def compute_reward(self, achieved_goal, desired_goal, info):
        return -1.0 * (achieved_goal != desired_goal).any(-1)

    def _show(self):
        bits = self.bits.copy()
        return {"observation": bits, "achieved_goal": bits, "desired_goal": self.goal}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.bits, self.goal = self.np_random.integers(2, size=(2, 3), dtype=np.int8)
        return self._show(), {}

    def step(self, action):
        self.bits[action] ^= 1
        reward = float(self.compute_reward(self.bits, self.goal, None))
        return self._show(), reward, reward == 0, False, {"is_success": reward == 0}


gym.register("ReleasedBits-v0", Bits, max_episode_steps=5, disable_env_checker=True)
