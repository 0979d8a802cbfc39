"""`policy_kwargs`: the architecture and its optimiser. Classes are held by name, so that they can be stored."""

from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, ValidationInfo, field_validator, model_validator

from touchline.errors import did_you_mean
from touchline.learning.fields import Arguments, Count, Settings
from touchline.learning.optimisers import OPTIMISERS, check_optimiser
from touchline.references import path_of

ACTIVATIONS = (
    *("CELU", "ELU", "GELU", "Hardsigmoid", "Hardswish", "Hardtanh", "Identity", "LeakyReLU", "Mish", "PReLU"),
    *("ReLU", "ReLU6", "SELU", "SiLU", "Sigmoid", "Softplus", "Softsign", "Tanh"),
)


class NatureSettings(Settings):
    features_dim: Count = 512


class CombinedSettings(Settings):
    cnn_output_dim: Count = 256


class ConvSettings(Settings):
    """One entry of each list for each convolution."""

    channels: tuple[Count, ...] = (16, 32)
    kernels: tuple[Count, ...] = (4, 4)
    strides: tuple[Count, ...] = (2, 2)
    features_dim: Count = 256

    @model_validator(mode="after")
    def _equal_lengths(self) -> Self:
        if not 0 < len(self.channels) == len(self.kernels) == len(self.strides):
            raise ValueError("channels, kernels and strides need one entry for each convolution")
        return self


BUILT_IN_ENCODERS: dict[str, type[Settings]] = {
    "FlattenExtractor": Settings,
    "NatureCNN": NatureSettings,
    "CombinedExtractor": CombinedSettings,
    "SmallCNN": ConvSettings,
}


def _path(value: Any) -> str:
    if isinstance(value, str):
        return str(value)
    if not isinstance(value, type):
        raise ValueError("expected a class, or its name")
    if (path := path_of(value)) is None:
        raise ValueError("a model file can only name a class that is defined at the top level of an importable module")
    return path


def _one_of(known: Any) -> BeforeValidator:
    def short_name(value: Any) -> str:
        package, _, name = _path(value).rpartition(".")
        if name not in known or package.partition(".")[0] not in ("", "nn", "optim", "th", "torch"):
            raise ValueError(f"expected one of {', '.join(known)}.{did_you_mean(name, known)}")
        return name

    return BeforeValidator(short_name)


def _encoder_name(value: Any) -> str:
    path = _path(value)
    name = path.removeprefix("stable_baselines3.common.torch_layers.")
    if name not in BUILT_IN_ENCODERS and "." not in name:
        known = ", ".join(BUILT_IN_ENCODERS)
        raise ValueError(f"expected one of {known}, or module.YourClass.{did_you_mean(name, BUILT_IN_ENCODERS)}")
    return name if name in BUILT_IN_ENCODERS else path


Activation = Annotated[str, _one_of(ACTIVATIONS)]


class NetworkSettings(Settings):
    """What every kind of network has."""

    features_extractor_class: Annotated[str, BeforeValidator(_encoder_name)] | None = None
    features_extractor_kwargs: Arguments = Field(default={}, validate_default=True)
    normalize_images: bool = True
    optimizer_class: Annotated[str, _one_of(OPTIMISERS)] = "Adam"
    optimizer_kwargs: Arguments | None = None

    @field_validator("features_extractor_kwargs")
    @classmethod
    def _fit_the_encoder(cls, arguments: dict[str, Any], info: ValidationInfo) -> dict[str, Any]:
        """With every default spelt out, so that a stored model does not depend on today's."""
        known = BUILT_IN_ENCODERS.get(info.data.get("features_extractor_class") or "")
        return arguments if known is None else known.model_validate(arguments).model_dump(mode="json")

    @model_validator(mode="after")
    def _fit_the_optimiser(self) -> Self:
        check_optimiser(self.optimizer_class, self.optimizer_kwargs or {})
        return self

    @property
    def own_encoder(self) -> str | None:
        """The import path of the user's encoder, if it is theirs."""
        return None if self.features_extractor_class in BUILT_IN_ENCODERS else self.features_extractor_class
