"""Envs with Dict and Tuple actions. Workers import this module, so it must not import torch."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv


def action_space():
    """Every kind of part, nested, and not in alphabetical order."""
    arm = (spaces.MultiDiscrete([2, 3], start=[0, 10]), spaces.MultiBinary(2))
    return spaces.Dict(
        [
            ("move", spaces.Discrete(3, start=-1)),
            ("aim", spaces.Box(-1, 2, (1, 2))),
            ("arm", spaces.Tuple(arm)),
        ]
    )


def right_action(cue):
    return {
        "move": cue - 1,
        "aim": np.array([[0.5 * cue, 1 - 0.5 * cue]], np.float32),
        "arm": (np.array([cue % 2, 12 - cue]), np.array([cue == 0, cue > 0], np.int8)),
    }


def legal_moves(cue):
    """The move after the right one is illegal."""
    return (np.arange(3) != (cue + 1) % 3).astype(np.int8)


def nested_mask(cue):
    grips = (np.ones(2, np.int8), legal_moves(cue)[::-1].copy())
    return {"move": legal_moves(cue), "aim": None, "arm": (grips, None)}


def flat_mask(cue):
    return np.concatenate([legal_moves(cue), [1, 1], legal_moves(cue)[::-1]]).astype(np.int8)


class Workshop(gym.Env):
    """Shows one of three cues. Each of five choices pays 1 if it is right, and aim costs its error.

    It raises at an action that is outside its space, of the wrong type, or masked.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": 10}  # noqa: RUF012
    length = 5

    def __init__(self, masks=None, render_mode=None):
        self.masks = masks
        self.render_mode = render_mode
        self.action_space = action_space()
        self.observation_space = spaces.Box(0, 1, (3,))
        if masks == "observation":
            held = spaces.Dict(move=spaces.MultiBinary(3))
            self.observation_space = spaces.Dict(cue=self.observation_space, action_mask=held)
        if masks == "method":
            self.action_masks = lambda: nested_mask(self.cue)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.steps = 0
        return self.show()

    def step(self, action):
        grips, switches = action["arm"]
        assert action in self.action_space, action
        assert (action["aim"].dtype, grips.dtype, switches.dtype) == (np.float32, np.int64, np.int8)
        if self.masks:
            assert legal_moves(self.cue)[action["move"] + 1], "an illegal move"
        if self.masks in ("method", "nested", "flat"):
            assert legal_moves(self.cue)[12 - grips[1]], "an illegal grip"
        right = right_action(self.cue)
        hits = [action["move"] == right["move"], *(grips == right["arm"][0])]
        hits += list(switches == right["arm"][1])
        reward = sum(hits) - np.square(action["aim"] - right["aim"]).sum()
        self.steps += 1
        observation, info = self.show()
        return observation, float(reward), False, self.steps == self.length, info

    def show(self):
        self.cue = int(self.np_random.integers(3))
        observation = np.eye(3, dtype=np.float32)[self.cue]
        if self.masks == "observation":
            return {"cue": observation, "action_mask": {"move": legal_moves(self.cue)}}, {}
        if self.masks in ("nested", "flat"):
            mask = nested_mask if self.masks == "nested" else flat_mask
            return observation, {"action_mask": mask(self.cue)}
        return observation, {}

    def render(self):
        return np.zeros((32, 32, 3), np.uint8)


class Crew(ParallelEnv):
    """Two agents, each in a workshop of its own."""

    metadata = {"name": "crew"}  # noqa: RUF012

    def __init__(self, masks=None):
        self.possible_agents = ["worker_0", "worker_1"]
        self.shops = {agent: Workshop(masks) for agent in self.possible_agents}

    def observation_space(self, agent):
        return self.shops[agent].observation_space

    def action_space(self, agent):
        return self.shops[agent].action_space

    def reset(self, seed=None, options=None):
        self.agents = list(self.possible_agents)
        seeds = [None, None] if seed is None else [2 * seed, 2 * seed + 1]
        shops = zip(self.shops.values(), seeds, strict=True)
        return self._by_agent([shop.reset(seed=each) for shop, each in shops])

    def step(self, actions):
        result = self._by_agent([self.shops[agent].step(actions[agent]) for agent in self.agents])
        if any(result[3].values()):
            self.agents = []
        return result

    def _by_agent(self, results):
        columns = zip(*results, strict=True)
        return tuple(dict(zip(self.possible_agents, each, strict=True)) for each in columns)


gym.register("Workshop-v0", Workshop)
