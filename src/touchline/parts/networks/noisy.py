"""Dense layers whose weights have learned noise (Fortunato et al., 2018).

They draw nothing themselves. The caller passes standard normal numbers, so a pass is a pure
function, and without those numbers it uses the mean weights.
"""

import math
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from touchline.parts.networks.layers import layer_norm_for


class NoisyLinear(nn.Linear):
    """A dense layer with factorised noise: one draw for each input, and one for each output.

    Each weight's deviation starts at `std` / sqrt(inputs).
    """

    def __init__(self, inputs: int, outputs: int, std: float = 0.5) -> None:
        super().__init__(inputs, outputs)
        deviation = std / math.sqrt(inputs)
        self.weight_std = nn.Parameter(torch.full((outputs, inputs), deviation))
        self.bias_std = nn.Parameter(torch.full((outputs,), deviation))
        self.noise_size = inputs + outputs

    def forward(self, features: Tensor, noise: Tensor | None = None) -> Tensor:
        """Map [..., inputs] to [..., outputs].

        `noise` is [noise_size] for all rows, or [..., noise_size] to give each its own weights.
        """
        if noise is None:
            return functional.linear(features, self.weight, self.bias)
        factors = noise.sign() * noise.abs().sqrt()
        of_inputs = factors[..., : self.in_features]
        of_outputs = factors[..., self.in_features :]
        if noise.ndim == 1:
            weight = torch.addcmul(self.weight, self.weight_std, of_outputs[:, None] * of_inputs)
            return functional.linear(features, weight, self.bias + self.bias_std * of_outputs)
        # Two products give the same as a matrix for each row would.
        spread = functional.linear(features * of_inputs, self.weight_std, self.bias_std)
        return functional.linear(features, self.weight, self.bias) + of_outputs * spread


class NoisyMlp(nn.Module):
    """Noisy layers from [..., widths[0]] to [..., widths[-1]], with no activation on the output.

    Args:
        widths: the input's, each hidden layer's, and the output's.
        activation_fn: the name of a class in `torch.nn`.
        std: see `NoisyLinear`.
        layer_norm: LayerNorm comes before each activation.

    Attributes:
        noise_size: how many draws one pass takes.
    """

    def __init__(
        self,
        widths: list[int],
        activation_fn: str = "ReLU",
        *,
        std: float = 0.5,
        layer_norm: bool = False,
    ) -> None:
        super().__init__()
        layers = [NoisyLinear(inputs, outputs, std) for inputs, outputs in pairwise(widths)]
        self.layers = nn.ModuleList(layers)
        self.activations = nn.ModuleList()
        for width in widths[1:-1]:
            norm = layer_norm_for(width, layer_norm) or nn.Identity()
            self.activations.append(nn.Sequential(norm, getattr(nn, activation_fn)()))
        self._noise_sizes = [layer.noise_size for layer in layers]
        self.noise_size = sum(self._noise_sizes)

    def forward(self, features: Tensor, noise: Tensor | None = None) -> Tensor:
        """Map [..., widths[0]] to [..., widths[-1]], with `noise` as `NoisyLinear` takes it."""
        shares = [None] * len(self.layers) if noise is None else noise.split(self._noise_sizes, -1)
        for layer, activation, share in zip(self.layers, self.activations, shares, strict=False):
            features = activation(layer(features, share))
        return self.layers[-1](features, shares[-1])
