"""The network of on-policy algorithms: an encoder, then an MLP each for the action and the value."""

import math
from collections.abc import Mapping
from typing import Annotated, Any, Literal

import numpy as np
import torch
from gymnasium import spaces
from pydantic import BeforeValidator
from torch import Tensor, nn

from touchline.envs.step_format import Group, Needs
from touchline.envs.teams.grouping import role_of
from touchline.learning.distributions import ILLEGAL_LOGIT, distribution_for
from touchline.learning.encoders import is_only_a_cnn, make_encoder, make_state_encoder
from touchline.learning.fields import Count, Number, Settings, one_message
from touchline.learning.layers import Gru, Mlp
from touchline.learning.network import Network, Team
from touchline.learning.network_settings import Activation, NetworkSettings
from touchline.learning.normalisers import ValueScale
from touchline.learning.pipeline import Input, Tensors
from touchline.learning.policy import PolicySettings
from touchline.learning.view import View


class LayerWidths(Settings):
    pi: list[Count] = []  # noqa: RUF012
    vf: list[Count] = []  # noqa: RUF012


def _both_widths(value: Any) -> Any:
    if isinstance(value, list | tuple):
        is_old_form = len(value) == 1 and isinstance(value[0], dict)  # [dict(pi=..., vf=...)], which SB3 still reads
        return value[0] if is_old_form else {"pi": value, "vf": value}
    return value


class ActorCriticKwargs(NetworkSettings):
    net_arch: Annotated[LayerWidths | None, BeforeValidator(_both_widths)] = None
    activation_fn: Activation = "Tanh"
    layer_norm: bool = False
    input_layer_norm: bool = False
    gru_hidden_size: Count | None = None
    ortho_init: bool = True
    log_std_init: Number = 0.0
    share_features_extractor: bool = True


class ActorCriticSettings(PolicySettings):
    policy_kwargs: ActorCriticKwargs = ActorCriticKwargs()
    normalize_values: bool = False
    critic_input: Literal["own", "state", "observations"] = "own"
    share_policy: Annotated[bool | Literal["all"], one_message("expected true, false or all")] = True
    share_reward: Annotated[bool | Literal["role", "all"], one_message("expected true, false, role or all")] = False
    agent_ids: bool = False

    def network(self, inputs: Mapping[str, Input], actions: spaces.Space, team: Team) -> "ActorCritic":
        return ActorCritic(inputs, actions, str(self.policy), self.policy_kwargs, team)

    def needs(self, masks: bool, learning: bool) -> Needs:
        state = self.critic_input if learning and self.critic_input != "own" else None
        return Needs(masks, state, self.share_policy)

    def team(self, group: Group, state: Mapping[str, Input] | None) -> Team:
        size, scope = len(group.agents), self.share_reward
        is_one_side = bool(scope) and (scope != "role" or len(set(map(role_of, group.agents))) == 1)
        return Team(size, self.agent_ids and size > 1, state, scope, has_one_value=state is not None and is_one_side)

    def value_scale(self) -> ValueScale | None:
        return ValueScale() if self.normalize_values else None


class ActorCritic(Network):
    def __init__(
        self, inputs: Mapping[str, Input], actions: spaces.Space, policy: str, settings: ActorCriticKwargs, team: Team
    ) -> None:
        super().__init__()
        usual = [] if is_only_a_cnn(policy, settings) else [64, 64]
        widths = settings.net_arch or LayerWidths(pi=usual, vf=usual)
        self.team = team
        self.memory_width = settings.gru_hidden_size
        self.distribution = distribution_for(actions, settings.log_std_init)
        self.encoder = make_encoder(inputs, policy, settings)
        needs_its_own = not (settings.share_features_extractor or team.has_one_value)
        self.critic_encoder = make_encoder(inputs, policy, settings) if needs_its_own else None
        self.state_encoder = None if team.state is None else make_state_encoder(team.state, settings)
        own = self.encoder.width + team.size * team.has_ids
        valued = (0 if team.has_one_value else own) + (self.state_encoder.width if self.state_encoder else 0)
        extras = settings.model_dump(include={"activation_fn", "layer_norm", "input_layer_norm", "gru_hidden_size"})
        self.actor = Mlp([own, *widths.pi, self.distribution.width], rows_per_env=team.size, **extras)
        self.critic = Mlp([valued, *widths.vf, 1], rows_per_env=team.values, **extras)
        if settings.ortho_init:
            self._initialise_orthogonally()
        if not settings.own_encoder:
            self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, view: View) -> tuple[Tensor, Tensor, Tensors]:
        """The distribution's outputs [row, width], the values [env step x `team.values`], and the new memory."""
        features = self.encoder.forward(view.observations)
        outputs, actor_memory = self._act_on(features, view)
        values, critic_memory = self.value(view, features)
        return outputs, values, actor_memory | critic_memory

    def act(self, view: View) -> tuple[Tensor, Tensors]:
        """The actor's half of `forward`."""
        return self._act_on(self.encoder.forward(view.observations), view)

    def value(self, view: View, features: Tensor | None = None) -> tuple[Tensor, Tensors]:
        """The critic's half. `features` are the actor's, if they are at hand."""
        team, parts = self.team, []
        if self.state_encoder is not None:
            state = self.state_encoder.forward(view.state)
            parts.append(state if team.has_one_value else state[:, None].expand(-1, team.size, -1).flatten(0, 1))
        if not team.has_one_value:
            if features is None or self.critic_encoder is not None:
                features = (self.critic_encoder or self.encoder).forward(view.observations)
            parts.append(self._with_ids(features))
        joined = parts[0] if len(parts) == 1 else torch.cat(parts, 1)
        values, memory = self.critic.forward(joined, view.memory.get("critic"), view.starts.get("critic"))
        return values.squeeze(1), {} if memory is None else {"critic": memory}

    def choose(self, view: View, generator: np.random.Generator | None) -> tuple[np.ndarray, Tensors]:
        (outputs, memory), distribution = self.act(view), self.distribution
        numbers = outputs.cpu().numpy()
        actions = distribution.mode(numbers) if generator is None else distribution.sample(numbers, generator)
        return distribution.to_env(actions), memory

    def blank_memory(self, n_envs: int) -> Tensors:
        if self.memory_width is None:
            return {}
        rows = {"actor": self.team.size, "critic": self.team.values}
        return {part: torch.zeros(n_envs * count, self.memory_width) for part, count in rows.items()}

    def critic_weights(self) -> list[Tensor]:
        """Those that the actor does not use."""
        parts = (self.critic_encoder, self.state_encoder, self.critic)
        return [weight for part in parts if part is not None for weight in part.parameters()]

    def _act_on(self, features: Tensor, view: View) -> tuple[Tensor, Tensors]:
        logits, memory = self.actor.forward(
            self._with_ids(features), view.memory.get("actor"), view.starts.get("actor")
        )
        if view.action_masks is not None:
            logits = logits.where(view.action_masks, ILLEGAL_LOGIT)
        return logits, {} if memory is None else {"actor": memory}

    def _with_ids(self, features: Tensor) -> Tensor:
        if not self.team.has_ids:
            return features
        size = self.team.size
        return torch.cat([features, torch.eye(size, device=features.device).repeat(len(features) // size, 1)], 1)

    def _initialise_orthogonally(self) -> None:
        gains = {self.actor.output: 0.01, self.critic.output: 1.0}
        for layer in self.modules():
            # A frozen layer is a pretrained one.
            if isinstance(layer, nn.Linear | nn.Conv2d) and layer.weight.requires_grad:
                nn.init.orthogonal_(layer.weight, gains.get(layer, math.sqrt(2)))  # type: ignore[arg-type]
                if layer.bias is not None:
                    nn.init.zeros_(layer.bias)
            elif isinstance(layer, Gru):
                for weight in layer.parameters():
                    (nn.init.orthogonal_ if weight.ndim == 2 else nn.init.zeros_)(weight)
