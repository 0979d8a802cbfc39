"""Teams whose envs keep lists by agent: with Tuple spaces, and in on-policy's style."""

import random

import gymnasium as gym
import numpy as np
from gymnasium import spaces


class Relay(gym.Env):
    """Agent i is paid i + 1 for the action that it is shown. `agent_0` is done after two steps."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 2}  # noqa: RUF012

    def __init__(self, masked=False, one_reward=False, render_mode=None):
        self.observation_space = spaces.Tuple([spaces.Discrete(3)] * 2)
        self.action_space = spaces.Tuple([spaces.Discrete(3)] * 2)
        self.masked = masked
        self.one_reward = one_reward
        self.render_mode = render_mode

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return self._show()

    def step(self, actions):
        self.steps += 1
        rewards = [(index + 1.0) * (actions[index] == self.shown[index]) for index in range(2)]
        rewards[0] *= self.steps <= 2
        observations, info = self._show()
        reward = sum(rewards) if self.one_reward else rewards
        return observations, reward, [self.steps >= 2, False], self.steps >= 4, info

    def render(self):
        return np.zeros((8, 8, 3), np.uint8)

    def _show(self):
        self.shown = tuple(self.np_random.integers(3, size=2).tolist())
        return self.shown, {"action_mask": np.eye(3)[list(self.shown)]} if self.masked else {}


gym.register("Relay-v0", Relay)


class Discrete:
    """Stands in for the old Gym's class of this name."""

    def __init__(self, n):
        self.n = n


class MultiDiscrete:
    """Stands in for the class that comes with on-policy's particles."""

    def __init__(self, bounds):
        self.low, self.high = np.array(bounds).T


class Signals:
    """In light_mappo's style. An agent is paid for the one-hot action that equals what it sees.

    It draws from the global generators, and never ends by itself.
    """

    discrete_action_input = False

    def __init__(self, agents=2):
        self.observation_space = [spaces.Box(0, 2, (4,))] * agents
        self.share_observation_space = [spaces.Box(0, 2, (4 * agents,))] * agents
        self.action_space = [Discrete(4)] * agents

    def seed(self, seed):
        pass

    def reset(self):
        agents = len(self.action_space)
        self.shown = np.eye(4)[np.random.randint(4, size=agents)]
        return self.shown + random.random() / 100

    def step(self, actions):
        self.given = actions
        rewards = (actions * self.shown).sum(1, keepdims=True)
        return self.reset(), rewards, np.zeros(len(rewards), bool), [{} for _ in rewards]

    def render(self, mode="human", close=True):
        return [] if close else [np.zeros((8, 8, 3), np.uint8)]


class Skirmish:
    """In the style of SMAC, with six values. `agent_0` dies in step 1, and time is up in step 3."""

    def __init__(self):
        self.observation_space = [[2, [1, 2]]] * 3
        self.share_observation_space = [[4, [1, 4]]] * 3
        self.action_space = [Discrete(2)] * 3

    def reset(self):
        self.steps = 0
        return self._seen()

    def step(self, actions):
        self.steps += 1
        observations, shared, available = self._seen()
        dones = np.array([True, self.steps == 3, self.steps == 3])
        infos = [{"bad_transition": self.steps == 3}] * 3
        return observations, shared, [[sum(map(int, actions))]] * 3, dones, infos, available

    def _seen(self):
        return [np.zeros(2)] * 3, [np.full(4, self.steps)] * 3, [[0, 1]] * 3
