"""The network of on-policy algorithms: an encoder, then an MLP each for the action and the value."""

import math
from collections.abc import Mapping
from typing import Annotated, Any, Literal

import numpy as np
import torch
from gymnasium import spaces
from pydantic import BeforeValidator
from torch import Tensor, nn

from touchline.base.errors import InputError
from touchline.base.fields import Count, Number, Settings, one_message
from touchline.envs.format.grouping import role_of
from touchline.envs.format.step_format import Group, Needs
from touchline.learning.distributions import ILLEGAL_LOGIT, StateDependent, distribution_for
from touchline.learning.encoders import is_only_a_cnn, make_encoder, make_state_encoder
from touchline.learning.layers import Gru, Mlp
from touchline.learning.lstm import Lstm
from touchline.learning.network import Network, Team, in_space
from touchline.learning.network_settings import Activation, NetworkSettings, widths_for
from touchline.learning.normalisers import ValueScale
from touchline.learning.pipeline import Input, Tensors
from touchline.learning.policy import PolicyName, PolicySettings
from touchline.learning.sde import SdeKwargs, StateNoise
from touchline.learning.view import View


class LayerWidths(Settings):
    pi: list[Count] = []  # noqa: RUF012
    vf: list[Count] = []  # noqa: RUF012


class ActorCriticKwargs(SdeKwargs, NetworkSettings):
    # Hidden widths: a list, or `dict(pi=[...], vf=[...])`. Unset, 64 and 64, or none after a CNN.
    net_arch: Annotated[LayerWidths | None, widths_for("pi", "vf")] = None
    activation_fn: Activation = "Tanh"  # one of torch's activations, as in `ReLU` or `nn.ELU`
    layer_norm: bool = False  # LayerNorm after each activation
    input_layer_norm: bool = (
        False  # LayerNorm before the first layer, if that has four inputs or more
    )
    gru_hidden_size: Count | None = (
        None  # a GRU of this width before the actor's output, and one before the critic's
    )
    ortho_init: bool = True  # orthogonal weights, in your own encoder's unfrozen layers too
    log_std_init: Number = 0.0  # the first log deviation of Box actions
    squash_output: bool = False  # with gSDE, bound actions with tanh and not by clipping
    share_features_extractor: bool = True  # one encoder for the actor and the critic


class LstmKwargs(ActorCriticKwargs):
    lstm_hidden_size: Count = 256  # the width of the LSTM between the encoder and `net_arch`
    n_lstm_layers: Count = 1  # its layers
    enable_critic_lstm: bool = True  # the critic has an LSTM of its own
    shared_lstm: bool = False  # the critic reads the actor's LSTM, without training it


class ActorCriticSettings(PolicySettings):
    policy_kwargs: ActorCriticKwargs = ActorCriticKwargs()
    use_sde: bool = False  # state-dependent exploration (gSDE), for Box actions
    normalize_values: bool = (
        False  # the critic predicts returns in units of their running mean and deviation
    )
    # What a team's critic sees: the agent's `own` observation, the env's `state`, or all agents' `observations`.
    critic_input: Literal["own", "state", "observations"] = "own"
    # True joins the agents of one role whose spaces match, and `all` those of any role.
    share_policy: Annotated[bool | Literal["all"], one_message("expected true, false or all")] = (
        True
    )
    # Agents learn from the mean reward of `all` agents, or of their `role`. True needs there to be one role.
    share_reward: Annotated[
        bool | Literal["role", "all"], one_message("expected true, false, role or all")
    ] = False
    agent_ids: bool = False  # tell agents that share a policy which one they are

    def network(
        self, inputs: Mapping[str, Input], actions: spaces.Space, team: Team
    ) -> "ActorCritic":
        return ActorCritic(
            inputs, actions, str(self.policy), self.policy_kwargs, team, self.use_sde
        )

    def needs(self, masks: bool, learning: bool) -> Needs:
        state = self.critic_input if learning and self.critic_input != "own" else None
        return Needs(masks, state, self.share_policy)

    def team(self, group: Group, state: Mapping[str, Input] | None) -> Team:
        size, scope = len(group.agents), self.share_reward
        is_one_side = bool(scope) and (scope != "role" or len(set(map(role_of, group.agents))) == 1)
        return Team(
            size,
            self.agent_ids and size > 1,
            state,
            scope,
            has_one_value=state is not None and is_one_side,
        )

    def value_scale(self) -> ValueScale | None:
        return ValueScale() if self.normalize_values else None


def _without_lstm(name: Any) -> Any:
    return name.replace("LstmPolicy", "Policy") if isinstance(name, str) else name


class LstmSettings(ActorCriticSettings):
    policy: Annotated[PolicyName, BeforeValidator(_without_lstm)] = None
    policy_kwargs: LstmKwargs = LstmKwargs()


class ActorCritic(Network):
    def __init__(
        self,
        inputs: Mapping[str, Input],
        actions: spaces.Space,
        policy: str,
        settings: ActorCriticKwargs,
        team: Team,
        use_sde: bool = False,
    ) -> None:
        super().__init__()
        usual = [] if is_only_a_cnn(policy, settings) else [64, 64]
        widths = settings.net_arch or LayerWidths(pi=usual, vf=usual)
        lstm = settings if isinstance(settings, LstmKwargs) else None
        self.team, self._use_sde = team, use_sde
        self.is_recurrent = bool(lstm or settings.gru_hidden_size)
        self.distribution = distribution_for(actions, settings.log_std_init)
        self.encoder = make_encoder(inputs, policy, settings)
        needs_its_own = not (settings.share_features_extractor or team.has_one_value)
        self.critic_encoder = make_encoder(inputs, policy, settings) if needs_its_own else None
        self.state_encoder = (
            None if team.state is None else make_state_encoder(team.state, settings)
        )
        own = self.encoder.width + team.size * team.has_ids
        valued = (0 if team.has_one_value else own) + (
            self.state_encoder.width if self.state_encoder else 0
        )
        extras = settings.model_dump(
            include={"activation_fn", "layer_norm", "input_layer_norm", "gru_hidden_size"}
        )
        first = (lstm.lstm_hidden_size,) * 2 if lstm else (own, valued)
        self.actor = Mlp(
            [first[0], *widths.pi, self.distribution.width], rows_per_env=team.size, **extras
        )
        self.critic = Mlp([first[1], *widths.vf, 1], rows_per_env=team.values, **extras)
        if use_sde:
            if not isinstance(actions, spaces.Box):
                raise InputError(f"use_sde needs Box actions, and the env has {actions}.")
            noise = StateNoise(
                self.actor.output.in_features,
                self.distribution.width,
                settings.log_std_init,
                settings,
            )
            self.distribution = StateDependent(actions, noise, settings.squash_output)
        if settings.ortho_init:
            self._initialise_orthogonally()

        # As in SB3, these keep torch's initial weights.
        self.actor_lstm = self.critic_lstm = self.critic_bridge = None
        self._shares_lstm = bool(lstm and lstm.shared_lstm)
        if lstm is not None:
            self.actor_lstm = Lstm(own, lstm.lstm_hidden_size, lstm.n_lstm_layers, team.size)
            if lstm.enable_critic_lstm:
                self.critic_lstm = Lstm(
                    valued, lstm.lstm_hidden_size, lstm.n_lstm_layers, team.values
                )
            elif not lstm.shared_lstm:
                self.critic_bridge = nn.Linear(valued, lstm.lstm_hidden_size)
        if not settings.own_encoder:
            self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, view: View) -> tuple[Tensor, Tensor, Tensors]:
        """The distribution's outputs [row, width], the values [env step x `team.values`], and the new memory."""
        features = self.encoder.forward(view.observations)
        recalled, memory = self._recall(features, view)
        outputs, actor_memory = self._act_on(recalled, view)
        values, critic_memory = self.value(view, recalled if self._shares_lstm else features)
        return outputs, values, memory | actor_memory | critic_memory

    def act(self, view: View) -> tuple[Tensor, Tensors]:
        """The actor's half of `forward`."""
        recalled, memory = self._recall(self.encoder.forward(view.observations), view)
        outputs, actor_memory = self._act_on(recalled, view)
        return outputs, memory | actor_memory

    def value(self, view: View, features: Tensor | None = None) -> tuple[Tensor, Tensors]:
        """The critic's half. `features` are what it may share with the actor, if that is at hand."""
        earlier, memory = (view.memory.get("critic"), view.starts.get("critic")), None
        if self._shares_lstm:
            recalled = (
                self._recall(self.encoder.forward(view.observations), view)[0]
                if features is None
                else features
            )
            features = recalled.detach()
        else:
            features = self._critic_features(view, features)
        if self.critic_lstm is not None:
            features, memory = self.critic_lstm.run(features, view.memory["critic"], earlier[1])
        elif self.critic_bridge is not None:
            features = self.critic_bridge(features)
        values, gru_memory = self.critic.forward(features, *earlier)
        return values.squeeze(1), _named("critic", memory) | _named("critic", gru_memory)

    def choose(
        self, view: View, generator: np.random.Generator | None
    ) -> tuple[np.ndarray, Tensors]:
        (outputs, memory), distribution = self.act(view), self.distribution
        numbers = outputs.cpu().numpy()
        actions = (
            distribution.mode(numbers)
            if generator is None
            else distribution.sample(numbers, generator)
        )
        return distribution.to_env(actions), memory

    def likeliest(self, view: View) -> tuple[Tensor, Tensors]:
        outputs, memory = self.act(view)
        return in_space(self.distribution.traced_mode(outputs), self.distribution.space), memory

    def blank_memory(self, n_envs: int) -> Tensors:
        parts = {
            "actor": (self.actor_lstm or self.actor.gru, self.team.size),
            "critic": (self.critic_lstm or self.critic.gru, self.team.values),
        }
        return {
            name: torch.zeros(n_envs * rows, part.memory_width)
            for name, (part, rows) in parts.items()
            if part
        }

    def critic_weights(self) -> list[Tensor]:
        """Those that the actor does not use."""
        parts = (
            self.critic_encoder,
            self.state_encoder,
            self.critic,
            self.critic_lstm,
            self.critic_bridge,
        )
        return [weight for part in parts if part is not None for weight in part.parameters()]

    def _recall(self, features: Tensor, view: View) -> tuple[Tensor, Tensors]:
        features = self._with_ids(features)
        if self.actor_lstm is None:
            return features, {}
        features, memory = self.actor_lstm.run(
            features, view.memory["actor"], view.starts.get("actor")
        )
        return features, _named("actor", memory)

    def _act_on(self, features: Tensor, view: View) -> tuple[Tensor, Tensors]:
        earlier = view.memory.get("actor"), view.starts.get("actor")
        if self._use_sde:
            hidden, memory = self.actor.hidden(features, *earlier)
            outputs = torch.cat([self.actor.output.forward(hidden), hidden.detach()], 1)
        else:
            outputs, memory = self.actor.forward(features, *earlier)
        if view.action_masks is not None:
            outputs = outputs.where(view.action_masks, ILLEGAL_LOGIT)
        return outputs, _named("actor", memory)

    def _critic_features(self, view: View, features: Tensor | None) -> Tensor:
        team, parts = self.team, []
        if self.state_encoder is not None:
            state = self.state_encoder.forward(view.state)
            parts.append(
                state
                if team.has_one_value
                else state[:, None].expand(-1, team.size, -1).flatten(0, 1)
            )
        if not team.has_one_value:
            if features is None or self.critic_encoder is not None:
                features = (self.critic_encoder or self.encoder).forward(view.observations)
            parts.append(self._with_ids(features))
        return parts[0] if len(parts) == 1 else torch.cat(parts, 1)

    def _with_ids(self, features: Tensor) -> Tensor:
        if not self.team.has_ids:
            return features
        size = self.team.size
        return torch.cat(
            [
                features,
                torch.eye(size, device=features.device).repeat(features.shape[0] // size, 1),
            ],
            1,
        )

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


def _named(part: str, memory: Tensor | None) -> Tensors:
    return {} if memory is None else {part: memory}
