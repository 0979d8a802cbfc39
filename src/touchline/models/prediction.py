"""One group's part of a query, as its network reads it. A row is one agent in one env."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from touchline.base.errors import InputError
from touchline.envs.format.actions import ActionFormat
from touchline.envs.format.spaces import Leaves, choice_counts
from touchline.models.inputs import blank_action
from touchline.models.query import Query
from touchline.parts.experience.policy import Policy
from touchline.parts.experience.turn_feed import moved_on
from touchline.parts.networks.view import Tensors, View, view_in

State = dict[str, Tensors]
"""What `predict` hands from one step to the next, by group."""

# Beside the columns of a view, a group's state has these.
_ABSENT = "absent"  # [row], the agents that were not there; with turns, those yet to move
_MISSED_A_STATE = "missed_a_state"  # [env], where a central critic lacks part of the episode


def keeps_state(policy: Policy) -> bool:
    """Tell whether a policy's answers depend on the earlier steps of an episode."""
    return policy.pipeline.frame_stack > 1 or bool(policy.network.blank_memory(1))


class GroupRows:
    """A group's agents in one step of some envs. Those without an observation get blank rows.

    Attributes:
        policy: the group's.
        view: what the actor sees, on the CPU.
        absent: [row], the agents that are not there.
    """

    def __init__(self, policy: Policy, query: Query, state: Tensors | None) -> None:
        self.policy = policy
        self._query = query
        self._agents = policy.group.agents
        inputs = query.inputs

        self.absent = self._rows({agent: inputs[agent].absent for agent in inputs}, True)
        starts = self._rows({agent: inputs[agent].starts for agent in inputs}, True)
        self._takes_turns = policy.group.takes_turns
        if self._takes_turns:  # an agent that waits starts afresh only with its game
            starts = query.env_starts.repeat(len(self._agents)) | (state is None)
        memory = policy.network.blank_memory(query.n_envs)
        self._earlier: View | None = None
        self._missed_a_state = np.zeros(query.n_envs, bool)
        if state is not None:
            if len(state[_ABSENT]) != len(self.absent):
                raise InputError(
                    "This state belongs to a batch of another size. "
                    "Pass state=None to start afresh."
                )
            self._earlier = view_in(state)
            starts = starts | state[_ABSENT].numpy()
            memory = memory | dict(self._earlier.memory)
            if _MISSED_A_STATE in state:
                self._missed_a_state = state[_MISSED_A_STATE].numpy() & ~query.env_starts

        earlier_stacks = self._earlier and self._earlier.observations
        stacks = policy.pipeline(self._observations(), earlier_stacks, starts)
        if self._takes_turns and earlier_stacks is not None:
            stacks = moved_on(~self.absent, stacks, earlier_stacks)
        self._starts = starts
        critic_starts = query.env_starts if policy.network.team.has_one_value else starts
        flags = {"actor": torch.from_numpy(starts), "critic": torch.from_numpy(critic_starts)}
        alive = torch.from_numpy(~self.absent) if policy.network.reads_alive else None
        self.view = View(stacks, self._masks(), starts=flags, memory=memory, alive=alive)

    def predict(self, generator: np.random.Generator | None) -> tuple[dict[str, Any], Tensors]:
        """Return the actions by agent, and the state for the next step, which may be empty."""
        actions, memory = self.policy.choose(self.view, generator)
        state = self._next_state(memory) if keeps_state(self.policy) else {}
        unpack = ActionFormat(self.policy.group.action_space).unpack
        return {agent: unpack(own) for agent, own in self.by_agent(actions).items()}, state

    def critics_view(self) -> View:
        """Return `view` with the global state that a central critic needs, or refuse."""
        view = self._with_global_state()
        if view is None:
            raise InputError(
                "This model's critic reads the env's global state. Pass global_state=env.state()."
            )
        if self._missed_a_state.any():
            raise InputError(
                "This model's critic remembers the global state of earlier steps. "
                "Pass global_state= to predict() too, at every step of the episode."
            )
        return view

    def actions(self, by_agent: Mapping[str, np.ndarray]) -> Tensor:
        """Return the agents' actions, each [env, ...], as rows [row, ...]."""
        return torch.tensor(self._rows(by_agent, blank_action(self.policy.group.action_space)))

    def by_agent(self, rows: np.ndarray) -> dict[str, Any]:
        """Split rows [row, ...] among the agents in the query: [env, ...] each, or one member."""
        grid = rows.reshape(self._query.n_envs, len(self._agents), *rows.shape[1:])
        envs = slice(None) if self._query.batch_shape else 0
        return {
            agent: grid[envs, slot]
            for slot, agent in enumerate(self._agents)
            if agent in self._query.inputs
        }

    @torch.no_grad()
    def _next_state(self, actors_memory: Tensors) -> Tensors:
        """Keep the critic's history beside the actor's, so that any later step can be valued."""
        state = {_ABSENT: torch.from_numpy(self.absent)}
        if self._takes_turns:
            state[_ABSENT] = torch.from_numpy(self.absent & self._starts)
        view = self._with_global_state()
        if view is None:
            state[_MISSED_A_STATE] = torch.ones(self._query.n_envs, dtype=torch.bool)
            return state | View(self.view.observations, memory=self._kept(actors_memory)).columns()
        if self._missed_a_state.any():
            state[_MISSED_A_STATE] = torch.from_numpy(self._missed_a_state)
        memory = actors_memory
        if view.memory.keys() - memory.keys():
            memory = memory | self.policy.network.critic_memory(self.policy.on_device(view))
        return (
            state | View(view.observations, state=view.state, memory=self._kept(memory)).columns()
        )

    def _kept(self, memory: Tensors) -> Tensors:
        """Return the new memory, but for that of agents who are waiting for their turn."""
        return moved_on(~self.absent, memory, self.view.memory) if self._takes_turns else memory

    def _with_global_state(self) -> View | None:
        pipeline = self.policy.state_pipeline
        if pipeline is None or not self.policy.network.reads_state:
            return self.view
        if self._query.global_state is None:
            return None
        earlier_stacks = self._earlier.state if self._earlier and self._earlier.state else None
        stacks = pipeline(self._query.global_state, earlier_stacks, self._query.env_starts)
        return self.view._replace(state=stacks)

    def _observations(self) -> dict[str, np.ndarray]:
        leaves = Leaves(self.policy.group.observation_space)
        inputs = self._query.inputs
        given = [agent for agent in self._agents if agent in inputs]
        return {
            key: self._rows({agent: inputs[agent].observations[key] for agent in given}, blank)
            for key, blank in leaves.split(leaves.blank()).items()
        }

    def _masks(self) -> Tensor | None:
        masks = {
            agent: inputs.masks
            for agent, inputs in self._query.inputs.items()
            if agent in self._agents and inputs.masks is not None
        }
        if not masks:
            return None
        all_legal = np.ones(sum(choice_counts(self.policy.group.action_space)), bool)
        return torch.from_numpy(self._rows(masks, all_legal))

    def _rows(self, by_agent: Mapping[str, np.ndarray], filler: Any) -> np.ndarray:
        """Interleave the agents' arrays [env, ...] as [row, ...], with `filler` for the missing."""
        shape = np.shape(filler)
        blank = np.broadcast_to(filler, (self._query.n_envs, *shape))
        columns = [by_agent.get(agent, blank) for agent in self._agents]
        return np.stack(columns, 1).reshape(-1, *shape)
