"""The residual CNN of IMPALA (Espeholt et al., 2018), with the options of Clark et al. (2025)."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from touchline.base.errors import InputError
from touchline.parts.networks.layers import ChannelNorm
from touchline.parts.settings.encoders import ImpalaSettings, Stage

# A trace of 1 is restored before each run of squarings, so that no number underflows.
_RUNS_OF_SQUARINGS = 2
_SQUARINGS_IN_A_RUN = 4
_TINY = 1e-30


def spectral_norms(matrices: Tensor) -> Tensor:
    """Return the largest singular value [n] of each of the matrices [n, rows, columns].

    The usual power iteration carries a vector from one call to the next. This squares W Wᵀ eight
    times instead, which is 256 such iterations and keeps no state. So acting, learning, a target
    network and an exported model all get the same norm from the same weights.
    """
    exact = matrices.double()  # which autocast also leaves alone
    gram = exact @ exact.transpose(1, 2)
    identity = torch.eye(gram.shape[1], dtype=gram.dtype, device=gram.device)

    def with_unit_trace(squares: Tensor) -> Tensor:
        return squares / (squares * identity).sum((1, 2), keepdim=True).clamp(min=_TINY)

    # This tends to u uᵀ, for the first singular vector u.
    projector = with_unit_trace(gram.detach())
    for _ in range(_RUNS_OF_SQUARINGS):
        for _ in range(_SQUARINGS_IN_A_RUN):
            projector = projector @ projector
        projector = with_unit_trace(projector)
    return (projector * gram).sum((1, 2)).clamp(min=_TINY).sqrt().to(matrices.dtype)


class ResidualBlocks(nn.Module):
    """Blocks that each add ReLU, convolution, ReLU, convolution to images [row, channels, h, w].

    With `spectral_norm`, each convolution's weights are divided by their spectral norm.
    """

    def __init__(self, channels: int, count: int, spectral_norm: bool = False) -> None:
        super().__init__()
        self._layers = [nn.Conv2d(channels, channels, 3, padding=1) for _ in range(2 * count)]
        self.convolutions = nn.ModuleList(self._layers)
        self._spectral_norm = spectral_norm

    def weights(self) -> list[Tensor]:
        """Return the convolutions' weights as a pass uses them."""
        weights: list[Tensor] = [layer.weight for layer in self._layers]
        if not self._spectral_norm:
            return weights
        norms = spectral_norms(torch.stack(weights).flatten(2))
        return [weight / norm for weight, norm in zip(weights, norms.unbind(), strict=True)]

    def forward(self, images: Tensor) -> Tensor:
        layers = list(zip(self.weights(), (layer.bias for layer in self._layers), strict=True))
        for first, second in zip(layers[::2], layers[1::2], strict=True):
            inner = functional.conv2d(images.relu(), *first, padding=1)
            images = images + functional.conv2d(inner.relu(), *second, padding=1)
        return images


class _PoolTo(nn.Module):
    """Stands for `nn.AdaptiveMaxPool2d`, whose gradient on a GPU does not repeat bit for bit."""

    def __init__(self, before: tuple[int, int], after: tuple[int, int]) -> None:
        super().__init__()
        self._windows = [
            [(index * old // new, math.ceil((index + 1) * old / new)) for index in range(new)]
            for old, new in zip(before, after, strict=True)
        ]

    def forward(self, images: Tensor) -> Tensor:
        for axis, windows in enumerate(self._windows, start=2):
            parts = [images.narrow(axis, start, stop - start) for start, stop in windows]
            images = torch.stack([part.amax(axis) for part in parts], axis)
        return images


def impala_layers(
    shape: tuple[int, ...], settings: ImpalaSettings, layer_norm: bool
) -> tuple[list[nn.Module], int]:
    """Return the layers for images [height, width, channels], and the size of their output."""
    height, width, channels = shape
    layers: list[nn.Module] = []
    for stage in settings.stages():
        padding = (stage.kernel - 1) // 2
        layers.append(nn.Conv2d(channels, stage.channels, stage.kernel, stage.stride, padding))
        if layer_norm:
            layers.append(ChannelNorm(stage.channels))
        layers.append(nn.MaxPool2d(3, 2, padding=1) if settings.max_pool else nn.ReLU())
        if stage.blocks:
            layers.append(ResidualBlocks(stage.channels, stage.blocks, settings.spectral_norm))
        height = _side_after(height, stage, settings.max_pool)
        width = _side_after(width, stage, settings.max_pool)
        channels = stage.channels
        if min(height, width) < 1:
            raise InputError(
                f"An image of {shape[0]}x{shape[1]} is too small for this ImpalaCNN. "
                "Give it fewer stages, or smaller kernels and strides."
            )
    layers.append(nn.ReLU())
    if settings.pooled_side is not None and max(height, width) > settings.pooled_side:
        pooled = (min(height, settings.pooled_side), min(width, settings.pooled_side))
        layers.append(_PoolTo((height, width), pooled))
        height, width = pooled
    return layers, height * width * channels


def _side_after(side: int, stage: Stage, max_pool: bool) -> int:
    padded = side + 2 * ((stage.kernel - 1) // 2)
    convolved = (padded - stage.kernel) // stage.stride + 1
    return math.ceil(convolved / 2) if max_pool else convolved
