"""The registry of encoders: each one's arguments and traits."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

from pydantic import model_validator

from touchline.base.fields import Count, Settings, setting

NATURE_SMALLEST_SIDE = 36


class ConvSettings(Settings):
    """The layers of a CNN. Each list has one entry for each convolution."""

    channels: tuple[Count, ...] = setting((16, 32), "the filters of each convolution")
    kernels: tuple[Count, ...] = setting((4, 4), "their sides")
    strides: tuple[Count, ...] = setting((2, 2), "their strides")
    features_dim: Count = setting(256, "the width of the dense layer")

    @model_validator(mode="after")
    def _require_equal_lengths(self) -> Self:
        if not 0 < len(self.channels) == len(self.kernels) == len(self.strides):
            raise ValueError("channels, kernels and strides need one entry for each convolution")
        return self

    def cnn(self) -> "ConvSettings | None":
        """Return the layers of the encoder's CNN, as each class of arguments does, or None."""
        return self


def nature_cnn(width: int) -> ConvSettings:
    """Return the layers of the CNN of Mnih et al. (2015), with a dense layer of this width."""
    return ConvSettings(
        channels=(32, 64, 64), kernels=(8, 4, 3), strides=(4, 2, 1), features_dim=width
    )


class FlattenSettings(Settings):
    def cnn(self) -> ConvSettings | None:
        return None


class NatureSettings(Settings):
    features_dim: Count = setting(512, "the width of its dense layer")

    def cnn(self) -> ConvSettings | None:
        return nature_cnn(self.features_dim)


class CombinedSettings(Settings):
    cnn_output_dim: Count = setting(256, "the width of each image's features")

    def cnn(self) -> ConvSettings | None:
        return nature_cnn(self.cnn_output_dim)


@dataclass(frozen=True)
class EncoderKind:
    """What the rest of Touchline needs to know of an encoder.

    Attributes:
        name: a built-in encoder's name, or the import path of a user's.
        arguments: the class of a built-in encoder's arguments, whose `cnn()` gives its layers.
        is_cnn: it needs an image, takes any grid for one, and by default no MLP follows it.
        is_traceable: it has no Python state and draws no random numbers, so it can be compiled,
            replayed as a CUDA graph, and trained in a thread.
    """

    name: str
    arguments: Any = None
    is_cnn: bool = False
    is_traceable: bool = True

    @property
    def is_built_in(self) -> bool:
        """Whether it comes with Touchline."""
        return self.arguments is not None


_BUILT_IN = (
    EncoderKind("FlattenExtractor", FlattenSettings),
    EncoderKind("NatureCNN", NatureSettings, is_cnn=True),
    EncoderKind("CombinedExtractor", CombinedSettings),
    EncoderKind("SmallCNN", ConvSettings, is_cnn=True),
)
ENCODERS: Mapping[str, EncoderKind] = {kind.name: kind for kind in _BUILT_IN}
"""The built-in encoders, by the name that `features_extractor_class` takes."""

_ENCODER_OF_POLICY = {
    "MlpPolicy": "FlattenExtractor",
    "CnnPolicy": "NatureCNN",
    "MultiInputPolicy": "CombinedExtractor",
}


def find_encoder(name: str | None, policy: str | None) -> EncoderKind:
    """Return the encoder of that name or, without a name, the usual one of the `policy`."""
    name = name or _ENCODER_OF_POLICY[policy or "MlpPolicy"]
    return ENCODERS.get(name) or EncoderKind(name, is_traceable=False)
