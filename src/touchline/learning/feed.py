"""One group's arrays in a pool, as a policy sees them. A row is one agent in one env."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from touchline.envs.format.step_format import StepArrays
from touchline.learning.normalisers import RewardScaler
from touchline.learning.pipeline import Tensors
from touchline.learning.policy import Policy
from touchline.learning.team_reward import TeamReward
from touchline.learning.view import NOTHING, View, view_in


class Outcome(NamedTuple):
    """What a step brought. The arrays have an entry for each of the critic's values, and are the receiver's to keep."""

    rewards: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray  # only where not also terminated
    last_envs: np.ndarray | None = None  # those with a truncation, if there are any
    last_view: View | None = None  # what those envs ended on


def _as_rows(array: np.ndarray) -> np.ndarray:
    """A view [env, agent, ...] -> [row, ...]."""
    return array.reshape(-1, *array.shape[2:])


class Feed:
    """Holds what the agents act on next, `view` and `present`, which are replaced at each step.

    `valued` marks the critic's values that count: all of them if the reward is shared, as the return then runs on
    past an agent's death. Otherwise `departed` marks the agents that have left an episode which goes on, and may
    still be paid. What is named `raw` is a view of the pool's arrays, which its next step overwrites.
    """

    view: View
    present: np.ndarray

    def __init__(self, arrays: StepArrays, name: str, policy: Policy, *, learning: bool) -> None:
        group, settings, team = arrays[name], policy.settings, policy.network.team
        self._arrays, self._learning, self._is_team = arrays, learning, arrays.layout.is_team
        self.infos = arrays.infos
        self._pipeline, self._state_pipeline = (
            policy.pipeline,
            policy.state_pipeline if learning else None,
        )
        self.raw = {key: _as_rows(array) for key, array in group.observations.items()}
        self.raw_last = {key: _as_rows(array) for key, array in group.last_observations.items()}
        self.raw_masks = None if group.action_masks is None else _as_rows(group.action_masks)
        self.raw_last_masks = (
            None if group.last_action_masks is None else _as_rows(group.last_action_masks)
        )
        self._actions, self.raw_rewards, self._terminated, self._truncated, self._alive = map(
            _as_rows, (group.actions, group.rewards, group.terminated, group.truncated, group.alive)
        )
        self._n_envs, self._has_one_value = len(arrays.ended), team.has_one_value
        self._all_values = np.ones(self._n_envs * team.values, bool)
        self._team_reward, self.scaler = None, None
        if learning and self._is_team and team.share_reward:
            self._team_reward = TeamReward(
                arrays, group.group.agents[: team.values], team.share_reward
            )
        if learning and settings.normalize and settings.normalize.norm_reward:
            self.scaler = RewardScaler(len(self._all_values), settings.normalize)
            for key, statistic in self.scaler.moments.named_buffers():
                policy.carry(f"return_{key}", statistic)
        self._memory: Mapping[str, Tensor] = policy.network.blank_memory(self._n_envs)
        self.departed = np.zeros_like(self._alive)
        self._observe(None, np.ones_like(self._alive))

    @property
    def valued(self) -> np.ndarray:
        return self.present if self._team_reward is None else self._all_values

    @property
    def may_pay_late(self) -> bool:
        """Whether an absent agent's row can hold a reward. A shared return takes that in by itself."""
        return self._is_team and self._team_reward is None

    def submit(self, actions: np.ndarray, memory: Mapping[str, Tensor] = NOTHING) -> None:
        """Set the actions [row, ...] for the pool's next step, and what the network remembers after choosing them."""
        self._actions[:] = actions
        self._memory = memory

    def advance(self) -> Outcome:
        """Take in the step that the pool has just made."""
        rewards, terminated = self.raw_rewards, self._terminated.copy()
        counted = self.valued
        if self._is_team:
            terminated |= ~self.present  # no value carries over a step in which an agent was absent
        if self.may_pay_late:
            has_acted = self.present | self.departed
            rewards = (
                rewards * has_acted
            )  # what comes before an agent's first step is no action's doing
            counted = self.present | (rewards != 0)
            has_ended = self._arrays.ended.repeat(len(rewards) // self._n_envs)
            self.departed = has_acted & ~self._alive & ~has_ended
        truncated = self._truncated & ~terminated
        starts = terminated | truncated
        if self._team_reward is not None:
            rewards, terminated, truncated = self._team_reward.read()
        if self.scaler is not None:
            rewards = self.scaler(rewards, terminated | truncated, counted)
        earlier = self.view
        self._observe(earlier, starts)
        last = (
            self._last(earlier, truncated) if self._learning and np.count_nonzero(truncated) else ()
        )
        return Outcome(rewards.astype(np.float32), terminated, truncated, *last)

    def state_dict(self) -> dict[str, Any]:
        scaler = self.scaler and self.scaler.state_dict()
        return {"view": self.view.columns(), "scaler": scaler, "departed": self.departed}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """The pool must have been restored first."""
        self.present = self._alive.copy()
        self.view = view_in(state["view"]).map(
            Tensor.cpu
        )  # a memory may have been saved from a GPU
        self.departed = np.array(state.get("departed", np.zeros_like(self._alive)))
        if self.scaler is not None:
            self.scaler.load_state_dict(state["scaler"])

    def _observe(self, earlier: View | None, starts: np.ndarray) -> None:
        self.present = self._alive.copy()
        if self._learning:
            self._pipeline.update(self.raw, self.present)
        observations = self._pipeline.forward(self.raw, earlier and earlier.observations, starts)
        masks = None if self.raw_masks is None else torch.from_numpy(self.raw_masks.copy())
        state, flags = NOTHING, NOTHING
        if self._state_pipeline is not None:
            self._state_pipeline.update(self._arrays.state, slice(None))
            state = self._state_pipeline.forward(
                self._arrays.state, earlier and earlier.state, self._arrays.ended
            )
        if self._memory:
            critic = self._arrays.ended.copy() if self._has_one_value else starts
            flags = {"actor": torch.from_numpy(starts), "critic": torch.from_numpy(critic)}
        self.view = View(observations, masks, state, flags, self._memory)

    def _last(self, earlier: View, truncated: np.ndarray) -> tuple[np.ndarray, View]:
        envs = np.flatnonzero(truncated.reshape(self._n_envs, -1).any(1))

        def of_those_envs(columns: Mapping[str, Any]) -> dict[str, Any]:
            return {
                key: rows.reshape(self._n_envs, -1, *rows.shape[1:])[envs].reshape(
                    -1, *rows.shape[1:]
                )
                for key, rows in columns.items()
            }

        observations = self._pipeline.forward(
            of_those_envs(self.raw_last), of_those_envs(earlier.observations)
        )
        state: Tensors = {}
        if self._state_pipeline is not None:
            state = self._state_pipeline.forward(
                of_those_envs(self._arrays.last_state), of_those_envs(earlier.state)
            )
        masks = (
            None
            if self.raw_last_masks is None
            else torch.from_numpy(of_those_envs({"": self.raw_last_masks})[""])
        )
        return envs, View(observations, masks, state, memory=of_those_envs(self._memory))
