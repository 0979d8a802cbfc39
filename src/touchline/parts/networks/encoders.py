"""Encoders: from a view's observations to one vector of features for each row."""

import math
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from pydantic import ValidationError
from torch import Tensor, nn

from touchline.base.errors import InputError
from touchline.base.references import import_object
from touchline.envs.format.spaces import ROOT
from touchline.parts.networks.impala import impala_layers
from touchline.parts.networks.layers import ChannelNorm
from touchline.parts.networks.network import Input, NetworkSpec
from touchline.parts.settings.encoders import (
    NATURE_SMALLEST_SIDE,
    CnnSettings,
    ConvSettings,
    ImpalaSettings,
    nature_cnn,
)

_STATE_FEATURES = 256
_is_traced = ContextVar("is_traced", default=False)


@contextmanager
def tracing() -> Iterator[None]:
    """Keep encoders to torch's own operations, which are all that a tracer sees."""
    token = _is_traced.set(True)
    try:
        yield
    finally:
        _is_traced.reset(token)


def _bytes_as_floats(tensor: Tensor) -> Tensor:
    """On a CPU, NumPy converts several times faster than torch."""
    is_traced = torch.compiler.is_compiling() or torch.jit.is_tracing() or _is_traced.get()
    if is_traced or not tensor.is_cpu:
        return tensor.float()
    floats = torch.empty(tensor.shape)
    floats.numpy()[...] = tensor.numpy()
    return floats


def _plain_layers(
    shape: tuple[int, ...], settings: ConvSettings, layer_norm: bool
) -> tuple[list[nn.Module], int]:
    """Return the layers for images [height, width, channels], and the size of their output."""
    height, width, channels = shape
    layers: list[nn.Module] = []
    convolutions = zip(settings.channels, settings.kernels, settings.strides, strict=True)
    for filters, kernel, stride in convolutions:
        if kernel > min(height, width):
            raise InputError(
                f"An image of {shape[0]}x{shape[1]} is too small for this CNN. "
                "Use MlpPolicy, or SmallCNN with smaller kernels and strides."
            )
        layers.append(nn.Conv2d(channels, filters, kernel, stride))
        if layer_norm:
            layers.append(ChannelNorm(filters))
        layers.append(nn.ReLU(inplace=True))
        height = (height - kernel) // stride + 1
        width = (width - kernel) // stride + 1
        channels = filters
    return layers, height * width * channels


class ConvNet(nn.Module):
    """Convolutions, plain or IMPALA's, and then a dense layer unless `features_dim` is None.

    `shape` is the images' [height, width, channels]. With `in_bf16` set, the arithmetic is in
    bf16, and the weights stay as they are.
    """

    def __init__(self, shape: tuple[int, ...], settings: CnnSettings, layer_norm: bool) -> None:
        super().__init__()
        if isinstance(settings, ImpalaSettings):
            layers, size = impala_layers(shape, settings, layer_norm)
        else:
            layers, size = _plain_layers(shape, settings, layer_norm)
        self.convolutions = nn.Sequential(*layers)
        self.width = settings.features_dim or size
        self.dense = nn.Linear(size, self.width) if settings.features_dim else None
        self.norm = nn.LayerNorm(self.width) if layer_norm and self.dense else nn.Identity()
        self.in_bf16 = False

    def forward(self, images: Tensor) -> Tensor:
        """Map images [row, channels, height, width] to features [row, self.width]."""
        with self._precision(images.device):
            # Flattened in the order in which it lies in memory, channels last, it needs no copy.
            features = self.convolutions(images).permute(0, 2, 3, 1).flatten(1)
            if self.dense is None:
                return features.float()
            features = self.dense(features)
        return self.norm.forward(features.float()).relu_()

    def _precision(self, device: torch.device) -> AbstractContextManager[Any]:
        if not self.in_bf16:
            return nullcontext()
        return torch.autocast(device.type, torch.bfloat16, cache_enabled=False)


class Encoder(nn.Module):
    """Maps `view.observations`, each [row, ...], to features [row, self.width]."""

    width: int

    def __init__(self, inputs: Mapping[str, Input], scale_bytes: bool) -> None:
        super().__init__()
        self._inputs = inputs
        self._scale_bytes = scale_bytes

    def _as_floats(self, key: str, tensor: Tensor) -> Tensor:
        """Images become [row, channels, height, width], and stay channels last in memory."""
        entry = self._inputs[key]
        if entry.is_bytes:
            is_bytes = tensor.dtype == torch.uint8
            tensor = _bytes_as_floats(tensor) if is_bytes else tensor.to(torch.float32, copy=True)
            if self._scale_bytes:
                tensor.div_(255)
        return tensor.permute(0, 3, 1, 2) if entry.is_image else tensor


class JoinedEncoder(Encoder):
    """Passes each image through its own CNN, if there is one, flattens the rest, and joins them."""

    def __init__(
        self,
        inputs: Mapping[str, Input],
        scale_bytes: bool,
        cnn: CnnSettings | None,
        layer_norm: bool = False,
    ) -> None:
        super().__init__(inputs, scale_bytes)
        self._cnn_of = {
            key: ConvNet(entry.shape, cnn, layer_norm) if cnn and entry.is_image else None
            for key, entry in inputs.items()
        }
        self.cnns = nn.ModuleList(each for each in self._cnn_of.values() if each is not None)
        self.width = sum(
            math.prod(inputs[key].shape) if each is None else each.width
            for key, each in self._cnn_of.items()
        )

    def forward(self, observations: Mapping[str, Tensor]) -> Tensor:
        features = []
        for key, cnn in self._cnn_of.items():
            tensor = self._as_floats(key, observations[key])
            if cnn is not None:
                tensor = cnn(tensor)
            features.append(tensor if tensor.ndim == 2 else tensor.flatten(1))
        return features[0] if len(features) == 1 else torch.cat(features, 1)


class OwnEncoder(Encoder):
    """A user's module. It is built from the space of what it gets: one tensor, or a dict."""

    def __init__(
        self, inputs: Mapping[str, Input], scale_bytes: bool, path: str, arguments: dict[str, Any]
    ) -> None:
        super().__init__(inputs, scale_bytes)
        kind = import_object(path)
        if not (isinstance(kind, type) and issubclass(kind, nn.Module)):
            raise InputError(
                f"features_extractor_class: {path} is not a subclass of torch.nn.Module."
            )
        zeros = {key: torch.zeros(2, *entry.shape) for key, entry in inputs.items()}
        shapes = {key: self._as_floats(key, zeros[key]).shape[1:] for key in inputs}
        boxes = [(key, spaces.Box(-np.inf, np.inf, shape)) for key, shape in shapes.items()]
        space = boxes[0][1] if list(inputs) == [ROOT] else spaces.Dict(list(boxes))
        try:
            self.module = kind(space, **arguments)
            with torch.no_grad():
                features = self.eval()(zeros)
        except Exception as error:
            raise InputError(
                f"The encoder {path} failed on an observation of zeros: {error!r}"
            ) from error
        if not isinstance(features, Tensor) or features.ndim != 2 or len(features) != 2:
            raise InputError(f"The encoder {path} must return one tensor shaped [batch, features].")
        self.width = features.shape[1]

    def forward(self, observations: Mapping[str, Tensor]) -> Tensor:
        # Contiguous, because users' modules call `view`.
        floats = {key: self._as_floats(key, observations[key]).contiguous() for key in self._inputs}
        return self.module(floats[ROOT] if list(floats) == [ROOT] else floats)


def make_encoder(spec: NetworkSpec, layer_norm: bool = False) -> Encoder:
    """Build a new encoder of the kind that the settings choose. `layer_norm` is for its CNNs."""
    kind = spec.settings.encoder
    arguments = spec.settings.policy_kwargs.features_extractor_kwargs
    scale_bytes = spec.settings.policy_kwargs.normalize_images
    if not kind.is_built_in:
        return OwnEncoder(spec.inputs, scale_bytes, kind.name, arguments)
    try:
        cnn = kind.arguments.model_validate(arguments).cnn()
    except ValidationError as error:
        known = list(kind.arguments.model_fields)
        raise InputError(
            f"features_extractor_kwargs: {kind.name} cannot take {arguments}; it takes {known}."
        ) from error
    if kind.is_cnn and not any(entry.is_image for entry in spec.inputs.values()):
        raise InputError(
            f"{kind.name} needs an image, and this env's observation has none. Use MlpPolicy."
        )
    return JoinedEncoder(spec.inputs, scale_bytes, cnn, layer_norm)


def make_state_encoder(inputs: Mapping[str, Input], scale_bytes: bool) -> Encoder:
    """Build an encoder for a global state, which the observations' encoder was not made for."""
    sides = [min(entry.shape[:2]) for entry in inputs.values() if entry.is_image]
    fits = all(side >= NATURE_SMALLEST_SIDE for side in sides)
    return JoinedEncoder(inputs, scale_bytes, nature_cnn(_STATE_FEATURES) if fits else None)


def store_channels_last(network: nn.Module, spec: NetworkSpec) -> None:
    """Lay built-in convolutions out as the images are. A user's encoder may rely on its layout."""
    if spec.settings.encoder.is_built_in:
        network.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
