"""A reward that agents share: the mean of their own, for as long as the env's episode lasts."""

from collections.abc import Hashable
from itertools import compress

import numpy as np

from touchline.base.errors import InputError
from touchline.envs.format.sides import role_of
from touchline.envs.format.step_format import Group, Layout, StepArrays


def circles_of(group: Group, scope: bool | str) -> list[Hashable]:
    """Return a label for each of a group's agents. Agents with the same label share a reward."""
    if scope == "team":
        return list(group.sides)
    if scope == "role":
        return list(zip(group.sides, map(role_of, group.agents), strict=True))
    return [None] * len(group.agents)


class TeamReward:
    """Each agent in `receivers` shares with the agents of its `role` or `team`, or with `all`."""

    def __init__(self, arrays: StepArrays, receivers: tuple[str, ...], scope: bool | str) -> None:
        _require_plain_meaning(arrays.layout, scope)
        circles: dict[str, Hashable] = {}
        for group in arrays.layout.groups.values():
            circles.update(zip(group.agents, circles_of(group, scope), strict=True))
        together = np.array(
            [[circle == circles[agent] for agent in receivers] for circle in circles.values()]
        )
        self._weights = together / together.sum(0)  # [agent, receiver]
        self._arrays = arrays
        # Those whose rewards make up the first receiver's.
        self.sharers = frozenset(compress(arrays.slots(), together[:, 0]))

    def read(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the last step's rewards, terminated and truncated, each [env x receiver]."""
        groups = self._arrays.values()
        own_rewards = np.concatenate([group.rewards for group in groups], 1)
        rewards = np.einsum("ea,ar->er", own_rewards, self._weights)
        # An episode that terminates in its time limit's last step has both flags.
        cut = [group.truncated & ~group.terminated for group in groups]
        was_cut = np.concatenate(cut, 1).any(1)
        terminated = self._arrays.ended & ~was_cut
        truncated = self._arrays.ended & was_cut
        receivers = self._weights.shape[1]
        return rewards.ravel(), terminated.repeat(receivers), truncated.repeat(receivers)


def _require_plain_meaning(layout: Layout, scope: bool | str) -> None:
    """Refuse a `share_reward` that could join opponents without saying so."""
    sides = list(layout.sides)
    is_declared = any(group.declared_sides for group in layout.groups.values())
    if scope is True and len(sides) > 1:
        kind, fix = ("sides", "team") if is_declared else ("roles", "role")
        raise InputError(
            f"share_reward: true is ambiguous, as this env has the {kind} {', '.join(sides)}. "
            f"Say `all` if they cooperate, or `{fix}` if they are opposed."
        )
    if scope == "role" and len(sides) == 1 and not is_declared:
        raise InputError(
            f"share_reward: role would join all agents, as each is a '{sides[0]}'. Say `all` "
            "if they cooperate. If they are opposed, leave each its own reward, or declare "
            "their sides in `teams` and say `team`."
        )
