"""ARS's policy, which is deterministic, and can run with other weights for each row."""

import math
from itertools import pairwise

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor, nn
from torch.nn.utils import parameters_to_vector

from touchline.algorithms.ars.settings import ARSPolicySettings
from touchline.parts.networks import (
    Network,
    NetworkSpec,
    Tensors,
    View,
    distribution_for,
    in_space,
    legal_values,
    make_encoder,
    unsquashed,
)
from touchline.parts.settings import InputError

_CHOICES = (spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)


class ARSNetwork(Network):
    """Dense `layers`, whose outputs are a Box's actions, or the scores of discrete options."""

    settings_class = ARSPolicySettings
    pure = True

    def __init__(self, spec: NetworkSpec) -> None:
        super().__init__(spec)
        settings = spec.settings.policy_kwargs
        is_mlp = not spec.settings.is_linear
        self.space = space = spec.action_space
        is_box = isinstance(space, spaces.Box) and space.dtype.kind == "f"
        if not (is_box or isinstance(space, _CHOICES)):
            raise InputError(
                f"ars needs discrete actions or a Box of floats, and the env has {space}. Use ppo."
            )
        self.choices = None if is_box else distribution_for(space)
        self.squashes = is_box and _or_else(settings.squash_output, is_mlp)
        if self.squashes and not space.is_bounded():
            raise InputError(
                f"squash_output needs bounded actions, and the env has {space}. "
                "Set it to false in policy_kwargs."
            )

        self.encoder = make_encoder(spec)
        usual = [64, 64] if is_mlp else []
        hidden = usual if settings.net_arch is None else settings.net_arch
        outputs = math.prod(space.shape) if self.choices is None else self.choices.width
        has_bias = _or_else(settings.with_bias, is_mlp)
        widths = pairwise([self.encoder.width, *hidden, outputs])
        self.layers = nn.ModuleList(nn.Linear(*pair, bias=has_bias) for pair in widths)
        self.activation = getattr(nn, settings.activation_fn)()
        self._sizes = [weight.numel() for weight in self.layers.parameters()]
        if spec.settings.zero_policy:
            for weight in self.layers.parameters():
                nn.init.zeros_(weight)

    def forward(self, view: View) -> Tensor:
        """Return the outputs [row, width], which are in [-1, 1] if it `squashes`."""
        hidden = self.encoder.forward(view.observations)
        for index, layer in enumerate(self.layers):
            hidden = layer(self.activation(hidden) if index else hidden)
        return self._finished(hidden, view)

    def forward_each(self, view: View, weights: Tensor) -> Tensor:
        """Do what `forward` does with each row's own `weights`, in one product for each layer.

        They are [row, weight], in the order of `vector`.
        """
        parts = iter(weights.split(self._sizes, 1))
        hidden = self.encoder.forward(view.observations).unsqueeze(2)
        for index, layer in enumerate(self.layers):
            if index:
                hidden = self.activation.forward(hidden)
            hidden = next(parts).unflatten(1, layer.weight.shape).bmm(hidden)
            if layer.bias is not None:
                hidden = hidden + next(parts).unsqueeze(2)
        return self._finished(hidden.squeeze(2), view)

    def vector(self) -> np.ndarray:
        """Return a copy of all weights end to end, [weight]."""
        return parameters_to_vector(self.layers.parameters()).numpy(force=True)

    @torch.no_grad()
    def load_vector(self, vector: np.ndarray) -> None:
        """Set all weights from an array like `vector`'s."""
        parts = torch.from_numpy(vector).split(self._sizes)
        for weight, part in zip(self.layers.parameters(), parts, strict=True):
            weight.copy_(part.view(weight.shape))

    def to_env(self, outputs: np.ndarray) -> np.ndarray:
        """Turn outputs [row, width] into members of the action space."""
        if self.choices is not None:
            return self.choices.to_env(self.choices.mode(outputs))
        space = self.space
        actions = outputs.reshape(-1, *space.shape)
        if self.squashes:
            actions = space.low + (actions + 1) / 2 * (space.high - space.low)
        return np.minimum(np.maximum(actions, space.low), space.high).astype(space.dtype)

    def choose(
        self, view: View, generator: np.random.Generator | None
    ) -> tuple[np.ndarray, Tensors]:
        return self.to_env(self.forward(view).cpu().numpy()), {}

    def likeliest(self, view: View) -> tuple[Tensor, Tensors]:
        actions = self.forward(view)
        if self.choices is not None:
            actions = self.choices.traced_mode(actions)
        elif self.squashes:
            actions = unsquashed(actions, self.space)
        return in_space(actions, self.space), {}

    def _finished(self, outputs: Tensor, view: View) -> Tensor:
        return torch.tanh(outputs) if self.squashes else legal_values(outputs, view.action_masks)


def _or_else(given: bool | None, usual: bool) -> bool:
    return usual if given is None else given
