"""Parallel envs that pay agents after they have left.

Workers import this module, so it must not import torch.
"""

from toy_teams import Toy


class Legacy(Toy):
    """Agent 1 leaves at the second of 6 steps, and is paid `late` by step. Else a step earns 1."""

    length, spans, late = 6, {"agent_1": (1, 2)}, {4: 10.0, 6: 100.0}

    def see(self, agent):
        return super().see(agent) * (self.steps + 1)

    def step(self, actions):
        observations, rewards, *rest = super().step(actions)
        if self.steps in self.late:
            rewards["agent_1"] = rewards.get("agent_1", 0.0) + self.late[self.steps]
        return observations, rewards, *rest


class Investor(Toy):
    """Agent 1 acts once. Action 1 costs it 1 at once, and pays it 1.5 when the episode ends."""

    length, spans = 4, {"agent_1": (1, 1)}

    def step(self, actions):
        self.invested = actions.get("agent_1", getattr(self, "invested", 0))
        observations, rewards, *rest = super().step(actions)
        rewards["agent_0"] = 0.0
        rewards["agent_1"] = self.invested * {1: -1.0, self.length: 1.5}.get(self.steps, 0.0)
        return observations, rewards, *rest
