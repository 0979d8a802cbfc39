"""The network of off-policy algorithms for Box actions: an actor, and an ensemble of critics.

Inside, actions are flat and lie in [-1, 1].
"""

import math
from collections.abc import Mapping
from itertools import pairwise
from typing import Annotated, Any, ClassVar

import numpy as np
import torch
from gymnasium import spaces
from pydantic import BeforeValidator
from torch import Tensor, nn

from touchline.errors import InputError
from touchline.learning.encoders import Encoder, is_only_a_cnn, make_encoder
from touchline.learning.fields import Count, Settings
from touchline.learning.layers import Mlp
from touchline.learning.network import Network, Team
from touchline.learning.network_settings import Activation, NetworkSettings
from touchline.learning.pipeline import Input, Tensors
from touchline.learning.policy import PolicySettings
from touchline.learning.view import View

_LOG_STD_RANGE = (-20.0, 2.0)
_LOG_SQRT_2PI = 0.5 * math.log(2 * math.pi)


class _Widths(Settings):
    pi: list[Count]
    qf: list[Count]


def _both_widths(value: Any) -> Any:
    return {"pi": value, "qf": value} if isinstance(value, list | tuple) else value


class ContinuousKwargs(NetworkSettings):
    net_arch: Annotated[_Widths | None, BeforeValidator(_both_widths)] = None
    activation_fn: Activation = "ReLU"
    n_critics: Count = 2
    share_features_extractor: bool = False


class TruncatedKwargs(ContinuousKwargs):
    n_quantiles: Count = 25


class DeterministicPolicySettings(PolicySettings):
    policy_kwargs: ContinuousKwargs = ContinuousKwargs()
    is_stochastic: ClassVar[bool] = False

    def network(self, inputs: Mapping[str, Input], actions: spaces.Space, team: Team) -> "ActorAndCritics":
        return ActorAndCritics(inputs, actions, str(self.policy), self.policy_kwargs, self.is_stochastic)


class SoftPolicySettings(DeterministicPolicySettings):
    is_stochastic: ClassVar[bool] = True


class TruncatedPolicySettings(SoftPolicySettings):
    policy_kwargs: TruncatedKwargs = TruncatedKwargs()


class Actor(nn.Module):
    def __init__(self, encoder: Encoder, hidden: list[int], size: int, activation: str, is_stochastic: bool) -> None:
        super().__init__()
        self.encoder, self.size, self.is_stochastic = encoder, size, is_stochastic
        self.head = Mlp([encoder.width, *hidden, size * (1 + is_stochastic)], activation)

    def forward(self, observations: Mapping[str, Tensor]) -> Tensor:
        """The likeliest actions, [row, size]."""
        return self._outputs(observations)[:, : self.size].tanh()

    def sample(self, observations: Mapping[str, Tensor], noise: Tensor) -> tuple[Tensor, Tensor]:
        """From standard normal `noise`, squashed Gaussian actions [row, size] and their log-probabilities [row]."""
        mean, log_std = self._outputs(observations).chunk(2, 1)
        log_std = log_std.clamp(*_LOG_STD_RANGE)
        actions = (mean + noise * log_std.exp()).tanh()
        log_density = -0.5 * noise.square() - log_std - _LOG_SQRT_2PI - (1 - actions.square() + 1e-6).log()
        return actions, log_density.sum(1)

    def _outputs(self, observations: Mapping[str, Tensor]) -> Tensor:
        return self.head.forward(self.encoder.forward(observations))[0]


class Critics(nn.Module):
    """Several MLPs on one encoder, evaluated together by batched products."""

    def __init__(self, encoder: Encoder, widths: list[int], settings: ContinuousKwargs) -> None:
        super().__init__()
        self.encoder, self._trains_encoder = encoder, not settings.share_features_extractor

        def as_in_a_linear_layer(fan_in: int, *shape: int) -> nn.Parameter:
            return nn.Parameter(torch.empty(settings.n_critics, *shape).uniform_(-(fan_in**-0.5), fan_in**-0.5))

        self.weights = nn.ParameterList(as_in_a_linear_layer(inputs, inputs, out) for inputs, out in pairwise(widths))
        self.biases = nn.ParameterList(as_in_a_linear_layer(inputs, 1, out) for inputs, out in pairwise(widths))
        self.activations = nn.ModuleList(getattr(nn, settings.activation_fn)() for _ in widths[2:])

    def forward(self, observations: Mapping[str, Tensor], actions: Tensor, first_only: bool = False) -> Tensor:
        """[critic, row, quantile]. Plain values are one quantile."""
        features = self.encoder.forward(observations)
        hidden = torch.cat([features if self._trains_encoder else features.detach(), actions], 1)
        for weight, bias, activation in zip(self.weights, self.biases, [*self.activations, None], strict=True):
            if first_only:
                weight, bias = weight[:1], bias[:1]
            hidden = torch.baddbmm(bias, hidden.expand(len(weight), -1, -1), weight)
            hidden = hidden if activation is None else activation.forward(hidden)
        return hidden

    def own_weights(self) -> list[Tensor]:
        """A shared encoder is the actor's to train."""
        shared = set() if self._trains_encoder else set(self.encoder.parameters())
        return [weight for weight in self.parameters() if weight not in shared]


class ActorAndCritics(Network):
    def __init__(
        self, inputs: Mapping[str, Input], actions: Any, policy: str, settings: ContinuousKwargs, is_stochastic: bool
    ) -> None:
        super().__init__()
        if not (isinstance(actions, spaces.Box) and actions.dtype.kind == "f" and actions.is_bounded()):
            raise InputError(
                f"This algorithm needs a bounded Box of float actions, and the env has {actions}. Use ppo."
            )
        usual = [256, 256] if is_stochastic or is_only_a_cnn(policy, settings) else [400, 300]
        widths, size = settings.net_arch or _Widths(pi=usual, qf=usual), math.prod(actions.shape)
        self.space = actions
        self._low, self._span = actions.low.ravel().astype(float), (actions.high.astype(float) - actions.low).ravel()
        self.n_quantiles = settings.n_quantiles if isinstance(settings, TruncatedKwargs) else None
        self.actor = Actor(
            make_encoder(inputs, policy, settings), widths.pi, size, settings.activation_fn, is_stochastic
        )
        encoder = self.actor.encoder if settings.share_features_extractor else make_encoder(inputs, policy, settings)
        self.critics = Critics(encoder, [encoder.width + size, *widths.qf, self.n_quantiles or 1], settings)
        if not settings.own_encoder:
            self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, view: View) -> Tensor:
        return self.critics(view.observations, self.actor(view.observations))

    def choose(self, view: View, generator: np.random.Generator | None) -> tuple[np.ndarray, Tensors]:
        return self.to_env(self.inner_actions(view, generator)), {}

    def inner_actions(self, view: View, generator: np.random.Generator | None) -> np.ndarray:
        if generator is None or not self.actor.is_stochastic:
            return self.actor.forward(view.observations).cpu().numpy()
        example = next(iter(view.observations.values()))
        noise = torch.from_numpy(generator.standard_normal((len(example), self.actor.size), np.float32))
        return self.actor.sample(view.observations, noise.to(example.device))[0].cpu().numpy()

    def to_env(self, actions: np.ndarray) -> np.ndarray:
        """[row, size] -> members of the action space."""
        scaled = (self._low + (actions + 1) / 2 * self._span).astype(self.space.dtype).reshape(-1, *self.space.shape)
        return scaled.clip(self.space.low, self.space.high)
