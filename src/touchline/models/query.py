"""One call to a model: the checked inputs of all agents, and the global state if there is one."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
from gymnasium import spaces

from touchline.base.errors import InputError, did_you_mean
from touchline.envs.adapters.global_state import JoinedObservations
from touchline.envs.format.spaces import Leaves
from touchline.envs.format.step_format import SOLO, Layout
from touchline.models.inputs import AgentInputs, Arrays, checked_arrays


class Query:
    """The arguments of `Model.predict`, or of a method that takes the same, once they are checked.

    `layout` is the model's.

    Attributes:
        inputs: those of each agent that was given an observation, by name.
        batch_shape: (envs,) for a batch, and () for a single observation.
        n_envs: 1 for a single observation.
    """

    def __init__(
        self,
        layout: Layout,
        observation: Any,
        episode_start: Any,
        action_mask: Any,
        alive: Any,
        global_state: Any,
    ) -> None:
        self._layout = layout
        self._groups = {agent: group for group in layout.groups.values() for agent in group.agents}
        self._observation = observation

        observations = self._by_agent(observation, "observation")
        masks = {} if action_mask is None else self._by_agent(action_mask, "action_mask")
        presence = {} if alive is None else self._by_agent(alive, "alive")
        if isinstance(episode_start, Mapping):
            starts = self._by_agent(episode_start, "episode_start")
        else:
            starts = dict.fromkeys(observations, episode_start)
        self.inputs = {
            agent: AgentInputs.checked(
                self._groups[agent],
                seen,
                masks.get(agent),
                starts.get(agent),
                presence.get(agent, True),
            )
            for agent, seen in observations.items()
        }

        batch_shapes = {inputs.batch_shape for inputs in self.inputs.values()}
        if len(batch_shapes) > 1:
            raise InputError("Give each agent one observation, or each a batch of the same size.")
        self.batch_shape = next(iter(batch_shapes), ())
        self.n_envs = self.batch_shape[0] if self.batch_shape else 1
        self._given_state = None if global_state is None else self._checked_state(global_state)

    @cached_property
    def env_starts(self) -> np.ndarray:
        """The envs [env] in which every agent that is there starts a new episode."""
        some_start = np.zeros(self.n_envs, bool)
        some_go_on = np.zeros(self.n_envs, bool)
        for inputs in self.inputs.values():
            some_start |= inputs.starts
            some_go_on |= ~inputs.starts & ~inputs.absent
        return some_start & ~some_go_on

    @cached_property
    def global_state(self) -> Arrays | None:
        """What a central critic reads, each [env, ...]. None if only the env could tell that."""
        if self._given_state is not None or not self._layout.joined_agents:
            return self._given_state
        return self._joined_observations()

    def checked_actions(self, action: Any) -> dict[str, np.ndarray]:
        """Return the actions [env, ...] of each agent that was given an observation."""
        actions = self._by_agent(action, "action")
        if actions.keys() != self.inputs.keys():
            raise InputError(
                f"Give an action for each agent that has an observation, {list(self.inputs)}."
            )
        return {
            agent: inputs.checked_actions(self._groups[agent].action_space, actions[agent])
            for agent, inputs in self.inputs.items()
        }

    def reply(self, answers: Mapping[str, Any]) -> Any:
        """Return the agents' answers as the observation came: alone, or in a dict by agent."""
        if not self._layout.is_team:
            return answers[SOLO]
        return {agent: answers[str(agent)] for agent in self._observation}

    def _by_agent(self, value: Any, name: str) -> dict[str, Any]:
        if not self._layout.is_team:
            return {SOLO: value}
        agents = list(self._groups)
        if not isinstance(value, Mapping):
            raise InputError(
                f"This model is a team: `{name}` must be a dict by agent, of {agents}."
            )
        for agent in map(str, value):
            if agent not in self._groups:
                hint = did_you_mean(agent, agents)
                raise InputError(f"There is no agent '{agent}' in {agents}.{hint}")
        return {str(agent): entry for agent, entry in value.items()}

    def _checked_state(self, global_state: Any) -> Arrays:
        space: spaces.Space | None = self._layout.state_space
        if space is None:
            raise InputError("This model has no central critic, and so takes no global_state.")
        arrays, batch_shape = checked_arrays(space, global_state, "global state")
        if batch_shape != self.batch_shape:
            raise InputError("Give one global_state for each env that has observations.")
        return arrays

    def _joined_observations(self) -> Arrays:
        leaves = {
            agent: Leaves(self._groups[agent].observation_space)
            for agent in self._layout.joined_agents
        }
        joined = JoinedObservations(leaves)
        state = {
            key: np.zeros((self.n_envs, *space.shape), space.dtype)
            for key, space in joined.leaves.spaces.items()
        }
        for env in range(self.n_envs):
            present = {}
            for agent, inputs in self.inputs.items():
                if not inputs.absent[env]:
                    parts = {key: array[env] for key, array in inputs.observations.items()}
                    present[agent] = leaves[agent].join(parts)
            for key, part in joined.leaves.split(joined.read(present)).items():
                state[key][env] = part
        return state
