"""The feed of a turn-based game, where a transition runs from a move to its player's next turn."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from touchline.envs.adapters.global_state import JoinedObservations
from touchline.envs.format.spaces import Leaves
from touchline.envs.format.step_format import StepArrays
from touchline.parts.experience.feed import Feed, Outcome
from touchline.parts.experience.intake import Compiler
from touchline.parts.experience.policy import Policy
from touchline.parts.networks.view import NOTHING, Tensors, View


def feed_for(arrays: StepArrays, name: str, policy: Policy, *, learning: bool) -> Feed:
    """Return the kind of feed that a group's env calls for."""
    kind = TurnFeed if arrays[name].group.takes_turns else Feed
    return kind(arrays, name, policy, learning=learning)


def moved_on(moves: np.ndarray, new: Mapping[str, Tensor], old: Mapping[str, Tensor]) -> Tensors:
    """Return the `new` columns [row, ...] where an agent `moves` [row], and else the `old`."""
    columns = {}
    for key, column in new.items():
        flags = torch.from_numpy(moves).to(column.device).view(-1, *[1] * (column.ndim - 1))
        columns[key] = column.where(flags, old[key].to(column.device))
    return columns


class TurnFeed(Feed):
    """Shows each agent its own turns. Its stack and its memory stand still while it waits.

    A move is open until its agent is to move again, or leaves. An outcome is about the moves that
    its step has closed, each with all rewards since it was made; the other rows are zeros. Its
    `last_envs` has an entry for each truncated row.

    Attributes:
        closed: [row], the agents whose moves the last step closed.
        open: [row], the agents whose latest move is still open.
    """

    open: np.ndarray
    _earned: np.ndarray
    _starts: np.ndarray

    def __init__(self, arrays: StepArrays, name: str, policy: Policy, *, learning: bool) -> None:
        super().__init__(arrays, name, policy, learning=learning)
        self._agents = arrays[name].group.agents
        self._forget_moves()

    @property
    def valued(self) -> np.ndarray:
        return self.present

    @property
    def may_pay_late(self) -> bool:
        return False

    def submit(self, actions: np.ndarray, memory: Mapping[str, Tensor] = NOTHING) -> None:
        super().submit(actions, moved_on(self.present, memory, self._memory))

    def offer_compiler(self, compiler: Compiler, is_used: bool) -> None:
        super().offer_compiler(compiler, is_used)
        self._intake = None  # it would move the stacks of those who wait

    def restart(self) -> None:
        super().restart()
        self._forget_moves()

    def advance(self) -> Outcome:
        ended = self._arrays.ended.repeat(len(self._agents))
        has_left = self._terminated | self._truncated
        was_open = self.open | self.present
        paid = self.raw_rewards
        terminated = self._terminated
        truncated = self._truncated & ~terminated
        if self._team_reward is not None:
            paid, _, _ = self._team_reward.read()
            # A shared return runs on past an agent's leaving, to the end of the game.
            self.departed = (self.departed | has_left) & was_open
            truncated = truncated & ended
            terminated = self.departed & ended & ~truncated
            self.departed = self.departed & ~ended & ~self._alive
        terminated = terminated & was_open
        truncated = truncated & was_open

        # A game that ends with no flag for a waiting agent was lost in a crash, and its move too.
        self.closed = terminated | truncated | (was_open & self._alive & ~ended)
        self.open = was_open & ~self.closed & ~ended
        earned = self._earned + paid * was_open
        self._earned = earned * self.open
        self.unscaled_rewards = earned * self.closed
        self.given_rewards = self._scaled(self.unscaled_rewards, terminated | truncated | ended)

        earlier = self.view
        self._starts = (self._starts & ~self.present) | has_left | ended
        self._observe(earlier, self._starts)
        last_envs = last_view = next_observations = None
        if self._learning and truncated.any():
            last_envs, slots = np.divmod(np.flatnonzero(truncated), len(self._agents))
            last_view = self._last_view_of_each(earlier, last_envs, slots)
        if self.keeps_next_observations or self.rollout_hooks:
            next_observations = self._next_observations(earlier)
        rewards = self.given_rewards.astype(np.float32)
        return Outcome(rewards, terminated, truncated, last_envs, last_view, next_observations)

    def state_dict(self) -> dict[str, Any]:
        moves = {"open": self.open, "earned": self._earned, "starts": self._starts}
        return super().state_dict() | moves

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self._memory = self.view.memory
        self.open = np.array(state["open"])
        self._earned = np.array(state["earned"])
        self._starts = np.array(state["starts"])

    def _forget_moves(self) -> None:
        self.open = np.zeros_like(self._alive)
        self.closed = np.zeros_like(self._alive)
        self._earned = np.zeros(len(self._alive))  # by each open move so far
        self._starts = np.ones_like(self._alive)  # the agents whose next move is their first

    def _scaled(self, rewards: np.ndarray, ended: np.ndarray) -> np.ndarray:
        """Apply any `norm_reward`, whose returns are discounted once for each closed move."""
        scaler = self.scaler
        if scaler is None:
            return rewards
        before = scaler.returns
        scaled = scaler(rewards, ended, self.closed)
        scaler.returns = np.where(self.closed | ended, scaler.returns, before)
        return scaled

    def _observe(self, earlier: View | None, starts: np.ndarray) -> None:
        super()._observe(earlier, starts)
        if earlier is not None and self._pipeline.frame_stack > 1:
            stacks = moved_on(self.present, self.view.observations, earlier.observations)
            self.view = self.view._replace(observations=stacks)

    def _last_view_of_each(self, earlier: View, envs: np.ndarray, slots: np.ndarray) -> View:
        """Return a step of an env for each truncated agent, as if that agent were to move in it."""
        view = self._last_view(earlier, envs)
        joined_agents = self._arrays.layout.joined_agents
        if self._state_pipeline is None or not joined_agents:
            return view
        # The critic has only ever seen states that hold the mover's observation alone.
        seats = self._arrays.slots()
        leaves = {agent: Leaves(seats[agent][0].group.observation_space) for agent in joined_agents}
        joiner = JoinedObservations(leaves)
        states = []
        for env, slot in zip(envs, slots, strict=True):
            agent = self._agents[slot]
            last = seats[agent][0].last_observations
            observation = leaves[agent].join({key: last[key][env, slot] for key in last})
            states.append(joiner.leaves.split(joiner.read({agent: observation})))
        raw = {key: np.zeros_like(array[envs]) for key, array in self.raw_last_state.items()}
        for index, state in enumerate(states):
            for key, part in state.items():
                raw[key][index] = part
        stacks = {key: stack[envs] for key, stack in earlier.state.items()}
        return view._replace(state=self._state_pipeline.forward(raw, stacks))
