"""A group's policy: everything between a raw observation and an action."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor, nn

from touchline.envs.format.spaces import ARRAY_SPACES, Leaves, is_byte_image
from touchline.envs.format.step_format import Group
from touchline.parts.experience.normalisers import ValueScale
from touchline.parts.experience.pipeline import Pipeline
from touchline.parts.experience.team_reward import circles_of
from touchline.parts.hardware import moved
from touchline.parts.networks.network import Network, NetworkSpec, Team
from touchline.parts.networks.view import Tensors, View
from touchline.parts.settings.encoders import NATURE_SMALLEST_SIDE
from touchline.parts.settings.policy import PolicyKind, PolicySettings, TeamSettings


class Policy(nn.Module):
    """The pipeline, which stays on the CPU with the envs, and the network, which may be elsewhere.

    With a `state_space` the critic is central. `n_ids` is the number of agent ids of a policy that
    was trained for another number of agents.

    Attributes:
        network: what the algorithm trains.
        pipeline: normalises and stacks observations.
        value_scale: the units of the critic's predictions, or None if those are returns.
        carried: tensors of the learner's that the model keeps, such as SAC's temperature.
    """

    def __init__(
        self,
        group: Group,
        settings: PolicySettings,
        make_network: Callable[[NetworkSpec], Network],
        device: torch.device,
        state_space: spaces.Space | None = None,
        n_ids: int | None = None,
    ) -> None:
        super().__init__()
        kind = settings.policy or kind_for(group.observation_space)
        self.settings: Any = settings.model_copy(update={"policy": kind})
        self.group = group
        self.device = device
        self._on_cpu = device.type == "cpu"

        grids_are_images = kind == "CnnPolicy" or self.settings.encoder.is_cnn
        self.pipeline = Pipeline(
            group.observation_space, settings.normalize, settings.frame_stack, grids_are_images
        )
        self.state_space = state_space
        self.state_pipeline = (
            None if state_space is None else _state_pipeline(state_space, settings)
        )
        self.value_scale = ValueScale() if settings.scales_values else None

        team = _team_of(group, settings.team, self.state_pipeline, n_ids)
        spec = NetworkSpec(self.pipeline.inputs, group.action_space, team, self.settings)
        self.network = make_network(spec).to(device)
        self.carried: Tensors = {}
        self.eval()

    @torch.no_grad()
    def carry(self, name: str, tensor: Tensor) -> None:
        """Keep a tensor of the learner's in the model, and give it an earlier run's value."""
        if name in self.carried:
            tensor.copy_(self.carried[name])
        self.carried[name] = tensor

    @cached_property
    @torch.no_grad()
    def operations(self) -> int:
        """The floating-point operations in the network's forward pass on one step of one env."""
        from torch.utils.flop_counter import FlopCounterMode

        observations = _zeros(self.pipeline, len(self.group.agents))
        state = {} if self.state_pipeline is None else _zeros(self.state_pipeline, 1)
        view = View(observations, state=state, memory=self.network.blank_memory(1))
        with FlopCounterMode(display=False) as counter:
            self.network(self.on_device(view))
        return counter.get_total_flops()

    def on_device(self, view: View) -> View:
        """Return the view on the network's device."""
        return view if self._on_cpu else view.map(self.moved)

    def moved(self, tensor: Tensor) -> Tensor:
        """Return a tensor from the CPU on the network's device, without waiting for the copy."""
        return tensor if self._on_cpu else moved(tensor, self.device)

    @torch.no_grad()
    def choose(
        self, view: View, generator: np.random.Generator | None
    ) -> tuple[np.ndarray, Tensors]:
        """Return the network's actions [row, ...] for a view on the CPU, and its new memory."""
        return self.network.choose(self.on_device(view), generator)


def kind_for(space: spaces.Space) -> PolicyKind:
    """Choose the `policy` for an observation space, if the settings leave that open."""
    images = [leaf for leaf in Leaves(space).spaces.values() if is_byte_image(leaf)]
    if any(sorted(image.shape)[1] < NATURE_SMALLEST_SIDE for image in images):
        return "MlpPolicy"
    if not isinstance(space, ARRAY_SPACES):
        return "MultiInputPolicy"
    return "CnnPolicy" if images else "MlpPolicy"


def _state_pipeline(space: spaces.Space, settings: PolicySettings) -> Pipeline:
    normalize = settings.normalize and settings.normalize.model_copy(update={"norm_obs_keys": None})
    return Pipeline(space, normalize, settings.frame_stack, grids_are_images=False)


def _team_of(
    group: Group, settings: TeamSettings, state: Pipeline | None, n_ids: int | None
) -> Team:
    size = len(group.agents)
    scope = settings.share_reward
    has_one_reward = bool(scope) and len(set(circles_of(group, scope))) == 1
    # Agents that take turns discount by their own moves, so their returns differ.
    has_one_reward = has_one_reward and not group.takes_turns
    return Team(
        size,
        has_ids=settings.agent_ids and size > 1 if n_ids is None else n_ids > 0,
        state=None if state is None else state.inputs,
        share_reward=scope,
        has_one_value=state is not None and has_one_reward,
        trained_ids=n_ids,
    )


def _zeros(pipeline: Pipeline, rows: int) -> Tensors:
    return {key: torch.zeros(rows, *entry.shape) for key, entry in pipeline.inputs.items()}
