"""A group's policy: everything between a raw observation and an action."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from functools import cached_property
from typing import Annotated, Any, Literal

import numpy as np
import torch
from gymnasium import spaces
from pydantic import BeforeValidator
from torch import Tensor, nn

from touchline.base.fields import Count, Settings
from touchline.envs.format.spaces import ARRAY_SPACES, Leaves, is_byte_image
from touchline.envs.format.step_format import Group, Needs
from touchline.learning.encoders import NATURE_SMALLEST_SIDE
from touchline.learning.hardware import moved
from touchline.learning.network import Network, Team
from touchline.learning.network_settings import NetworkSettings
from touchline.learning.normalisers import NormalizeSettings, ValueScale
from touchline.learning.pipeline import Input, Pipeline, Tensors
from touchline.learning.view import View

PolicyKind = Literal["MlpPolicy", "CnnPolicy", "MultiInputPolicy"]


def _built_in(name: Any) -> Any:
    if isinstance(name, type) or (isinstance(name, str) and "." in name):
        raise ValueError(
            "policy classes written against SB3 are not supported. Name a built-in policy, and give it your network as "
            "policy_kwargs.features_extractor_class"
        )
    if isinstance(name, str) and name.endswith("LstmPolicy"):
        raise ValueError("that is a policy of --algo ppo_lstm")
    return name


PolicyName = Annotated[PolicyKind | None, BeforeValidator(_built_in)]


class PolicySettings(Settings, ABC):
    """With the spaces, all that is needed to build a policy again. Each kind of network has a subclass."""

    policy: PolicyName = (
        None  # `MlpPolicy`, `CnnPolicy` or `MultiInputPolicy`. Unset, the observations choose
    )
    policy_kwargs: NetworkSettings = NetworkSettings()  # the network and its optimiser
    normalize: NormalizeSettings | None = None  # running normalisation: true, or its options
    frame_stack: Count = (
        1  # observations stacked after normalising, with zeros before an episode's start
    )

    @abstractmethod
    def network(
        self, inputs: Mapping[str, Input], actions: spaces.Space, team: Team
    ) -> Network: ...

    def needs(self, masks: bool, learning: bool) -> Needs:
        return Needs(masks)

    def team(self, group: Group, state: Mapping[str, Input] | None) -> Team:
        return Team(len(group.agents))

    def value_scale(self) -> ValueScale | None:
        return None


def kind_for(space: spaces.Space) -> PolicyKind:
    images = [leaf for leaf in Leaves(space).spaces.values() if is_byte_image(leaf)]
    if any(sorted(image.shape)[1] < NATURE_SMALLEST_SIDE for image in images):
        return "MlpPolicy"
    if not isinstance(space, ARRAY_SPACES):
        return "MultiInputPolicy"
    return "CnnPolicy" if images else "MlpPolicy"


class Policy(nn.Module):
    """The pipeline stays on the CPU with the envs; the network may be elsewhere."""

    def __init__(
        self,
        group: Group,
        settings: PolicySettings,
        device: torch.device,
        state_space: spaces.Space | None = None,
    ) -> None:
        """With a `state_space`, the critic is central."""
        super().__init__()
        kind, network = settings.policy or kind_for(group.observation_space), settings.policy_kwargs
        self.group = group
        self.settings = settings.model_copy(update={"policy": kind})
        self.device = device
        self._on_cpu = device.type == "cpu"
        grids_are_images = kind == "CnnPolicy" or network.features_extractor_class in (
            "NatureCNN",
            "SmallCNN",
        )
        self.pipeline = Pipeline(
            group.observation_space, settings.normalize, settings.frame_stack, grids_are_images
        )
        self.state_space, self.state_pipeline = state_space, None
        if state_space is not None:
            normalize = settings.normalize and settings.normalize.model_copy(
                update={"norm_obs_keys": None}
            )
            self.state_pipeline = Pipeline(
                state_space, normalize, settings.frame_stack, grids_are_images=False
            )
        self.value_scale = settings.value_scale()
        team = settings.team(group, self.state_pipeline.inputs if self.state_pipeline else None)
        self.network = self.settings.network(self.pipeline.inputs, group.action_space, team).to(
            device
        )
        self.carried: Tensors = {}
        self.eval()

    @torch.no_grad()
    def carry(self, name: str, tensor: Tensor) -> None:
        """Keep a tensor of the learner's in the model, and give it the value that an earlier run left there."""
        if name in self.carried:
            tensor.copy_(self.carried[name])
        self.carried[name] = tensor

    @cached_property
    @torch.no_grad()
    def operations(self) -> int:
        """Floating-point operations in the network's forward pass on one step of one env."""
        from torch.utils.flop_counter import FlopCounterMode

        def zeros(pipeline: Pipeline | None, rows: int) -> Tensors:
            return (
                {key: torch.zeros(rows, *entry.shape) for key, entry in pipeline.inputs.items()}
                if pipeline
                else {}
            )

        observations, state = (
            zeros(self.pipeline, len(self.group.agents)),
            zeros(self.state_pipeline, 1),
        )
        with FlopCounterMode(display=False) as counter:
            self.network(
                self.on_device(View(observations, state=state, memory=self.network.blank_memory(1)))
            )
        return counter.get_total_flops()

    def on_device(self, view: View) -> View:
        return view if self._on_cpu else view.map(self.moved)

    def moved(self, tensor: Tensor) -> Tensor:
        """To the network's device, through pinned memory, so that the CPU need not wait for the copy."""
        return tensor if self._on_cpu else moved(tensor, self.device)

    @torch.no_grad()
    def choose(
        self, view: View, generator: np.random.Generator | None
    ) -> tuple[np.ndarray, Tensors]:
        return self.network.choose(self.on_device(view), generator)
