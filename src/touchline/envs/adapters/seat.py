"""One agent of a team, as the arrays hold it."""

from typing import Any

import numpy as np

from touchline.envs.format.masks import write_mask
from touchline.envs.format.misfit import Misfit
from touchline.envs.format.spaces import Leaves
from touchline.envs.format.step_format import GroupArrays


class Seat:
    """Reads and writes one agent's place, `[row, slot]`, in its group's arrays."""

    def __init__(self, agent: Any, arrays: GroupArrays, row: int, slot: int) -> None:
        self._arrays = arrays
        self._at = (row, slot)
        self._name = f"Agent '{agent}'"
        self._leaves = Leaves(arrays.group.observation_space)
        self._blank = self._leaves.blank()

    @property
    def is_alive(self) -> bool:
        """Whether the arrays have the agent acting next."""
        return bool(self._arrays.alive[self._at])

    def read_action(self) -> Any:
        """Return the agent's action, as a copy that the env may keep or change."""
        return self._arrays.action_format.for_env(self._arrays.actions[self._at])

    def read_observation(self) -> Any:
        """Return a copy of the observation that was last written for the agent to act on."""
        observations = self._arrays.observations
        return self._leaves.join(
            {key: array[self._at].copy() for key, array in observations.items()}
        )

    def write_outcome(self, reward: float, terminated: bool, truncated: bool) -> None:
        """Write what a step brought the agent."""
        self._arrays.rewards[self._at] = reward
        self._arrays.terminated[self._at] = terminated
        self._arrays.truncated[self._at] = truncated

    def write_observation(self, observation: Any) -> None:
        """Write what the agent acts on next. None means that it is absent."""
        self._arrays.alive[self._at] = observation is not None
        self._write(self._arrays.observations, observation)

    def write_last_observation(self, observation: Any) -> None:
        """Write what the agent sees as some agent leaves. None means that it is absent."""
        self._write(self._arrays.last_observations, observation)

    def write_last_mask(self, mask: np.ndarray | None) -> None:
        """Write the mask [option] that goes with the last observation, or blank it for None."""
        masks = self._arrays.last_action_masks
        if masks is not None:
            is_given = mask is not None and mask.size == masks.shape[-1]
            masks[self._at] = mask if is_given else False

    def write_mask(self, mask: np.ndarray | None) -> None:
        """Write the agent's mask [option]. None allows every action."""
        masks = self._arrays.action_masks
        if masks is None:
            if mask is not None:
                raise Misfit(
                    f"{self._name} has an action mask now, but had none after the first reset."
                )
        elif mask is None:
            masks[self._at] = True
        else:
            write_mask(masks[self._at], mask)

    def _write(self, target: dict[str, np.ndarray], observation: Any) -> None:
        if observation is None:
            observation = self._blank
        self._leaves.write(target, self._at, observation, self._name)
