"""A game of two sides whose best play is known, and some players for it."""

import signal
from pathlib import Path

import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv

PAIR = ("player_0", "player_1")


class Quiz(ParallelEnv):
    """In each round an agent is shown one of three numbers, and gets a point for naming it.

    A side is paid its mean points less the other's. The first half of the agents are one side.
    Each observation ends in the agent's index and the round, and `moves` logs what was done.
    """

    metadata = {"render_modes": ["rgb_array"]}  # noqa: RUF012

    def __init__(self, agents=PAIR, unlike=False, masked=False, has_bot=False, render_mode=None):
        self.possible_agents = list(agents)
        self.second = self.possible_agents[len(agents) // 2 :]
        self.unlike = unlike  # the second side sees one number more, and is paid 10 more
        self.masked = masked  # the number after the right one is illegal
        self.render_mode = render_mode
        self.moves = []
        if has_bot:
            self.builtin_action = 3

    def observation_space(self, agent):
        return spaces.Box(0, 9, (5 + (self.unlike and agent in self.second),))

    def action_space(self, agent):
        return spaces.Discrete(3)

    def reset(self, seed=None, options=None):
        self.agents = list(self.possible_agents)
        self.generator = np.random.default_rng(seed)
        self.rounds = int(self.generator.integers(2, 5))
        self.round = 0
        return self.show()

    def step(self, actions):
        self.moves.append((self.seen, dict(actions)))
        if self.masked:
            assert all(actions[agent] != (self.shown[agent] + 1) % 3 for agent in actions)
        right = {agent: action in (self.shown[agent], 3) for agent, action in actions.items()}
        points = np.array([right[agent] for agent in self.agents]).reshape(2, -1).mean(1)
        lead = float(points[0] - points[1])
        rewards = {a: 10 * self.unlike - lead if a in self.second else lead for a in self.agents}
        self.round += 1
        observations, infos = self.show()
        is_over = dict.fromkeys(self.agents, self.round == self.rounds)
        if self.round == self.rounds:
            self.agents = []
        return observations, rewards, dict.fromkeys(is_over, False), is_over, infos

    def show(self):
        self.shown = {agent: int(self.generator.integers(3)) for agent in self.agents}
        self.seen = {}
        infos = {}
        for index, (agent, number) in enumerate(self.shown.items()):
            self.seen[agent] = np.zeros(self.observation_space(agent).shape, np.float32)
            self.seen[agent][[number, 3, 4]] = 1, index, self.round
            infos[agent] = {"index": index}
            if self.masked:
                infos[agent]["action_mask"] = (np.arange(3) != (number + 1) % 3).astype(np.int8)
        return dict(self.seen), infos

    def state(self):
        return np.array(list(self.shown.values()), np.float32)

    def render(self):
        return np.full((8, 8, 3), 50 * self.round, np.uint8)


def right(observation):
    return int(observation[:3].argmax())


def wrong(observation):
    return (right(observation) + 2) % 3


def right_at_once(observations):
    return observations[:, :3].argmax(1)


right_at_once.batched = True


def half_right(observation, rng):
    return right(observation) if rng.random() < 0.5 else wrong(observation)


def right_as_the_first(observation, agent):
    return right(observation) if agent == "player_0" else wrong(observation)


def interrupting(observation):
    """Sends Ctrl-C once, if a file asks for that."""
    if Path("interrupt").exists():
        Path("interrupt").unlink()
        signal.raise_signal(signal.SIGINT)
    return 0


def out_of_range(observation):
    return 7


def rock(observation):
    return 0
