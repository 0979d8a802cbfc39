"""The network of off-policy algorithms for Box actions: an actor, and an ensemble of critics."""

import math
from collections.abc import Mapping
from itertools import pairwise
from typing import ClassVar

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor, nn

from touchline.base.errors import InputError
from touchline.parts.networks.control.actors import Actor, GaussianActor, SdeActor
from touchline.parts.networks.distributions.densities import squashed_log_density
from touchline.parts.networks.encoders import Encoder, make_encoder, store_channels_last
from touchline.parts.networks.network import (
    Network,
    NetworkSpec,
    clipped,
    from_space,
    in_space,
    squashed,
    unsquashed,
)
from touchline.parts.networks.view import Tensors, View
from touchline.parts.settings.off_policy import (
    ContinuousKwargs,
    ContinuousWidths,
    DeterministicPolicySettings,
    SoftPolicySettings,
)
from touchline.parts.settings.policy import PolicySettings


class Critics(nn.Module):
    """Several MLPs on one encoder, evaluated together by batched products."""

    def __init__(self, encoder: Encoder, widths: list[int], settings: ContinuousKwargs) -> None:
        super().__init__()
        self.encoder = encoder
        self._trains_encoder = not settings.share_features_extractor

        def as_in_a_linear_layer(fan_in: int, *shape: int) -> nn.Parameter:
            bound = fan_in**-0.5
            return nn.Parameter(torch.empty(settings.n_critics, *shape).uniform_(-bound, bound))

        layers = list(pairwise(widths))
        self.weights = nn.ParameterList(as_in_a_linear_layer(n, n, out) for n, out in layers)
        self.biases = nn.ParameterList(as_in_a_linear_layer(n, 1, out) for n, out in layers)
        self.activations = nn.ModuleList(getattr(nn, settings.activation_fn)() for _ in layers[1:])

    def forward(
        self, observations: Mapping[str, Tensor], actions: Tensor, first_only: bool = False
    ) -> Tensor:
        """Return the values [critic, row, quantile] of actions [row, size] in [-1, 1].

        A plain value is one quantile.
        """
        features = self.encoder.forward(observations)
        hidden = torch.cat([features if self._trains_encoder else features.detach(), actions], 1)
        layers = zip(self.weights, self.biases, [*self.activations, None], strict=True)
        for index, (weight, bias, activation) in enumerate(layers):
            hidden = self.before_layer(index, hidden)
            if first_only:
                hidden = hidden[:1] if hidden.ndim == 3 else hidden
                weight = weight[:1]
                bias = bias[:1]
            hidden = torch.baddbmm(bias, hidden.expand(len(weight), -1, -1), weight)
            if activation is not None:
                hidden = activation.forward(hidden)
        return hidden

    def before_layer(self, index: int, hidden: Tensor) -> Tensor:
        """Return a layer's input, [critic, row, width] or for all [row, width]. It is a hook."""
        return hidden

    def own_weights(self) -> list[Tensor]:
        """Return the weights that the critics train. A shared encoder is the actor's to train."""
        shared = set() if self._trains_encoder else set(self.encoder.parameters())
        return [weight for weight in self.parameters() if weight not in shared]


class ContinuousControl(Network):
    """TD3's network: a deterministic `actor`, and its `critics`.

    Inside, actions are [row, size] and lie in [-1, 1]. `to_env` stretches them to the space.
    """

    settings_class: ClassVar[type[PolicySettings]] = DeterministicPolicySettings
    pure = True

    def __init__(self, spec: NetworkSpec) -> None:
        super().__init__(spec)
        space = spec.action_space
        if not (isinstance(space, spaces.Box) and space.dtype.kind == "f" and space.is_bounded()):
            raise InputError(
                f"This algorithm needs a bounded Box of float actions, and the env has {space}. "
                "Use ppo."
            )
        self.space = space
        self._low = space.low.ravel().astype(float)
        self._span = space.high.ravel().astype(float) - self._low

        settings = spec.settings.policy_kwargs
        usual = ContinuousWidths(pi=self.usual_widths(spec), qf=self.usual_critic_widths(spec))
        widths = settings.net_arch or usual
        size = math.prod(space.shape)
        self.n_quantiles: int | None = settings.quantiles
        self.actor = self.actor_class(spec)(make_encoder(spec), widths.pi, size, settings)
        encoder = self.actor.encoder if settings.share_features_extractor else make_encoder(spec)
        critic_widths = [encoder.width + size, *widths.qf, self.n_quantiles or 1]
        self.critics = self.critics_class(spec)(encoder, critic_widths, settings)
        store_channels_last(self, spec)

    def actor_class(self, spec: NetworkSpec) -> type[Actor]:
        """Choose the kind of actor."""
        return Actor

    def critics_class(self, spec: NetworkSpec) -> type[Critics]:
        """Choose the kind of critics."""
        return Critics

    def usual_critic_widths(self, spec: NetworkSpec) -> list[int]:
        """Choose the critics' hidden widths for when `net_arch` is unset."""
        return self.usual_widths(spec)

    def usual_widths(self, spec: NetworkSpec) -> list[int]:
        """Choose the hidden widths for when `net_arch` is unset."""
        return [256, 256] if spec.settings.encoder.is_cnn else [400, 300]

    def forward(self, view: View) -> Tensor:
        """Return the values [critic, row, quantile] of the likeliest actions."""
        return self.critics(view.observations, self.actor(view.observations))

    def act(self, view: View, draws: Tensor | None = None) -> Tensor:
        """Return actions [row, size] for the actor's `draws`, or without any the likeliest."""
        if draws is None:
            return self.actor.forward(view.observations)
        return self.actor.explore(view.observations, draws)

    def draw(self, rows: int, generator: np.random.Generator) -> Tensor | None:
        """Return fresh draws [row, ...] on the CPU, or None for a deterministic actor."""
        shape = self.actor.draws_shape
        if shape is None:
            return None
        return torch.from_numpy(generator.standard_normal((rows, *shape), np.float32))

    def choose(
        self, view: View, generator: np.random.Generator | None
    ) -> tuple[np.ndarray, Tensors]:
        example = next(iter(view.observations.values()))
        draws = None if generator is None else self.draw(len(example), generator)
        actions = self.act(view, None if draws is None else draws.to(example.device))
        return self.to_env(actions.cpu().numpy()), {}

    def likeliest(self, view: View) -> tuple[Tensor, Tensors]:
        return self.traced_to_env(self.act(view)), {}

    def state_values(self, view: View) -> Tensor:
        """Return the Q-value [row] of the likeliest action."""
        return self._one_value(self.forward(view))

    def action_values(self, view: View, actions: Tensor | None) -> Tensor:
        """Return the Q-values [row] of the actions."""
        if actions is None:
            raise InputError("This model's critics value one action at a time. Pass action=.")
        inner_actions = squashed(from_space(actions, self.space), self.space)
        return self._one_value(self.critics(view.observations, inner_actions))

    def action_probabilities(self, view: View) -> Tensor:
        raise InputError("Box actions have no action_probabilities().")

    def action_log_probs(self, view: View, actions: Tensor) -> Tensor:
        means, deviations = self.actor.gaussian(view.observations)
        return squashed_log_density(means, deviations, from_space(actions, self.space), self.space)

    @property
    def followed_part(self) -> nn.Module:
        return self.critics

    @property
    def quantile_pairs(self) -> int:
        n_critics = len(self.critics.weights[0])
        return n_critics * (self.n_quantiles or 0) ** 2

    def to_env(self, actions: np.ndarray) -> np.ndarray:
        """Turn actions [row, size] in [-1, 1] into members of the space, [row, *space.shape]."""
        stretched = (self._low + (actions + 1) / 2 * self._span).astype(self.space.dtype)
        return clipped(stretched.reshape(-1, *self.space.shape), self.space.low, self.space.high)

    def traced_to_env(self, actions: Tensor) -> Tensor:
        """Return `to_env` in torch alone."""
        return in_space(unsquashed(actions, self.space), self.space)

    def _one_value(self, values: Tensor) -> Tensor:
        """Reduce [critic, row, quantile] to [row]: the least critic's, or all quantiles' mean."""
        if self.n_quantiles is None:
            return values.amin((0, 2))
        return values.mean((0, 2))


class SoftControl(ContinuousControl):
    """The network of SAC and TQC, whose actor is stochastic."""

    settings_class = SoftPolicySettings
    pure = True

    def actor_class(self, spec: NetworkSpec) -> type[Actor]:
        return SdeActor if spec.settings.use_sde else GaussianActor

    def usual_widths(self, spec: NetworkSpec) -> list[int]:
        return [256, 256]
