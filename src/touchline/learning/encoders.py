"""Encoders: from the pipeline's tensors to one feature vector a row."""

import math
from collections.abc import Mapping
from contextlib import nullcontext
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from pydantic import ValidationError
from torch import Tensor, nn

from touchline.base.errors import InputError
from touchline.base.references import import_object
from touchline.envs.format.spaces import ROOT
from touchline.learning.network_settings import BUILT_IN_ENCODERS, ConvSettings, NetworkSettings
from touchline.learning.pipeline import Input

NATURE_SMALLEST_SIDE = 36
_DEFAULT_ENCODERS = {
    "MlpPolicy": "FlattenExtractor",
    "CnnPolicy": "NatureCNN",
    "MultiInputPolicy": "CombinedExtractor",
}


class _ChannelNorm(nn.LayerNorm):
    def forward(self, images: Tensor) -> Tensor:
        return super().forward(images.permute(0, 2, 3, 1)).permute(0, 3, 1, 2)


class ConvNet(nn.Module):
    """Convolutions and one dense layer, each followed by ReLU. [row, channels, height, width] -> [row, width]."""

    def __init__(self, shape: tuple[int, ...], settings: ConvSettings, layer_norm: bool) -> None:
        super().__init__()
        height, width, channels = shape
        layers: list[nn.Module] = []
        for filters, kernel, stride in zip(
            settings.channels, settings.kernels, settings.strides, strict=True
        ):
            if kernel > min(height, width):
                raise InputError(
                    f"An image of {shape[0]}x{shape[1]} is too small for this CNN. "
                    "Use MlpPolicy, or SmallCNN with smaller kernels and strides."
                )
            layers += [
                nn.Conv2d(channels, filters, kernel, stride),
                *[_ChannelNorm(filters)] * layer_norm,
                nn.ReLU(inplace=True),
            ]
            height, width, channels = (
                (height - kernel) // stride + 1,
                (width - kernel) // stride + 1,
                filters,
            )
        self.convolutions = nn.Sequential(*layers)
        self.dense = nn.Linear(height * width * channels, settings.features_dim)
        self.norm = nn.LayerNorm(settings.features_dim) if layer_norm else nn.Identity()
        self.width = settings.features_dim
        self.in_bf16 = False  # its arithmetic; the weights stay as they are

    def forward(self, images: Tensor) -> Tensor:
        with (
            torch.autocast(images.device.type, torch.bfloat16, cache_enabled=False)
            if self.in_bf16
            else nullcontext()
        ):
            # Flattened in the order that it lies in memory, channels last, which needs no copy.
            features = self.dense(self.convolutions(images).permute(0, 2, 3, 1).flatten(1))
        return self.norm.forward(features.float()).relu_()


def _bytes_as_floats(tensor: Tensor) -> Tensor:
    """On a CPU, NumPy converts several times faster than torch. But a tracer would not see that."""
    if not tensor.is_cpu or torch._C._len_torch_dispatch_stack() or torch.compiler.is_compiling():
        return tensor.float()
    floats = torch.empty(tensor.shape)
    floats.numpy()[...] = tensor.numpy()
    return floats


class Encoder(nn.Module):
    width: int

    def __init__(self, inputs: Mapping[str, Input], scale_bytes: bool) -> None:
        super().__init__()
        self._inputs = inputs
        self._scale_bytes = scale_bytes

    def _as_floats(self, key: str, tensor: Tensor) -> Tensor:
        """Images become [row, channels, height, width], still channels last in memory, as convolutions like."""
        entry = self._inputs[key]
        if entry.is_bytes:
            tensor = (
                _bytes_as_floats(tensor).div_(255)
                if self._scale_bytes
                else _bytes_as_floats(tensor)
            )
        return tensor.permute(0, 3, 1, 2) if entry.is_image else tensor


class JoinedEncoder(Encoder):
    """Passes each image through its own CNN, if there is one, flattens the rest, and joins them."""

    def __init__(
        self,
        inputs: Mapping[str, Input],
        scale_bytes: bool,
        cnn: ConvSettings | None,
        layer_norm: bool = False,
    ) -> None:
        super().__init__(inputs, scale_bytes)
        parts = [
            ConvNet(entry.shape, cnn, layer_norm) if cnn and entry.is_image else None
            for entry in inputs.values()
        ]
        self.cnns = nn.ModuleList(part for part in parts if part is not None)
        self._parts = dict(zip(inputs, parts, strict=True))
        self.width = sum(
            part.width if part else math.prod(inputs[key].shape)
            for key, part in self._parts.items()
        )

    def forward(self, observations: Mapping[str, Tensor]) -> Tensor:
        features = []
        for key, cnn in self._parts.items():
            tensor = self._as_floats(key, observations[key])
            tensor = tensor if cnn is None else cnn(tensor)
            features.append(tensor if tensor.ndim == 2 else tensor.flatten(1))
        return features[0] if len(features) == 1 else torch.cat(features, 1)


class OwnEncoder(Encoder):
    """A user's module. It is built from the space of what it will get: one float tensor, or a dict of them."""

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
        boxes = {
            key: spaces.Box(-np.inf, np.inf, self._as_floats(key, zeros[key]).shape[1:])
            for key in inputs
        }
        try:
            self.module = kind(
                boxes[ROOT] if list(boxes) == [ROOT] else spaces.Dict(list(boxes.items())),
                **arguments,
            )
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


def encoder_name(policy: str, settings: NetworkSettings) -> str:
    return settings.features_extractor_class or _DEFAULT_ENCODERS[policy]


def is_only_a_cnn(policy: str, settings: NetworkSettings) -> bool:
    return encoder_name(policy, settings) in ("NatureCNN", "SmallCNN")


def make_encoder(
    inputs: Mapping[str, Input], policy: str, settings: NetworkSettings, layer_norm: bool = False
) -> Encoder:
    name, arguments = encoder_name(policy, settings), settings.features_extractor_kwargs
    if settings.own_encoder:
        return OwnEncoder(inputs, settings.normalize_images, name, arguments)
    try:
        chosen = BUILT_IN_ENCODERS[name].model_validate(arguments).model_dump()
    except ValidationError as error:
        known = list(BUILT_IN_ENCODERS[name].model_fields)
        raise InputError(
            f"features_extractor_kwargs: {name} cannot take {arguments}; it takes {known}."
        ) from error
    if is_only_a_cnn(policy, settings) and not any(entry.is_image for entry in inputs.values()):
        raise InputError(
            f"{name} needs an image, and this env's observation has none. Use MlpPolicy."
        )
    if name == "FlattenExtractor":
        cnn = None
    elif name == "SmallCNN":
        cnn = ConvSettings(**chosen)
    else:
        cnn = _nature(*chosen.values())
    return JoinedEncoder(inputs, settings.normalize_images, cnn, layer_norm)


def make_state_encoder(inputs: Mapping[str, Input], settings: NetworkSettings) -> Encoder:
    """For a global state, which the observations' encoder was not made for."""
    fits = all(
        min(entry.shape[:2]) >= NATURE_SMALLEST_SIDE for entry in inputs.values() if entry.is_image
    )
    return JoinedEncoder(inputs, settings.normalize_images, _nature(256) if fits else None)


def _nature(width: int) -> ConvSettings:
    return ConvSettings(
        channels=(32, 64, 64), kernels=(8, 4, 3), strides=(4, 2, 1), features_dim=width
    )
