"""`policy_kwargs`: the architecture and its optimiser. Classes are held by name, so that they can be stored."""

from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, ValidationInfo, field_validator, model_validator

from touchline.base.errors import did_you_mean
from touchline.base.fields import Arguments, Count, Settings
from touchline.base.references import path_of
from touchline.learning.optimisers import OPTIMISERS, check_optimiser

ACTIVATIONS = (
    *(
        "CELU",
        "ELU",
        "GELU",
        "Hardshrink",
        "Hardsigmoid",
        "Hardswish",
        "Hardtanh",
        "Identity",
        "LeakyReLU",
    ),
    *(
        "LogSigmoid",
        "Mish",
        "PReLU",
        "ReLU",
        "ReLU6",
        "SELU",
        "SiLU",
        "Sigmoid",
        "Softplus",
        "Softshrink",
        "Softsign",
    ),
    *("Tanh", "Tanhshrink"),
)
_PACKAGES = ("", "nn", "optim", "th", "torch", "stable_baselines3")


class NatureSettings(Settings):
    features_dim: Count = 512  # the width of its dense layer


class CombinedSettings(Settings):
    cnn_output_dim: Count = 256  # the width of each image's features


class ConvSettings(Settings):
    """One entry of each list for each convolution."""

    channels: tuple[Count, ...] = (16, 32)  # the filters of each convolution
    kernels: tuple[Count, ...] = (4, 4)  # their sides
    strides: tuple[Count, ...] = (2, 2)  # their strides
    features_dim: Count = 256  # the width of the dense layer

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
        raise ValueError(
            "a model file can only name a class that is defined at the top level of an importable module"
        )
    return path


def _one_of(known: Any) -> BeforeValidator:
    def short_name(value: Any) -> str:
        package, _, name = _path(value).rpartition(".")
        if name not in known or package.partition(".")[0] not in _PACKAGES:
            raise ValueError(f"expected one of {', '.join(known)}.{did_you_mean(name, known)}")
        return name

    return BeforeValidator(short_name)


def _encoder_name(value: Any) -> str:
    path = _path(value)
    name = path.removeprefix("stable_baselines3.common.torch_layers.")
    if name not in BUILT_IN_ENCODERS and "." not in name:
        known = ", ".join(BUILT_IN_ENCODERS)
        raise ValueError(
            f"expected one of {known}, or module.YourClass.{did_you_mean(name, BUILT_IN_ENCODERS)}"
        )
    return name if name in BUILT_IN_ENCODERS else path


def widths_for(*parts: str) -> BeforeValidator:
    """For a `net_arch`, in which one list stands for the hidden widths of all parts."""

    def spelt_out(value: Any) -> Any:
        if not isinstance(value, list | tuple):
            return value
        if value and isinstance(
            value[-1], dict
        ):  # SB3 still reads [dict(pi=..., vf=...)], but no layers before it
            if len(value) > 1:
                raise ValueError(
                    "shared layers before the dict ended with SB3 1.8: give each part its own widths"
                )
            return value[0]
        return dict.fromkeys(parts, value)

    return BeforeValidator(spelt_out)


Activation = Annotated[str, _one_of(ACTIVATIONS)]


class NetworkSettings(Settings):
    """What every kind of network has."""

    # A built-in encoder, or your own by its import path. Unset, `policy` chooses.
    features_extractor_class: Annotated[str, BeforeValidator(_encoder_name)] | None = None
    features_extractor_kwargs: Arguments = Field(
        default={}, validate_default=True
    )  # the encoder's arguments
    normalize_images: bool = (
        True  # divide uint8 images by 255, unless `normalize` already covers them
    )
    optimizer_class: Annotated[str, _one_of(OPTIMISERS)] = (
        "Adam"  # one of torch's optimisers, or `RMSpropTFLike`
    )
    # Its arguments. As in SB3, any value replaces the `eps` that PPO, A2C (1e-5) and QR-DQN give Adam.
    optimizer_kwargs: Arguments | None = None

    @field_validator("features_extractor_kwargs")
    @classmethod
    def _fit_the_encoder(cls, arguments: dict[str, Any], info: ValidationInfo) -> dict[str, Any]:
        """With every default spelt out, so that a stored model does not depend on today's."""
        known = BUILT_IN_ENCODERS.get(info.data.get("features_extractor_class") or "")
        return (
            arguments if known is None else known.model_validate(arguments).model_dump(mode="json")
        )

    @model_validator(mode="after")
    def _fit_the_optimiser(self) -> Self:
        check_optimiser(self.optimizer_class, self.optimizer_kwargs or {})
        return self

    @property
    def own_encoder(self) -> str | None:
        """The import path of the user's encoder, if it is theirs."""
        return (
            None
            if self.features_extractor_class in BUILT_IN_ENCODERS
            else self.features_extractor_class
        )
