"""The network of on-policy algorithms: an encoder, then an MLP each for the action and the value."""

import math
from collections.abc import Mapping
from itertools import pairwise

import torch
from gymnasium import spaces
from torch import Tensor, nn
from torch.nn import functional

from touchline.learning.distributions import ILLEGAL_LOGIT, distribution_for
from touchline.learning.encoders import encoder_name, make_encoder
from touchline.learning.network_settings import LayerWidths, NetworkSettings
from touchline.learning.pipeline import Input, Tensors


class Mlp(nn.Module):
    """[row, widths[0]] -> [row, widths[-1]], with no activation on the output."""

    def __init__(self, widths: list[int], activation: str) -> None:
        super().__init__()
        linears = [nn.Linear(*pair) for pair in pairwise(widths)]
        activations = [getattr(nn, activation)() for _ in linears[:-1]]
        self.layers, self.activations = nn.ModuleList(linears), nn.ModuleList(activations)
        self._hidden = list(zip(linears, activations, strict=False))
        self._linears = linears

    @property
    def output(self) -> nn.Linear:
        return self._linears[-1]

    def forward(self, features: Tensor) -> Tensor:
        # Calling each module would cost more than its arithmetic when acting.
        for linear, activation in self._hidden:
            features = activation.forward(functional.linear(features, linear.weight, linear.bias))
        return self.output.forward(features)


class ActorCritic(nn.Module):
    def __init__(
        self, inputs: Mapping[str, Input], action_space: spaces.Space, policy: str, settings: NetworkSettings
    ) -> None:
        super().__init__()
        only_a_cnn = encoder_name(policy, settings) in ("NatureCNN", "SmallCNN")
        widths = settings.net_arch or (LayerWidths() if only_a_cnn else LayerWidths(pi=[64, 64], vf=[64, 64]))
        self.distribution = distribution_for(action_space, settings.log_std_init)
        self.encoder = make_encoder(inputs, policy, settings)
        self.critic_encoder = None if settings.share_features_extractor else make_encoder(inputs, policy, settings)
        self.actor = Mlp([self.encoder.width, *widths.pi, self.distribution.width], settings.activation_fn)
        self.critic = Mlp([self.encoder.width, *widths.vf, 1], settings.activation_fn)
        if settings.ortho_init:
            self._initialise_orthogonally()
        if not settings.own_encoder:
            self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, observations: Tensors, action_masks: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """The distribution's outputs [row, width] and the values [row]."""
        features = self.encoder.forward(observations)
        outputs = _masked(self.actor.forward(features), action_masks)
        if self.critic_encoder is not None:
            features = self.critic_encoder(observations)
        return outputs, self.critic.forward(features).squeeze(1)

    def action_outputs(self, observations: Tensors, action_masks: Tensor | None) -> Tensor:
        """The first half of `forward`."""
        return _masked(self.actor.forward(self.encoder.forward(observations)), action_masks)

    def _initialise_orthogonally(self) -> None:
        gains = {self.actor.output: 0.01, self.critic.output: 1.0}
        for layer in self.modules():
            # A frozen layer is a pretrained one.
            if isinstance(layer, nn.Linear | nn.Conv2d) and layer.weight.requires_grad:
                nn.init.orthogonal_(layer.weight, gains.get(layer, math.sqrt(2)))  # type: ignore[arg-type]
                if layer.bias is not None:
                    nn.init.zeros_(layer.bias)


def _masked(logits: Tensor, legal: Tensor | None) -> Tensor:
    return logits if legal is None else logits.where(legal, ILLEGAL_LOGIT)
