"""The network of off-policy algorithms for Box actions: an actor, and an ensemble of critics.

Inside, actions are flat and lie in [-1, 1].
"""

import math
from collections.abc import Mapping
from itertools import pairwise
from typing import Annotated, Any

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor, nn

from touchline.base.errors import InputError
from touchline.base.fields import Count, NonNegative, Number, Settings
from touchline.learning.actors import Actor, GaussianActor, SdeActor
from touchline.learning.encoders import Encoder, is_only_a_cnn, make_encoder
from touchline.learning.network import Network, Team, in_space, unsquashed
from touchline.learning.network_settings import Activation, NetworkSettings, widths_for
from touchline.learning.normalisers import clipped
from touchline.learning.pipeline import Input, Tensors
from touchline.learning.policy import PolicySettings
from touchline.learning.sde import SdeKwargs
from touchline.learning.view import View


class _Widths(Settings):
    pi: list[Count]
    qf: list[Count]


class ContinuousKwargs(NetworkSettings):
    # Hidden widths: a list, or `dict(pi=[...], qf=[...])`. Unset, 256 and 256; for TD3 without a CNN, 400 and 300.
    net_arch: Annotated[_Widths | None, widths_for("pi", "qf")] = None
    activation_fn: Activation = "ReLU"  # one of torch's activations, as in `ReLU` or `nn.ELU`
    n_critics: Count = 2  # they run as one batched ensemble
    share_features_extractor: bool = (
        False  # the critics use the actor's encoder, and only the actor trains it
    )


class SoftKwargs(SdeKwargs, ContinuousKwargs):
    log_std_init: Number = -3.0  # the first log deviation of gSDE
    clip_mean: NonNegative = 2.0  # with gSDE, the limit on the mean before squashing; 0 for none


class TruncatedKwargs(SoftKwargs):
    n_quantiles: Count = 25  # of each critic


class DeterministicPolicySettings(PolicySettings):
    policy_kwargs: ContinuousKwargs = ContinuousKwargs()

    def network(
        self, inputs: Mapping[str, Input], actions: spaces.Space, team: Team
    ) -> "ActorAndCritics":
        return ActorAndCritics(inputs, actions, str(self.policy), self.policy_kwargs, Actor)


class SoftPolicySettings(PolicySettings):
    policy_kwargs: SoftKwargs = SoftKwargs()
    use_sde: bool = False  # state-dependent exploration (gSDE), for Box actions

    def network(
        self, inputs: Mapping[str, Input], actions: spaces.Space, team: Team
    ) -> "ActorAndCritics":
        kind = SdeActor if self.use_sde else GaussianActor
        return ActorAndCritics(inputs, actions, str(self.policy), self.policy_kwargs, kind)


class TruncatedPolicySettings(SoftPolicySettings):
    policy_kwargs: TruncatedKwargs = TruncatedKwargs()


class Critics(nn.Module):
    """Several MLPs on one encoder, evaluated together by batched products."""

    def __init__(self, encoder: Encoder, widths: list[int], settings: ContinuousKwargs) -> None:
        super().__init__()
        self.encoder, self._trains_encoder = encoder, not settings.share_features_extractor

        def as_in_a_linear_layer(fan_in: int, *shape: int) -> nn.Parameter:
            return nn.Parameter(
                torch.empty(settings.n_critics, *shape).uniform_(-(fan_in**-0.5), fan_in**-0.5)
            )

        self.weights = nn.ParameterList(
            as_in_a_linear_layer(inputs, inputs, out) for inputs, out in pairwise(widths)
        )
        self.biases = nn.ParameterList(
            as_in_a_linear_layer(inputs, 1, out) for inputs, out in pairwise(widths)
        )
        self.activations = nn.ModuleList(getattr(nn, settings.activation_fn)() for _ in widths[2:])

    def forward(
        self, observations: Mapping[str, Tensor], actions: Tensor, first_only: bool = False
    ) -> Tensor:
        """[critic, row, quantile]. Plain values are one quantile."""
        features = self.encoder.forward(observations)
        hidden = torch.cat([features if self._trains_encoder else features.detach(), actions], 1)
        for weight, bias, activation in zip(
            self.weights, self.biases, [*self.activations, None], strict=True
        ):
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
        self,
        inputs: Mapping[str, Input],
        actions: Any,
        policy: str,
        settings: ContinuousKwargs,
        actor: type[Actor],
    ) -> None:
        super().__init__()
        if not (
            isinstance(actions, spaces.Box) and actions.dtype.kind == "f" and actions.is_bounded()
        ):
            raise InputError(
                f"This algorithm needs a bounded Box of float actions, and the env has {actions}. Use ppo."
            )
        usual = [256, 256] if actor is not Actor or is_only_a_cnn(policy, settings) else [400, 300]
        widths, size = settings.net_arch or _Widths(pi=usual, qf=usual), math.prod(actions.shape)
        self.space = actions
        self._low, self._span = (
            actions.low.ravel().astype(float),
            (actions.high.astype(float) - actions.low).ravel(),
        )
        self.n_quantiles = settings.n_quantiles if isinstance(settings, TruncatedKwargs) else None
        self.actor = actor(make_encoder(inputs, policy, settings), widths.pi, size, settings)
        encoder = (
            self.actor.encoder
            if settings.share_features_extractor
            else make_encoder(inputs, policy, settings)
        )
        self.critics = Critics(
            encoder, [encoder.width + size, *widths.qf, self.n_quantiles or 1], settings
        )
        if not settings.own_encoder:
            self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, view: View) -> Tensor:
        return self.critics(view.observations, self.actor(view.observations))

    def choose(
        self, view: View, generator: np.random.Generator | None
    ) -> tuple[np.ndarray, Tensors]:
        return self.to_env(self.inner_actions(self.with_draws(view, generator)).cpu().numpy()), {}

    def likeliest(self, view: View) -> tuple[Tensor, Tensors]:
        return in_space(unsquashed(self.actor(view.observations), self.space), self.space), {}

    def with_draws(
        self, view: View, generator: np.random.Generator | None, draws: Tensor | None = None
    ) -> View:
        """The view with the noise for a stochastic actor, which is fresh unless `draws` are given."""
        if generator is None or not isinstance(self.actor, GaussianActor | SdeActor):
            return view
        example = next(iter(view.observations.values()))
        if draws is None:
            draws = torch.from_numpy(
                generator.standard_normal((len(example), *self.actor.draws_shape), np.float32)
            )
        return View(view.observations, memory={"draws": draws.to(example.device)})

    def inner_actions(self, view: View) -> Tensor:
        """[row, size]. Without draws in the view, the likeliest."""
        if view.memory and isinstance(self.actor, GaussianActor | SdeActor):
            return self.actor.explore(view.observations, view.memory["draws"])
        return self.actor.forward(view.observations)

    def to_env(self, actions: np.ndarray) -> np.ndarray:
        """[row, size] -> members of the action space."""
        scaled = (
            (self._low + (actions + 1) / 2 * self._span)
            .astype(self.space.dtype)
            .reshape(-1, *self.space.shape)
        )
        return clipped(scaled, self.space.low, self.space.high)
