"""The network of on-policy algorithms: one tower for the action, and one for the value."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor, nn

from touchline.base.errors import InputError
from touchline.parts.networks.distributions import StateDependent, distribution_for
from touchline.parts.networks.encoders import make_encoder, make_state_encoder, store_channels_last
from touchline.parts.networks.layers import Mlp, StateNoise
from touchline.parts.networks.memory import Gru, GruMlp, Lstm
from touchline.parts.networks.network import Network, NetworkSpec, from_space, in_space
from touchline.parts.networks.towers import (
    ActorsMemory,
    GlobalState,
    LastLayer,
    OwnObservation,
    Projected,
    Tower,
    TowerInput,
    Trunk,
)
from touchline.parts.networks.view import Tensors, View
from touchline.parts.settings.actor_critic import (
    ActorCriticKwargs,
    ActorCriticSettings,
    ActorCriticWidths,
    LstmKwargs,
)

_CRITICS_MODULES = ("critic_encoder", "state_encoder", "critic", "critic_lstm", "critic_bridge")


class Prediction(NamedTuple):
    """What an actor-critic makes of a view.

    Attributes:
        outputs: what `network.distribution` reads, [row, width].
        values: [row], or [env step] for a central critic of a shared reward.
        memory: the new memory of the "actor" and the "critic"; empty without recurrence.
    """

    outputs: Tensor
    values: Tensor
    memory: Tensors


class ActorCritic(Network):
    """An actor and a critic, for the settings in `ActorCriticSettings` or `LstmSettings`.

    Attributes:
        distribution: reads the actor's outputs.
        encoder: the actor's encoder, which the critic shares unless the settings say otherwise.
        actor_tower: from a view to the outputs. Its `hidden(view)` suits a further head.
        critic_tower: from a view to the values.
    """

    settings_class = ActorCriticSettings
    pure = True
    takes_nested_actions = True

    def __init__(self, spec: NetworkSpec) -> None:
        # The order in which modules are made decides their first weights, and follows SB3's.
        super().__init__(spec)
        settings = spec.settings.policy_kwargs
        usual = [] if spec.settings.encoder.is_cnn else [64, 64]
        widths = settings.net_arch or ActorCriticWidths(pi=usual, vf=usual)
        self.is_recurrent: bool = spec.settings.is_recurrent
        self._shows_features: bool = spec.settings.use_sde
        self.distribution = distribution_for(spec.action_space, settings.log_std_init)

        self.encoder = make_encoder(spec)
        actor_input = OwnObservation(self.encoder, self.team, is_the_actors=True)
        critic_input = self._make_critic_input(spec, actor_input)

        lstm = settings.lstm
        actor_reads = lstm.lstm_hidden_size if lstm else actor_input.width
        critic_reads = lstm.lstm_hidden_size if lstm else critic_input.width
        actor_widths = [actor_reads, *widths.pi, self.distribution.width]
        self.actor = _make_mlp(actor_widths, settings, self.team.size)
        self.critic = _make_mlp([critic_reads, *widths.vf, 1], settings, self.team.values)
        if spec.settings.use_sde:
            self.distribution = self._make_state_dependent(spec.action_space, settings)
        if settings.ortho_init:
            self._initialise_orthogonally()

        if lstm is not None:
            self._wire_lstms(lstm, actor_input, critic_input)
        elif settings.gru_hidden_size:
            self.actor_tower = _gru_tower("actor", actor_input, self.actor)
            self.critic_tower = _gru_tower("critic", critic_input, self.critic)
        else:
            self.actor_tower = Tower("actor", actor_input, None, self.actor)
            self.critic_tower = Tower("critic", critic_input, None, self.critic)
        store_channels_last(self, spec)

    def forward(self, view: View) -> Prediction:
        """Run the actor and the critic, which reuses whatever it shares."""
        trunk = self.actor_tower.trunk(view)
        outputs = self._outputs(trunk, view)
        values, critic_memory = self.value(view, trunk)
        return Prediction(outputs, values, trunk.memory | critic_memory)

    def act(self, view: View) -> tuple[Tensor, Tensors]:
        """Run the actor alone. Returns the outputs [row, width] and its new memory."""
        trunk = self.actor_tower.trunk(view)
        return self._outputs(trunk, view), trunk.memory

    def value(self, view: View, actor: Trunk | None = None) -> tuple[Tensor, Tensors]:
        """Run the critic alone. Returns the values, as in `Prediction`, and its new memory."""
        trunk = self.critic_tower.trunk(view, actor)
        return self.critic_tower.head.forward(trunk.recalled).squeeze(1), trunk.memory

    def decide(self, view: View, draws: Tensor) -> Tensors:
        """Return a rollout's columns for one step, given the random numbers of `distribution.draw`.

        They are the "actions" and the "outputs", the "values" unless the critic is deferred, and
        the new memory under the names of a view's columns.
        """
        if self.deferred_critic is None:
            outputs, values, memory = self.forward(view)
            columns = {"values": values}
        else:
            outputs, memory = self.act(view)
            columns = {}
        columns["actions"] = self.distribution.traced_sample(outputs, draws)
        columns["outputs"] = outputs
        return columns | View({}, memory=memory).columns()

    def choose(
        self, view: View, generator: np.random.Generator | None
    ) -> tuple[np.ndarray, Tensors]:
        outputs, memory = self.act(view)
        if generator is None:
            actions = self.distribution.mode(outputs.cpu().numpy())
        else:
            actions = self.distribution.sample(outputs.cpu().numpy(), generator)
        return self.distribution.to_env(actions), memory

    def likeliest(self, view: View) -> tuple[Tensor, Tensors]:
        outputs, memory = self.act(view)
        return in_space(self.distribution.traced_mode(outputs), self.distribution.space), memory

    def blank_memory(self, n_envs: int) -> Tensors:
        return self.actor_tower.blank_memory(n_envs) | self.critic_tower.blank_memory(n_envs)

    def state_values(self, view: View) -> Tensor:
        values, _ = self.value(view)
        return values

    def action_values(self, view: View, actions: Tensor | None) -> Tensor:
        raise InputError("This model has no q_values(), as its critic values states. Use value().")

    def action_probabilities(self, view: View) -> Tensor:
        outputs, _ = self.act(view)
        return self.distribution.probabilities(outputs)

    def action_log_probs(self, view: View, actions: Tensor) -> Tensor:
        outputs, _ = self.act(view)
        return self.distribution.env_log_prob(outputs, from_space(actions, self.distribution.space))

    def critic_memory(self, view: View) -> Tensors:
        return {} if self.critic_tower.memory is None else self.critic_tower.trunk(view).memory

    @property
    def deferred_critic(self) -> Callable[[View], Any] | None:
        # A shared encoder's work gives the value for free, and a recurrent critic must keep up.
        values_while_acting = self.is_recurrent or bool(list(self.encoder.parameters()))
        return None if values_while_acting else self.value

    def critic_weights(self) -> list[Tensor]:
        """Return the weights that only the critic uses."""
        modules = [module for name, module in self.named_children() if name in _CRITICS_MODULES]
        return [weight for module in modules for weight in module.parameters()]

    def _outputs(self, trunk: Trunk, view: View) -> Tensor:
        head = self.actor_tower.head
        if self._shows_features:
            hidden = head.hidden(trunk.recalled)
            outputs = torch.cat([head.output.forward(hidden), hidden.detach()], 1)
        else:
            outputs = head.forward(trunk.recalled)
        if view.action_masks is not None:
            outputs = self.distribution.masked(outputs, view.action_masks)
        return outputs

    def _make_critic_input(self, spec: NetworkSpec, actor_input: OwnObservation) -> TowerInput:
        settings = spec.settings.policy_kwargs
        own = actor_input
        if not (settings.share_features_extractor or self.team.has_one_value):
            self.critic_encoder = make_encoder(spec)
            own = OwnObservation(self.critic_encoder, self.team, is_the_actors=False)
        if self.team.state is None:
            return own
        self.state_encoder = make_state_encoder(self.team.state, settings.normalize_images)
        return GlobalState(self.state_encoder, self.team, own)

    def _make_state_dependent(self, space: Any, settings: ActorCriticKwargs) -> StateDependent:
        if not isinstance(space, spaces.Box):
            raise InputError(f"use_sde needs Box actions, and the env has {space}.")
        features = self.actor.output.in_features
        noise = StateNoise(features, self.distribution.width, settings.log_std_init, settings)
        return StateDependent(space, noise, settings.squash_output)

    def _wire_lstms(
        self, settings: LstmKwargs, actor_input: TowerInput, critic_input: TowerInput
    ) -> None:
        """As in SB3, these layers keep torch's initial weights."""
        width = settings.lstm_hidden_size
        layers = settings.n_lstm_layers
        self.actor_lstm = Lstm(actor_input.width, width, layers, self.team.size)
        self.actor_tower = Tower("actor", actor_input, self.actor_lstm, self.actor)
        critic_memory = None
        if settings.enable_critic_lstm:
            self.critic_lstm = Lstm(critic_input.width, width, layers, self.team.values)
            critic_memory = self.critic_lstm
        elif settings.shared_lstm:
            critic_input = ActorsMemory(self.actor_tower, width)
        else:
            self.critic_bridge = nn.Linear(critic_input.width, width)
            critic_input = Projected(critic_input, self.critic_bridge)
        self.critic_tower = Tower("critic", critic_input, critic_memory, self.critic)

    def _initialise_orthogonally(self) -> None:
        gains = {self.actor.output: 0.01, self.critic.output: 1.0}
        for layer in self.modules():
            # A frozen layer is a pretrained one.
            if isinstance(layer, nn.Linear | nn.Conv2d) and layer.weight.requires_grad:
                gain = gains.get(layer, math.sqrt(2))  # type: ignore[arg-type]
                nn.init.orthogonal_(layer.weight, gain)
                if layer.bias is not None:
                    nn.init.zeros_(layer.bias)
            elif isinstance(layer, Gru):
                for weight in layer.parameters():
                    initialise = nn.init.orthogonal_ if weight.ndim == 2 else nn.init.zeros_
                    initialise(weight)


def _make_mlp(widths: list[int], settings: ActorCriticKwargs, rows_per_env: int) -> Mlp:
    norms: Any = {"layer_norm": settings.layer_norm, "input_layer_norm": settings.input_layer_norm}
    if settings.gru_hidden_size is None:
        return Mlp(widths, settings.activation_fn, **norms)
    return GruMlp(widths, settings.activation_fn, settings.gru_hidden_size, rows_per_env, **norms)


def _gru_tower(name: str, source: TowerInput, mlp: Any) -> Tower:
    return Tower(name, source, memory=mlp, head=LastLayer(mlp.output))
