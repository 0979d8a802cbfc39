"""The layers between an encoder's features and a network's output."""

from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from touchline.parts.settings.network import SdeKwargs

# LayerNorm removes its input's mean and scale, which would leave next to nothing of fewer numbers.
_FEWEST_TO_NORMALISE = 4
# Up to this many multiplications OpenBLAS keeps to one thread, so the cores cannot change a result.
_LARGEST_NUMPY_PRODUCT = 2**18
_NUMPY_ACTIVATIONS: dict[str, Callable[..., Any]] = {
    "Tanh": np.tanh,
    "ReLU": partial(np.maximum, np.zeros((), np.float32)),
}
_LEAST_NOISE_VARIANCE = 1e-6


def layer_norm_for(width: int, wanted: bool) -> nn.LayerNorm | None:
    """Return a LayerNorm if one is wanted and the width is enough for it."""
    return nn.LayerNorm(width) if wanted and width >= _FEWEST_TO_NORMALISE else None


class ChannelNorm(nn.LayerNorm):
    """LayerNorm over the channels of images [row, channels, height, width]."""

    def forward(self, images: Tensor) -> Tensor:
        return super().forward(images.permute(0, 2, 3, 1)).permute(0, 3, 1, 2)


class Mlp(nn.Module):
    """Dense layers from [row, widths[0]] to [row, widths[-1]], with no activation on the output.

    Args:
        widths: the input's, each hidden layer's, and the output's.
        activation_fn: the name of a class in `torch.nn`.
        layer_norm: LayerNorm follows each activation, as in MAPPO.
        norm_first: it comes before each activation instead, as in PQN.
        input_layer_norm: LayerNorm also comes before the first layer.
        output_reads: the width that the output layer reads, if a subclass puts more before it.
    """

    def __init__(
        self,
        widths: list[int],
        activation_fn: str = "Tanh",
        *,
        layer_norm: bool = False,
        norm_first: bool = False,
        input_layer_norm: bool = False,
        output_reads: int | None = None,
    ) -> None:
        super().__init__()
        *hidden, outputs = widths
        linears = [nn.Linear(inputs, width) for inputs, width in pairwise(hidden)]
        linears.append(nn.Linear(output_reads or hidden[-1], outputs))
        activations = [getattr(nn, activation_fn)() for _ in hidden[1:]]
        norms = [layer_norm_for(width, layer_norm) for width in hidden[1:]]

        self.input_norm = layer_norm_for(hidden[0], input_layer_norm)
        self.layers = nn.ModuleList(linears)
        self.activations = nn.ModuleList(activations)
        self.norms = nn.ModuleList(norm for norm in norms if norm is not None)
        self._norm_first = norm_first

        # Plain lists, since looking up each module would cost more than its arithmetic in acting.
        self._linears = linears
        self._hidden = list(zip(linears, activations, norms, strict=False))
        is_plain = activation_fn in _NUMPY_ACTIVATIONS and not (layer_norm or input_layer_norm)
        self._in_numpy = _NumpyPass(linears, activation_fn) if is_plain else None

    @property
    def output(self) -> nn.Linear:
        """The last layer."""
        return self._linears[-1]

    def forward(self, features: Tensor) -> Tensor:
        """Map [row, widths[0]] to [row, widths[-1]]."""
        if self._in_numpy is not None and self._in_numpy.suits(features):
            return self._in_numpy(features)
        return self.output.forward(self.hidden(features))

    def hidden(self, features: Tensor) -> Tensor:
        """Map [row, widths[0]] to the last hidden layer, [row, widths[-2]]."""
        if self.input_norm is not None:
            features = self.input_norm.forward(features)
        for linear, activation, norm in self._hidden:
            features = functional.linear(features, linear.weight, linear.bias)
            if norm is None:
                features = activation.forward(features)
            elif self._norm_first:
                features = activation(norm(features))
            else:
                features = norm(activation(features))
        return features


class _NumpyPass:
    """A plain MLP's forward pass in NumPy. On a step's few rows, torch mostly dispatches.

    It reads the layers' own memory, and so follows their training.
    """

    def __init__(self, linears: list[nn.Linear], activation_fn: str) -> None:
        self._linears = linears
        self._activate = _NUMPY_ACTIVATIONS[activation_fn]
        self._weights = [weight for linear in linears for weight in linear.parameters()]
        largest = max(linear.weight.numel() for linear in linears)
        self._most_rows = _LARGEST_NUMPY_PRODUCT // largest
        self._bound_to: list[int] = []
        self._layers: list[tuple[np.ndarray, np.ndarray, np.ndarray]] = []

    def suits(self, features: Tensor) -> bool:
        """Only collecting runs in inference mode. `predict` keeps to torch, as exports do."""
        return (
            torch.is_inference_mode_enabled()
            and features.is_cpu
            and features.ndim == 2
            and features.shape[0] <= self._most_rows
        )

    def __call__(self, features: Tensor) -> Tensor:
        """Map [row, inputs] to a new tensor [row, outputs]."""
        numbers = features.numpy()
        # The compiled driver moves the weights.
        places = [len(numbers), *map(Tensor.data_ptr, self._weights)]
        if places != self._bound_to:
            self._bound_to = places
            self._layers = [self._arrays(linear, len(numbers)) for linear in self._linears]
        *hidden, (last_weight, last_bias, outputs) = self._layers
        for weight, bias, result in hidden:
            numbers = self._activate(np.add(numbers.dot(weight, result), bias, result), out=result)
        return torch.from_numpy(numbers.dot(last_weight, outputs) + last_bias)

    @staticmethod
    def _arrays(linear: nn.Linear, rows: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        # The room for the result is torch's memory, whose alignment is always the same.
        room = torch.empty(rows, linear.out_features)
        return linear.weight.detach().numpy().T, linear.bias.detach().numpy()[None], room.numpy()


class StateNoise(nn.Module):
    """The noise of gSDE (Raffin et al., 2021): a random linear function of the actor's features.

    While that function is held, an agent explores smoothly.
    """

    def __init__(self, features: int, size: int, log_std_init: float, settings: SdeKwargs) -> None:
        super().__init__()
        self.shape = (features, size)
        columns = size if settings.full_std else 1
        self.log_std = nn.Parameter(torch.full((features, columns), log_std_init))
        self._use_expln = settings.use_expln

    def scales(self) -> Tensor:
        """Return the deviation of each weight of the noise function, [feature, size]."""
        log_std = self.log_std.expand(self.shape)
        if not self._use_expln:
            return log_std.exp()
        above_one = log_std.clamp(min=0).log1p() + 1
        return torch.where(log_std > 0, above_one, log_std.clamp(max=0).exp())

    def deviation(self, features: Tensor) -> Tensor:
        """Return the deviation of the noise [row, size] for features [row, feature]."""
        return (features.square() @ self.scales().square() + _LEAST_NOISE_VARIANCE).sqrt()

    def forward(self, features: Tensor, draws: Tensor) -> Tensor:
        """Return the noise [row, size] for features [row, feature].

        `draws` are standard normal: [feature, size] for all rows, or [row, feature, size].
        """
        weights = draws * self.scales()
        return features @ weights if draws.ndim == 2 else (features[:, None] @ weights)[:, 0]
