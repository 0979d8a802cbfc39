"""A group's policy: everything between a raw observation and an action."""

from functools import cached_property
from typing import Literal

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor, nn
from torch.utils.flop_counter import FlopCounterMode

from touchline.envs.spaces import ARRAY_SPACES, Leaves
from touchline.envs.step_format import Group
from touchline.learning.actor_critic import ActorCritic
from touchline.learning.encoders import NATURE_SMALLEST_SIDE
from touchline.learning.fields import Count, Settings
from touchline.learning.network_settings import NetworkSettings
from touchline.learning.normalisers import NormalizeSettings
from touchline.learning.pipeline import Pipeline, Tensors, is_byte_image

PolicyKind = Literal["MlpPolicy", "CnnPolicy", "MultiInputPolicy"]


class PolicySettings(Settings):
    """With the spaces, all that is needed to build a policy again."""

    policy: PolicyKind | None = None  # None chooses from the observation space
    policy_kwargs: NetworkSettings = NetworkSettings()
    normalize: NormalizeSettings | None = None
    frame_stack: Count = 1


def kind_for(space: spaces.Space) -> PolicyKind:
    images = [leaf for leaf in Leaves(space).spaces.values() if is_byte_image(leaf)]
    if any(sorted(image.shape)[1] < NATURE_SMALLEST_SIDE for image in images):
        return "MlpPolicy"
    if not isinstance(space, ARRAY_SPACES):
        return "MultiInputPolicy"
    return "CnnPolicy" if images else "MlpPolicy"


class Policy(nn.Module):
    """The pipeline stays on the CPU with the envs; the network may be elsewhere."""

    def __init__(self, group: Group, settings: PolicySettings, device: torch.device) -> None:
        super().__init__()
        kind, network = settings.policy or kind_for(group.observation_space), settings.policy_kwargs
        self.group = group
        self.settings = settings.model_copy(update={"policy": kind})
        self.device = device
        self._on_cpu = device.type == "cpu"
        grids_are_images = kind == "CnnPolicy" or network.features_extractor_class in ("NatureCNN", "SmallCNN")
        self.pipeline = Pipeline(group.observation_space, settings.normalize, settings.frame_stack, grids_are_images)
        self.network = ActorCritic(self.pipeline.inputs, group.action_space, kind, network).to(device)
        self.eval()

    @cached_property
    @torch.no_grad()
    def operations(self) -> int:
        """Floating-point operations in the network's forward pass on one row."""
        zeros = {key: torch.zeros(1, *entry.shape) for key, entry in self.pipeline.inputs.items()}
        with FlopCounterMode(display=False) as counter:
            self.network(*self.on_device(zeros, None))
        return counter.get_total_flops()

    def on_device(self, observations: Tensors, action_masks: Tensor | None) -> tuple[Tensors, Tensor | None]:
        if self._on_cpu:
            return observations, action_masks
        moved = {key: tensor.to(self.device) for key, tensor in observations.items()}
        return moved, None if action_masks is None else action_masks.to(self.device)

    @torch.no_grad()
    def choose(
        self, observations: Tensors, action_masks: Tensor | None, generator: torch.Generator | None
    ) -> np.ndarray:
        """Actions for the env, [row, ...]: drawn with `generator`, or without one the likeliest."""
        distribution = self.network.distribution
        outputs = self.network.action_outputs(*self.on_device(observations, action_masks)).cpu()
        actions = distribution.mode(outputs) if generator is None else distribution.sample(outputs, generator)
        return distribution.to_env(actions)
