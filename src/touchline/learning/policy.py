"""A group's policy: everything between a raw observation and an action."""

from functools import cached_property
from typing import Annotated, Literal

import numpy as np
import torch
from gymnasium import spaces
from torch import nn
from torch.utils.flop_counter import FlopCounterMode

from touchline.envs.spaces import ARRAY_SPACES, Leaves, is_byte_image
from touchline.envs.step_format import Group, Needs
from touchline.envs.teams.grouping import role_of
from touchline.learning.actor_critic import ActorCritic, Team
from touchline.learning.encoders import NATURE_SMALLEST_SIDE
from touchline.learning.fields import Count, Settings, one_message
from touchline.learning.network_settings import NetworkSettings
from touchline.learning.normalisers import NormalizeSettings, ValueScale
from touchline.learning.pipeline import Pipeline, Tensors
from touchline.learning.view import View

PolicyKind = Literal["MlpPolicy", "CnnPolicy", "MultiInputPolicy"]


class PolicySettings(Settings):
    """With the spaces, all that is needed to build a policy again."""

    policy: PolicyKind | None = None  # None chooses from the observation space
    policy_kwargs: NetworkSettings = NetworkSettings()
    normalize: NormalizeSettings | None = None
    frame_stack: Count = 1
    normalize_values: bool = False
    critic_input: Literal["own", "state", "observations"] = "own"
    share_policy: Annotated[bool | Literal["all"], one_message("expected true, false or all")] = True
    share_reward: Annotated[bool | Literal["role", "all"], one_message("expected true, false, role or all")] = False
    agent_ids: bool = False

    def needs(self, masks: bool, learning: bool) -> Needs:
        state = self.critic_input if learning and self.critic_input != "own" else None
        return Needs(masks, state, self.share_policy)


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
        self, group: Group, settings: PolicySettings, device: torch.device, state_space: spaces.Space | None = None
    ) -> None:
        """With a `state_space`, the critic is central."""
        super().__init__()
        kind, network = settings.policy or kind_for(group.observation_space), settings.policy_kwargs
        self.group = group
        self.settings = settings.model_copy(update={"policy": kind})
        self.device = device
        self._on_cpu = device.type == "cpu"
        grids_are_images = kind == "CnnPolicy" or network.features_extractor_class in ("NatureCNN", "SmallCNN")
        self.pipeline = Pipeline(group.observation_space, settings.normalize, settings.frame_stack, grids_are_images)
        self.state_space, self.state_pipeline = state_space, None
        if state_space is not None:
            normalize = settings.normalize and settings.normalize.model_copy(update={"norm_obs_keys": None})
            self.state_pipeline = Pipeline(state_space, normalize, settings.frame_stack, grids_are_images=False)
        self.value_scale = ValueScale() if settings.normalize_values else None
        self.network = ActorCritic(self.pipeline.inputs, group.action_space, kind, network, self._team()).to(device)
        self.eval()

    @cached_property
    @torch.no_grad()
    def operations(self) -> int:
        """Floating-point operations in the network's forward pass on one step of one env."""

        def zeros(pipeline: Pipeline | None, rows: int) -> Tensors:
            return {key: torch.zeros(rows, *entry.shape) for key, entry in pipeline.inputs.items()} if pipeline else {}

        observations, state = zeros(self.pipeline, len(self.group.agents)), zeros(self.state_pipeline, 1)
        with FlopCounterMode(display=False) as counter:
            self.network(self.on_device(View(observations, state=state, memory=self.network.blank_memory(1))))
        return counter.get_total_flops()

    def on_device(self, view: View) -> View:
        return view if self._on_cpu else view.map(lambda tensor: tensor.to(self.device))

    @torch.no_grad()
    def choose(self, view: View, generator: np.random.Generator | None) -> tuple[np.ndarray, Tensors]:
        """Actions for the env, [row, ...], drawn with `generator` or without one the likeliest; and the new memory."""
        distribution = self.network.distribution
        outputs, memory = self.network.act(self.on_device(view))
        numbers = outputs.cpu().numpy()
        actions = distribution.mode(numbers) if generator is None else distribution.sample(numbers, generator)
        return distribution.to_env(actions), memory

    def _team(self) -> Team:
        agents, scope, state = self.group.agents, self.settings.share_reward, self.state_pipeline
        is_one_side = bool(scope) and (scope != "role" or len(set(map(role_of, agents))) == 1)
        has_ids = self.settings.agent_ids and len(agents) > 1
        return Team(
            len(agents), has_ids, state.inputs if state else None, has_one_value=state is not None and is_one_side
        )
