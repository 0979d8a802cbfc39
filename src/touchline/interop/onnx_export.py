"""A group's policy as an ONNX file, from raw observations to the likeliest actions.

`docs/export.md` gives its inputs and outputs.
"""

import json
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn

from touchline.envs.format.masks import MASK_KEY
from touchline.interop.torch_module import ALIVE, PolicyModule
from touchline.parts.experience.policy import Policy

FORMAT_VERSION = 1
OPSET = 18
_EXAMPLE_BATCH = 3  # more than one, which would be taken for a fixed size


class _FlatModule(nn.Module):
    """A `PolicyModule` whose inputs and outputs are flat lists of tensors, as ONNX needs."""

    def __init__(self, policy: Policy, is_team: bool) -> None:
        super().__init__()
        self.module = PolicyModule(policy, is_team)
        state = self.module.initial_state(_EXAMPLE_BATCH)
        self.examples = self.module.blank_inputs(_EXAMPLE_BATCH) | state
        self._is_masked = policy.group.masked
        self._takes_alive = is_team and policy.network.reads_alive
        actions = [f"action.{part.key}" for part in self.module.action_format.parts] or ["action"]
        self.output_names = [*actions, *(f"next_{name}" for name in state)]

    def forward(self, *tensors: Tensor) -> tuple[Tensor, ...]:
        named = dict(zip(self.examples, tensors, strict=True))
        action_mask = named.get(MASK_KEY) if self._is_masked else None
        alive = named[ALIVE] if self._takes_alive else None
        actions, next_state = self.module.step(named, named, action_mask, alive)
        return *actions, *next_state.values()


def to_onnx(policy: Policy, is_team: bool, metadata: dict[str, str]) -> bytes:
    """Return the content of the policy's ONNX file, whose batch axis is free."""
    module = _FlatModule(policy, is_team).eval()
    batch = torch.export.Dim("batch")
    with _quietly():
        program: Any = torch.onnx.export(
            module,
            tuple(module.examples.values()),
            input_names=list(module.examples),
            output_names=module.output_names,
            dynamic_shapes=(tuple({0: batch} for _ in module.examples),),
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
    """Silence the exporter's remarks on torchvision and on its own deprecations."""
    exporter = logging.getLogger("torch.onnx")
    level = exporter.level
    exporter.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        exporter.setLevel(level)
