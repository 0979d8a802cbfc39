"""A reward that agents share: the mean of their own, for as long as the env's episode lasts."""

from itertools import compress

import numpy as np

from touchline.base.errors import InputError
from touchline.envs.format.grouping import role_of
from touchline.envs.format.step_format import StepArrays


class TeamReward:
    """Each agent in `receivers` shares with the agents of its role, or with `all` agents."""

    def __init__(self, arrays: StepArrays, receivers: tuple[str, ...], scope: bool | str) -> None:
        roles = [role_of(agent) for agent in arrays.slots()]
        if scope is True and len(set(roles)) > 1:
            raise InputError(
                "share_reward: true is ambiguous, as this env has the roles "
                f"{', '.join(dict.fromkeys(roles))}. Say `all` if they cooperate, or `role` if "
                "they are opposed."
            )
        if scope == "role" and len(set(roles)) == 1:
            raise InputError(
                f"share_reward: role would join all agents, as each is a '{roles[0]}'. Say `all` "
                "if they cooperate. If they are opposed, leave each its own reward, or name them "
                "by side."
            )
        together = np.array(
            [[scope != "role" or role == role_of(agent) for agent in receivers] for role in roles]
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
        was_cut = np.concatenate([group.truncated for group in groups], 1).any(1)
        terminated = self._arrays.ended & ~was_cut
        truncated = self._arrays.ended & was_cut
        receivers = self._weights.shape[1]
        return rewards.ravel(), terminated.repeat(receivers), truncated.repeat(receivers)
