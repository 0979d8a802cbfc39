"""A group's policy as a plain torch module, from raw observations to the likeliest actions."""

from collections.abc import Mapping
from copy import deepcopy
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor, nn

from touchline.base.errors import InputError
from touchline.envs.format.actions import ActionFormat
from touchline.envs.format.masks import MASK_KEY, masks_by_part
from touchline.envs.format.spaces import Leaves, choice_counts, is_nested
from touchline.parts.experience.policy import Policy
from touchline.parts.networks.network import torch_dtype
from touchline.parts.networks.view import Tensors, View

ALIVE = "alive"  # the name of that input in an exported file
_STACK = "stack_"
_MEMORY = "memory"


class PolicyModule(nn.Module):
    """A copy of a policy with its normalisation, in torch alone. It starts on the CPU.

    Every tensor is [batch, ...], or for a team [batch, agent, ...]. Box actions are
    differentiable in the observations and the weights.

    Attributes:
        pipeline: encodes, normalises and stacks the observations.
        network: the algorithm's whole network, of which only the acting part runs.
        agents: a team's agents in the order of their axis, or None for a single agent.
        action_format: the parts of a Dict or Tuple action.
    """

    def __init__(self, policy: Policy, is_team: bool) -> None:
        super().__init__()
        self.pipeline = deepcopy(policy.pipeline)
        self.network = deepcopy(policy.network).cpu()
        self.agents = list(policy.group.agents) if is_team else None
        self.action_format = ActionFormat(policy.group.action_space)
        self._group = policy.group
        self._leaves = Leaves(policy.group.observation_space)
        self._agent_axis = (len(policy.group.agents),) if is_team else ()
        self._sees_masks = self._group.masked and self._observation_holds_masks()
        self.eval()

        self._blank_state: Tensors = {}  # one row of each entry
        if self.pipeline.frame_stack > 1:
            for key in self.pipeline.inputs:
                self._blank_state[_STACK + key] = self._blank_stack(key)
        self._memory_names: dict[str, str] = {}
        for key, memory in self._blank_acting_memory().items():
            self._memory_names[key] = _MEMORY if key == "actor" else f"{_MEMORY}_{key}"
            self._blank_state[self._memory_names[key]] = memory[0]

    def forward(
        self,
        observation: Any,
        state: Mapping[str, Tensor] | None = None,
        action_mask: Any = None,
        alive: Tensor | None = None,
    ) -> Any:
        """Return the actions, or with a frame stack or a memory, the actions and the next state.

        Dict and Tuple actions are tensors that are nested in the same way, and their mask may be.

        Args:
            observation: a tensor, or for a Dict or Tuple space, tensors nested in the same way.
            state: what the last step returned. None, or rows of `initial_state`, start an episode.
            action_mask: [batch, option], true where an action is legal.
            alive: [batch, agent], true where an agent is there; None for all. It matters only to a
                network in which agents see each other, as MAT's.
        """
        inputs = self._leaves.split(observation)
        inputs = {key: torch.as_tensor(part) for key, part in inputs.items()}
        self._require_batches(inputs)
        if action_mask is None and self._group.masked and not self._sees_masks:
            raise InputError("This model was trained with action masks: pass action_mask=.")
        if state is None:
            first = next(iter(inputs.values()))
            state = self.initial_state(first.shape[0], first.device)
        parts, next_state = self.step(inputs, state, action_mask, alive)
        actions = self.action_format.nest(parts)
        return (actions, next_state) if next_state else actions

    def initial_state(self, batch: int, device: torch.device | None = None) -> Tensors:
        """Return the state at an episode's start, each [batch, ...]; empty if none is kept."""
        return {
            name: self._repeated(row.to(device), batch) for name, row in self._blank_state.items()
        }

    def blank_inputs(self, batch: int) -> Tensors:
        """Return valid observations [batch, ...] by flat key, and then any mask and `alive`."""
        parts = self._leaves.split(self._leaves.blank())
        rows = {key: torch.tensor(np.asarray(part)) for key, part in parts.items()}
        if self._group.masked and not self._sees_masks:
            options = sum(choice_counts(self._group.action_space))
            rows[MASK_KEY] = torch.ones(options, dtype=torch.bool)
        if self.network.reads_alive and self.agents is not None:
            if ALIVE in rows:
                raise InputError(f"An entry of the observation is named '{ALIVE}', as an input is.")
            rows[ALIVE] = torch.ones((), dtype=torch.bool)
        return {key: self._repeated(row, batch) for key, row in rows.items()}

    def step(
        self,
        inputs: Mapping[str, Tensor],
        state: Mapping[str, Tensor],
        action_mask: Any,
        alive: Tensor | None = None,
    ) -> tuple[list[Tensor], Tensors]:
        """Do the work of `forward` on observations by flat key, with no checks.

        The actions are a list of one tensor, or of one for each part of a Dict or Tuple.
        """
        raw = {key: self._as_rows(inputs[key]) for key in self.pipeline.inputs}
        earlier = {name: self._as_rows(state[name]) for name in self._blank_state}
        stacks = self.pipeline.traced(raw, {key: earlier.get(_STACK + key) for key in raw})
        if action_mask is None and self._sees_masks:
            action_mask = self._leaves.join(inputs)[MASK_KEY]
        masks = None
        if action_mask is not None:
            example = next(iter(raw.values()))
            masks = self._flat_masks(action_mask, self._group.action_space, example)
        memory = {key: earlier[name] for key, name in self._memory_names.items()}
        present = None if alive is None else self._as_rows(torch.as_tensor(alive)).bool()
        actions, memory = self._likeliest(View(stacks, masks, memory=memory, alive=present))

        next_state = {_STACK + key: stacks[key] for key in raw if _STACK + key in earlier}
        next_state |= {name: memory[key] for key, name in self._memory_names.items()}
        next_state = {name: self._as_batch(rows) for name, rows in next_state.items()}
        return [self._as_batch(part) for part in self._parts_of(actions)], next_state

    def _parts_of(self, actions: Tensor) -> list[Tensor]:
        if not self.action_format.parts:
            return [actions]
        return [
            actions[:, span].reshape(-1, *space.shape).to(torch_dtype(space.dtype))
            for _, space, span in self.action_format.parts
        ]

    def _observation_holds_masks(self) -> bool:
        if MASK_KEY in self._leaves.spaces:
            return True
        space = self._leaves.space
        has_nested_masks = isinstance(space, spaces.Dict) and MASK_KEY in space.spaces
        return has_nested_masks and is_nested(self._group.action_space)

    def _flat_masks(self, mask: Any, space: Any, example: Tensor) -> Tensor:
        """Return a mask [row, option] from one that may be nested. `example` is [row, ...]."""
        if mask is None:
            return example.new_ones(example.shape[0], sum(choice_counts(space)), dtype=torch.bool)
        parts = masks_by_part(mask, space, "The action mask")
        if parts is None and isinstance(mask, tuple) and not np.isscalar(mask[0]):
            parts = [(index, None, own) for index, own in enumerate(mask)]  # a MultiDiscrete's
        if parts is None:
            return self._as_rows(torch.as_tensor(mask)).flatten(1).bool()
        masked = [(own, part) for _, part, own in parts if own is not None or choice_counts(part)]
        return torch.cat([self._flat_masks(own, part, example) for own, part in masked], 1)

    def _require_batches(self, inputs: Mapping[str, Tensor]) -> None:
        for key, tensor in inputs.items():
            shape = self._agent_axis + self._leaves.spaces[key].shape
            if tensor.ndim == 0 or tuple(tensor.shape[1:]) != shape:
                expected = ", ".join(map(str, ("batch", *shape)))
                raise InputError(
                    f"Expected '{key}' shaped [{expected}], but got {list(tensor.shape)}."
                )

    def _blank_stack(self, key: str) -> Tensor:
        entry = self.pipeline.inputs[key]
        return torch.zeros(entry.shape, dtype=torch.uint8 if entry.is_bytes else torch.float32)

    @torch.no_grad()
    def _blank_acting_memory(self) -> Tensors:
        """Return the part of the network's blank memory that acting renews, and so needs."""
        blank = self.network.blank_memory(1)
        if not blank:
            return {}
        stacks = {
            key: self._as_rows(self._repeated(self._blank_stack(key), 1))
            for key in self.pipeline.inputs
        }
        _, renewed = self._likeliest(View(stacks, memory=blank))
        return {key: blank[key] for key in renewed}

    def _likeliest(self, view: View) -> tuple[Tensor, Any]:
        result = self.network.likeliest(view)
        if not isinstance(result, tuple):  # a tensor of two rows would unpack too
            name = type(self.network).__name__
            raise InputError(f"{name}.likeliest must return the actions and the memory, or {{}}.")
        return result

    def _repeated(self, row: Tensor, batch: int) -> Tensor:
        return row.expand(batch, *self._agent_axis, *row.shape).clone()

    def _as_rows(self, tensor: Tensor) -> Tensor:
        return tensor.flatten(0, len(self._agent_axis))

    def _as_batch(self, rows: Tensor) -> Tensor:
        return rows.reshape(-1, *self._agent_axis, *rows.shape[1:])
