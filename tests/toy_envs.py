"""Envs whose right answers are known. Workers import this module, so it must not import torch."""

import os
import random
import signal
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import gymnasium as gym
import numpy as np
from gymnasium import spaces


class Counter(gym.Env):
    """Shows [episode, step, seed], pays the step's number, and reuses one array and one dict."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 10}  # noqa: RUF012
    observation_space = spaces.Box(0, np.inf, (3,), np.float64)
    action_space = spaces.Discrete(2)

    def __init__(
        self, length=3, lengths_by_parity=None, truncates=False, render_mode=None, note=None
    ):
        self.length, self.lengths_by_parity, self.truncates = length, lengths_by_parity, truncates
        self.render_mode = render_mode
        self.shown, self.info = np.zeros(3), {}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        if seed is None:
            self.shown[:2] = self.shown[0] + 1, 0
        else:
            self.shown[:] = 0, 0, seed
            self.length = (
                self.lengths_by_parity[seed % 2] if self.lengths_by_parity else self.length
            )
        self.info.clear()
        self.info["step"] = 0
        return self.shown, self.info

    def step(self, action):
        self.shown[1] += 1
        self.info["step"] = int(self.shown[1])
        ended = self.shown[1] == self.length
        if ended:
            self.info["is_success"] = bool(self.shown[0] % 2 == 0)
        return (
            self.shown,
            self.shown[1],
            ended and not self.truncates,
            ended and self.truncates,
            self.info,
        )

    def render(self):
        return np.full((33, 51, 3), (200, 40, 40), np.uint8)

    def describe(self, prefix=""):
        return prefix + str(os.getpid()), "torch" in sys.modules


def go_wrong(fault):
    match fault:
        case "raise":
            raise ZeroDivisionError("the simulator broke")
        case "exit":
            os._exit(7)
        case "kill":
            os.kill(os.getpid(), signal.SIGKILL)
        case "hang":
            time.sleep(600)


class Faulty(Counter):
    """The env whose seed is 1 goes wrong at its second step."""

    def __init__(self, fault):
        super().__init__(length=2 if fault == "nan_last_observation" else 5)
        self.fault = fault

    def step(self, action):
        observation, reward, *rest = super().step(action)
        if observation[2] == 1 and observation[1] == 2:
            match self.fault:
                case "raise" | "exit" | "kill" | "hang":
                    go_wrong(self.fault)
                case "nan_reward":
                    reward = np.nan
                case "huge_reward":
                    reward = 1e30
                case _:
                    observation = observation * np.nan
        return observation, reward, *rest


class OneState(gym.Env):
    observation_space = spaces.Box(0, 1, (1,))
    action_space = spaces.Discrete(2)

    def __init__(self, terminates=False):
        self.terminates = terminates

    def reset(self, *, seed=None, options=None):
        return np.ones(1, np.float32), {}

    def step(self, action):
        return np.ones(1, np.float32), 1.0, self.terminates, False, {}


class Pays(OneState):
    """Each episode is one step, which pays `pay`."""

    def __init__(self, pay=1.0):
        self.pay = pay

    def step(self, action):
        return np.ones(1, np.float32), self.pay, True, False, {}


class Signal(gym.Env):
    """Shows one of two fixed observations, and pays for being near its own action."""

    def __init__(self, observation_space=None, action_space=None):
        self.observation_space = (
            spaces.Box(-1, 1, (3,)) if observation_space is None else observation_space
        )
        self.action_space = spaces.Discrete(3) if action_space is None else action_space
        self.cues, self.answers = (
            self._two_members(self.observation_space),
            self._two_members(self.action_space),
        )

    @staticmethod
    def _two_members(space):
        space.seed(0)
        first, second = space.sample(), space.sample()
        while np.array_equal(spaces.flatten(space, first), spaces.flatten(space, second)):
            second = space.sample()
        return first, second

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.which = self.np_random.integers(2)
        return self.cues[self.which], {}

    def step(self, action):
        assert self.action_space.contains(action), action
        miss = np.abs(np.subtract(action, self.answers[self.which], dtype=float))
        miss = miss if isinstance(self.action_space, spaces.Box) else miss > 0
        return self.cues[self.which], -float(miss.mean()), True, False, {}


class Masked(gym.Env):
    """One of 1,400 actions is legal, until step `stuck_at`, when none is."""

    action_space = spaces.Discrete(1400)

    def __init__(self, via="info", stuck_at=None):
        self.via, self.stuck_at, self.steps = via, stuck_at, 0
        box = spaces.Box(0, 1, (1,))
        self.observation_space = (
            box
            if via != "observation"
            else spaces.Dict(x=box, action_mask=spaces.MultiBinary(1400))
        )
        if via == "method":
            self.action_masks = lambda: self.mask

    def _show(self):
        self.mask = np.zeros(1400, np.int8)
        self.mask[self.np_random.integers(1400)] = self.steps != self.stuck_at
        x = np.ones(1, np.float32)
        observation = {"x": x, "action_mask": self.mask} if self.via == "observation" else x
        return observation, {"action_mask": self.mask} if self.via == "info" else {}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self._show()

    def step(self, action):
        assert self.mask[action], "an illegal action"
        self.steps += 1
        observation, info = self._show()
        return observation, 1.0, self.steps % 4 == 0, False, info


class Arcade(gym.Env):
    """A stand-in for a game.

    Pixel [0, n] is lit on frame n alone, and pixel [1, 0] counts the games.
    """

    observation_space = spaces.Box(0, 255, (2, 64), np.uint8)

    def __init__(self, ends_at=60, deaths=(), points=(), meanings=("NOOP", "FIRE", "LEFT")):
        self.ends_at, self.deaths, self.points, self.meanings = (
            ends_at,
            deaths,
            points,
            list(meanings),
        )
        self.action_space = spaces.Discrete(len(meanings))
        self.ale = SimpleNamespace(lives=lambda: 1 + sum(death > self.frame for death in deaths))
        self.screen, self.games, self.frame = np.zeros((2, 64), np.uint8), 0, 0

    def get_action_meanings(self):
        return self.meanings

    def _draw(self):
        self.screen[:] = 0
        self.screen[0, self.frame], self.screen[1, 0] = 255, self.games % 256
        return self.screen

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.games, self.frame, self.actions = self.games + 1, 0, []
        return self._draw(), {}

    def step(self, action):
        assert self.frame < self.ends_at, "stepped after the end of the game"
        self.frame += 1
        self.actions.append(action)
        return (
            self._draw(),
            5.0 * (self.frame in self.points),
            self.frame == self.ends_at,
            False,
            {},
        )


class Legacy(gym.Env):
    """Written in an older style: global random numbers, a RandomState, and a reward in an array."""

    observation_space = spaces.Box(0, 1, (1,), np.float64)
    action_space = spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        self.np_random = np.random.RandomState(0)
        return np.random.rand(1), {}

    def step(self, action):
        return np.random.rand(1), np.random.rand(1), random.random() < 0.3, False, {}


class Unrepeatable(Counter):
    """Shows a number that no seed decides."""

    def step(self, action):
        observation, *rest = super().step(action)
        return observation + random.SystemRandom().random(), *rest


class Flaky(Counter):
    """Goes wrong once in all, at the step `at` of the env whose seed is 1.

    A file remembers that it has.
    """

    def __init__(self, fault, at):
        super().__init__(length=5)
        self.fault, self.at, self.mark = fault, at, Path("has failed")

    def step(self, action):
        if (
            self.shown[2] == 1
            and self.shown[0] * 5 + self.shown[1] == self.at
            and not self.mark.exists()
        ):
            self.mark.touch()
            go_wrong(self.fault)
        return super().step(action)

    def state_dict(self):
        return {"shown": self.shown}

    def load_state_dict(self, state):
        self.shown[:] = state["shown"]


class Doubled(gym.RewardWrapper):
    def reward(self, reward):
        return 2 * reward


gym.register("Counter-v0", Counter, disable_env_checker=True)
gym.register("Faulty-v0", Faulty, disable_env_checker=True)
gym.register("Flaky-v0", Flaky, disable_env_checker=True)
gym.register("Pays-v0", Pays, disable_env_checker=True)
gym.register("OneState-v0", OneState, max_episode_steps=5, disable_env_checker=True)
gym.register("Masked-v0", Masked, disable_env_checker=True)


class Bits(gym.Env):
    """Flip bits until they match the goal.

    Only reaching it pays, so with many bits chance hardly ever does.
    """

    def __init__(self, size=10):
        self.size, self.action_space = size, spaces.Discrete(size)
        names = ("observation", "achieved_goal", "desired_goal")
        self.observation_space = spaces.Dict(dict.fromkeys(names, spaces.MultiBinary(size)))

    def compute_reward(self, achieved_goal, desired_goal, info):
        return -1.0 * (achieved_goal != desired_goal).any(-1)

    def _show(self):
        return {"observation": self.bits, "achieved_goal": self.bits, "desired_goal": self.goal}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.bits, self.goal = self.np_random.integers(2, size=(2, self.size), dtype=np.int8)
        self.steps = 0
        return self._show(), {}

    def step(self, action):
        self.bits[action] ^= 1
        self.steps += 1
        reward = self.compute_reward(self.bits, self.goal, None)
        return (
            self._show(),
            reward,
            reward == 0,
            self.steps == self.size,
            {"is_success": reward == 0},
        )


class Scripted(gym.Env):
    """Plays episodes of the given lengths in turn; a negative one is cut short.

    Each frame is a new number.
    """

    observation_space = spaces.Box(0, np.inf, (1,))
    action_space = spaces.Discrete(3)

    def __init__(self, lengths):
        self.lengths, self.frames, self.played = lengths, 0, []

    def _show(self):
        self.frames += 1
        return np.array([1000 * self.index + self.frames], np.float32)

    def reset(self, *, seed=None, options=None):
        if seed is not None:
            self.index = self.turn = seed
        self.turn += 1
        self.length, self.episode = self.lengths[self.turn % len(self.lengths)], [self._show()]
        return self.episode[-1], {}

    def step(self, action):
        self.episode = [*self.episode, self._show()]
        ended, reward = len(self.episode) > abs(self.length), float(self.frames % 7)
        self.played.append((self.episode, action, reward, ended and self.length > 0, ended))
        return self.episode[-1], reward, ended and self.length > 0, ended and self.length < 0, {}
