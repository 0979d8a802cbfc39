"""A group's policy as an ONNX file: from raw observations to the likeliest actions. See `docs/export.md`."""

import json
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from touchline.envs.format.masks import MASK_KEY
from touchline.envs.format.spaces import Leaves, choice_counts
from touchline.parts.experience.policy import Policy
from touchline.parts.networks.view import Tensors, View

FORMAT_VERSION = 1
OPSET = 18
_STACK, _MEMORY = "stack_", "memory"
_ROWS_IN_THE_EXAMPLE = 3  # more than one, which would be taken for a fixed size


class _Graph(nn.Module):
    """Each input and output is [batch, ...], or for a team [batch, agent, ...]."""

    def __init__(self, policy: Policy, is_team: bool) -> None:
        super().__init__()
        self.policy, group = policy, policy.group
        self._agents = (len(group.agents),) if is_team else ()
        leaves = Leaves(group.observation_space)
        blank = {
            key: torch.tensor(np.asarray(part))
            for key, part in leaves.split(leaves.blank()).items()
        }
        self._keys = list(blank)
        if group.masked and MASK_KEY not in blank:
            blank[MASK_KEY] = torch.ones(sum(choice_counts(group.action_space)), dtype=torch.bool)
        state: Tensors = {}
        if policy.pipeline.frame_stack > 1:
            for key, entry in policy.pipeline.inputs.items():
                state[_STACK + key] = torch.zeros(
                    entry.shape, dtype=torch.uint8 if entry.is_bytes else torch.float32
                )
        if memory := policy.network.blank_memory(1):
            state[_MEMORY] = memory["actor"][0]
        self.inputs = {
            name: row.expand(_ROWS_IN_THE_EXAMPLE, *self._agents, *row.shape).clone()
            for name, row in (blank | state).items()
        }
        self.outputs = ["action", *(f"next_{name}" for name in state)]

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        rows = {
            name: t.flatten(0, len(self._agents))
            for name, t in zip(self.inputs, inputs, strict=True)
        }
        stacks = self.policy.pipeline.traced(
            rows, {key: rows.get(_STACK + key) for key in self._keys}
        )
        masks = rows[MASK_KEY].flatten(1).bool() if self.policy.group.masked else None
        view = View(stacks, masks, memory={"actor": rows[_MEMORY]} if _MEMORY in rows else {})
        actions, memory = self.policy.network.likeliest(view)
        outputs = [
            actions,
            *(stacks[key] for key in self._keys if _STACK + key in rows),
            *memory.values(),
        ]
        return tuple(output.reshape(-1, *self._agents, *output.shape[1:]) for output in outputs)


def to_onnx(policy: Policy, is_team: bool, metadata: dict[str, str]) -> bytes:
    graph = _Graph(policy, is_team).eval()
    batch = torch.export.Dim("batch")
    with _quietly():
        program: Any = torch.onnx.export(
            graph,
            tuple(graph.inputs.values()),
            input_names=list(graph.inputs),
            output_names=graph.outputs,
            dynamic_shapes=(tuple({0: batch} for _ in graph.inputs),),
            opset_version=OPSET,
            verbose=False,
        )
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # they hold stack traces, with the paths of this machine
    program.model.metadata_props.update(metadata | {"format_version": str(FORMAT_VERSION)})
    if is_team:
        program.model.metadata_props["agents"] = json.dumps(policy.group.agents)
    return program.model_proto.SerializeToString()


@contextmanager
def _quietly() -> Iterator[None]:
    """The exporter remarks on torchvision, and on its own deprecations."""
    exporter = logging.getLogger("torch.onnx")
    level = exporter.level
    exporter.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        exporter.setLevel(level)
