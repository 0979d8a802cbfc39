"""The registry of encoders: each one's arguments and traits."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any, NamedTuple, Self

from pydantic import Field, model_validator

from touchline.base.fields import Count, Integer, Settings, one_message, setting

NATURE_SMALLEST_SIDE = 36

_DENSE_MEANING = "the width of the dense layer; null for none"
_MOST_BLOCKS = 100


class ConvSettings(Settings):
    """The layers of a CNN. Each list has one entry for each convolution."""

    channels: tuple[Count, ...] = setting((16, 32), "the filters of each convolution")
    kernels: tuple[Count, ...] = setting((4, 4), "their sides")
    strides: tuple[Count, ...] = setting((2, 2), "their strides")
    features_dim: Count | None = setting(256, _DENSE_MEANING)

    @model_validator(mode="after")
    def _require_equal_lengths(self) -> Self:
        if not 0 < len(self.channels) == len(self.kernels) == len(self.strides):
            raise ValueError("channels, kernels and strides need one entry for each convolution")
        return self

    def cnn(self) -> "ConvSettings | None":
        """Return the layers of the encoder's CNN, as each class of arguments does, or None."""
        return self


class Stage(NamedTuple):
    """One stage of an IMPALA CNN: its first convolution, and how many residual blocks follow."""

    channels: int
    kernel: int
    stride: int
    blocks: int


_Blocks = Annotated[Integer, Field(ge=0, le=_MOST_BLOCKS)]
_CountOrCounts = Annotated[
    Count | tuple[Count, ...], one_message("expected a count, or a list of one for each stage")
]


class ImpalaSettings(Settings):
    """The layers of an IMPALA CNN. A stage is a convolution, a max-pool and residual blocks."""

    channels: tuple[Count, ...] = setting((16, 32, 32), "the filters of each stage")
    kernels: _CountOrCounts = setting(
        3, "the side of a stage's first convolution, or of each one's"
    )
    strides: _CountOrCounts = setting(1, "its stride, or each one's")
    blocks: Annotated[
        _Blocks | tuple[_Blocks, ...],
        one_message(f"expected 0 to {_MOST_BLOCKS}, or a list of that for each stage"),
    ] = setting(2, "the residual blocks in a stage, or in each one")
    max_pool: bool = setting(True, "each stage halves the sides; false puts a ReLU in that place")
    spectral_norm: bool = setting(False, "divide the blocks' weights by their spectral norms")
    pooled_side: Count | None = setting(None, "max-pool the output to at most this side")
    features_dim: Count | None = setting(256, _DENSE_MEANING)

    @model_validator(mode="after")
    def _require_sound_stages(self) -> Self:
        lists = [each for each in (self.kernels, self.strides, self.blocks) if type(each) is tuple]
        if not self.channels or any(len(each) != len(self.channels) for each in lists):
            raise ValueError(
                "channels, and any list of kernels, strides or blocks, need an entry for each stage"
            )
        if self.spectral_norm and not any(stage.blocks for stage in self.stages()):
            raise ValueError("spectral_norm is for the residual blocks, and there are none")
        return self

    def stages(self) -> list[Stage]:
        """Return the stages, in which a single number holds for each."""
        columns = [
            each if isinstance(each, tuple) else (each,) * len(self.channels)
            for each in (self.channels, self.kernels, self.strides, self.blocks)
        ]
        return [Stage(*row) for row in zip(*columns, strict=True)]

    def cnn(self) -> "ImpalaSettings":
        """Return the layers of the encoder's CNN, which are these."""
        return self


CnnSettings = ConvSettings | ImpalaSettings
"""The layers of either kind of CNN."""


def nature_cnn(width: int | None) -> ConvSettings:
    """Return the layers of the CNN of Mnih et al. (2015), with a dense layer of this width."""
    return ConvSettings(
        channels=(32, 64, 64), kernels=(8, 4, 3), strides=(4, 2, 1), features_dim=width
    )


class FlattenSettings(Settings):
    def cnn(self) -> ConvSettings | None:
        return None


class NatureSettings(Settings):
    features_dim: Count | None = setting(512, _DENSE_MEANING)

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
    EncoderKind("ImpalaCNN", ImpalaSettings, is_cnn=True),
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
