"""An env of your own that can save itself, with a callback that makes it ever harder."""

import gymnasium as gym
import numpy as np

import touchline
from touchline.callbacks import Callback


class Corridor(gym.Env):
    """Walk right to the end."""

    observation_space = gym.spaces.Box(0, 1, (1,))
    action_space = gym.spaces.Discrete(2)

    def __init__(self):
        self.length, self.place = 3, 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place = 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.place = max(self.place + (1 if action else -1), 0)
        arrived = self.place == self.length
        return (
            np.array([self.place / self.length], np.float32),
            -1.0,
            arrived,
            False,
            {"is_success": arrived},
        )

    def lengthen(self):
        self.length += 1

    # With these two, checkpoints hold the env as it is.
    # Without them, a resume replays the episode's actions.
    def state_dict(self):
        return {"length": self.length, "place": self.place}

    def load_state_dict(self, state):
        self.length, self.place = state["length"], state["place"]


class Curriculum(Callback):
    def on_step(self, progress):
        if progress.steps % 1000 == 0:
            self.run.call("lengthen")


gym.register("Corridor-v0", Corridor, max_episode_steps=50)

run = touchline.train(
    "ppo", "Corridor-v0", n_timesteps=2048, n_steps=256, seed=0, callbacks=[Curriculum()]
)
run = touchline.resume(run.path, n_timesteps=4096, callbacks=[Curriculum()])
assert run.summary["exact"] and run.summary["last_evaluation"]["success_rate"] == 1
