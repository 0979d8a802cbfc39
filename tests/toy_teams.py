"""Parallel envs whose right answers are known.

Workers import this module, so it must not import torch.
"""

import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv


class Toy(ParallelEnv):
    """Subclasses say what each agent sees and earns.

    `spans` gives the first and last step of an agent's life.
    """

    metadata = {"render_modes": []}  # noqa: RUF012
    possible_agents = ("agent_0", "agent_1")
    length, truncates, spans, size = 1, False, {}, 1

    def __init__(self, **attributes):
        vars(self).update(attributes)

    def observation_space(self, agent):
        return spaces.Box(-np.inf, np.inf, (self.size,))

    def action_space(self, agent):
        return spaces.Discrete(2)

    def see(self, agent):
        return np.ones(self.size, np.float32)

    def earn(self, agent, actions):
        return 1.0

    def info(self, agent):
        return {}

    def _acting_in(self, step):
        lives = {agent: self.spans.get(agent, (1, self.length)) for agent in self.possible_agents}
        return [agent for agent, (first, last) in lives.items() if first <= step <= last]

    def reset(self, seed=None, options=None):
        self.generator = np.random.default_rng(seed)
        self.bits = dict(
            zip(self.possible_agents, self.generator.integers(2, size=9).tolist(), strict=False)
        )
        self.steps, self.agents = 0, self._acting_in(1)
        return {a: self.see(a) for a in self.agents}, {a: self.info(a) for a in self.agents}

    def step(self, actions):
        assert list(actions) == self.agents
        assert all(self.action_space(agent).contains(action) for agent, action in actions.items())
        self.steps += 1
        rewards = {agent: self.earn(agent, actions) for agent in actions}
        self.agents = self._acting_in(self.steps + 1)
        cut = self.truncates and self.steps == self.length
        terminations = {agent: agent not in self.agents and not cut for agent in actions}
        shown = {*actions, *self.agents}
        infos = {agent: self.info(agent) for agent in shown}
        return (
            {a: self.see(a) for a in shown},
            rewards,
            terminations,
            dict.fromkeys(actions, cut),
            infos,
        )


class Relay(Toy):
    """Of 5 steps, agent 1 leaves at the second and agent 2 joins for the fourth.

    Each sees [its number, the step] in a reused array, and earns 10 x its number + the step.
    """

    possible_agents = ("agent_0", "agent_1", "agent_2")
    length, size, spans = 5, 2, {"agent_1": (1, 2), "agent_2": (4, 5)}

    def see(self, agent):
        shown = vars(self).setdefault(f"shown_{agent}", np.zeros(2, np.float32))
        shown[:] = int(agent[-1]) + 1, self.steps
        return shown

    def earn(self, agent, actions):
        return 10.0 * int(agent[-1]) + self.steps


class Secret(Toy):
    """Each sees its own bit, and both are paid whether the two differ.

    So neither alone can foresee the reward.
    """

    def see(self, agent):
        return np.array([self.bits[agent]], np.float32)

    def earn(self, agent, actions):
        return float(self.bits["agent_0"] != self.bits["agent_1"])


class Hidden(Toy):
    """Only the global state shows the reward."""

    state_space = spaces.Box(0, 1, (1,))

    def state(self):
        return np.array([self.bits["agent_0"]], np.float32)

    def earn(self, agent, actions):
        return float(self.bits["agent_0"])


class Recall(Toy):
    """Each sees its bit at first, and is paid for naming it in the last step."""

    length = 4

    def see(self, agent):
        return np.array([0 if self.steps else 2 * self.bits[agent] - 1], np.float32)

    def earn(self, agent, actions):
        return float(self.steps == self.length and actions[agent] == self.bits[agent])


class Unequal(Toy):
    """Each sees a bit, and is paid for being near its space's lowest or highest action."""

    actions = (spaces.Discrete(3), spaces.Discrete(5, start=-2))

    def action_space(self, agent):
        return self.actions[self.possible_agents.index(agent)]

    def see(self, agent):
        return np.array([2 * self.bits[agent] - 1], np.float32)

    def answer(self, agent):
        space = self.action_space(agent)
        if isinstance(space, spaces.Box):
            return (space.low, space.high)[self.bits[agent]]
        return space.start + self.bits[agent] * (
            getattr(space, "nvec", getattr(space, "n", None)) - 1
        )

    def earn(self, agent, actions):
        return -float(np.abs(actions[agent] - self.answer(agent)).mean())


class Twins(Toy):
    """They see the same, and each is paid for its own number."""

    def earn(self, agent, actions):
        return float(actions[agent] == int(agent[-1]))


class Rivals(Toy):
    """A side wins a point from the other for each of its agents that plays the side's action."""

    possible_agents = ("red_0", "red_1", "blue_0", "blue_1")

    def earn(self, agent, actions):
        lead = sum(actions[a] == 1 for a in ("red_0", "red_1")) - sum(
            actions[a] == 0 for a in ("blue_0", "blue_1")
        )
        return (lead + 1.0) * (1 if agent.startswith("red") else -1)


class Forbidden(Toy):
    """One of 7 actions is legal, as the observation or the info shows.

    At step `stuck_at`, agent 1 has none.
    """

    length, via, stuck_at, spans = 6, "info", None, {"agent_0": (3, 6)}

    def observation_space(self, agent):
        box = super().observation_space(agent)
        return (
            box
            if self.via == "info"
            else spaces.Dict(observation=box, action_mask=spaces.MultiBinary(7))
        )

    def action_space(self, agent):
        return spaces.Discrete(7)

    def _mask(self, agent, steps):
        is_stuck = steps == self.stuck_at and agent == "agent_1"
        return ((np.arange(7) == steps + self.bits[agent]) & (not is_stuck)).astype(np.int8)

    def see(self, agent):
        plain = super().see(agent)
        return (
            plain
            if self.via == "info"
            else {"observation": plain, "action_mask": self._mask(agent, self.steps)}
        )

    def info(self, agent):
        return {"action_mask": self._mask(agent, self.steps)} if self.via == "info" else {}

    def earn(self, agent, actions):
        assert self._mask(agent, self.steps - 1)[actions[agent]], "an illegal action"
        return 1.0


def parallel_env(kind="Relay", **attributes):
    return globals()[kind](**attributes)
