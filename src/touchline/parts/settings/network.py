"""What every `policy_kwargs` has. Classes are held by name, so that they can be stored."""

from collections.abc import Collection
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, ValidationInfo, field_validator, model_validator

from touchline.base.errors import did_you_mean
from touchline.base.fields import Arguments, Settings, setting
from touchline.base.references import path_of
from touchline.parts.settings.encoders import ENCODERS

ACTIVATIONS = (
    *("CELU", "ELU", "GELU", "Hardshrink", "Hardsigmoid", "Hardswish", "Hardtanh", "Identity"),
    *("LeakyReLU", "LogSigmoid", "Mish", "PReLU", "ReLU", "ReLU6", "SELU", "SiLU", "Sigmoid"),
    *("Softplus", "Softshrink", "Softsign", "Tanh", "Tanhshrink"),
)

# Each optimiser's arguments are listed here, so that checking them needs no torch.
_USUAL = ("maximize", "foreach", "differentiable")
_ADAM_LIKE = ("betas", "eps", "weight_decay", "capturable", *_USUAL)
_RMS_PROP = ("alpha", "eps", "weight_decay", "momentum", "centered")
OPTIMISER_ARGUMENTS = {
    "ASGD": ("lambd", "alpha", "t0", "weight_decay", "capturable", *_USUAL),
    "Adadelta": ("rho", "eps", "weight_decay", "capturable", *_USUAL),
    "Adagrad": ("lr_decay", "weight_decay", "initial_accumulator_value", "eps", "fused", *_USUAL),
    "Adam": ("amsgrad", "fused", "decoupled_weight_decay", *_ADAM_LIKE),
    "AdamW": ("amsgrad", "fused", *_ADAM_LIKE),
    "Adamax": _ADAM_LIKE,
    "NAdam": ("momentum_decay", "decoupled_weight_decay", *_ADAM_LIKE),
    "RAdam": ("decoupled_weight_decay", *_ADAM_LIKE),
    "RMSprop": ("capturable", *_RMS_PROP, *_USUAL),
    "Rprop": ("etas", "step_sizes", "capturable", *_USUAL),
    "SGD": ("momentum", "dampening", "weight_decay", "nesterov", "fused", *_USUAL),
    "RMSpropTFLike": _RMS_PROP,
}

# The packages in which the Zoo's files look for activations and optimisers.
_PACKAGES = ("", "nn", "optim", "th", "torch", "stable_baselines3")


def _class_path(value: Any) -> str:
    if isinstance(value, str):
        return str(value)
    if not isinstance(value, type):
        raise ValueError("expected a class, or its name")
    path = path_of(value)
    if path is None:
        raise ValueError(
            "a model file can only name a class that is defined at the top level of an "
            "importable module"
        )
    return path


def _one_of(known: Collection[str]) -> BeforeValidator:
    def short_name(value: Any) -> str:
        package, _, name = _class_path(value).rpartition(".")
        if name not in known or package.partition(".")[0] not in _PACKAGES:
            raise ValueError(f"expected one of {', '.join(known)}.{did_you_mean(name, known)}")
        return name

    return BeforeValidator(short_name)


def _encoder_name(value: Any) -> str:
    path = _class_path(value)
    name = path.removeprefix("stable_baselines3.common.torch_layers.")
    if name in ENCODERS:
        return name
    if "." not in name:
        known = ", ".join(ENCODERS)
        raise ValueError(
            f"expected one of {known}, or module.YourClass.{did_you_mean(name, ENCODERS)}"
        )
    return path


def widths_for(*parts: str) -> BeforeValidator:
    """Make the validator of a `net_arch`, in which one list gives the widths of all `parts`."""

    def spelt_out(value: Any) -> Any:
        if not isinstance(value, list | tuple):
            return value
        if not (value and isinstance(value[-1], dict)):
            return dict.fromkeys(parts, value)
        # SB3 still reads [dict(pi=..., vf=...)], but no layers before it.
        if len(value) > 1:
            raise ValueError(
                "shared layers before the dict ended with SB3 1.8: give each part its own widths"
            )
        return value[0]

    return BeforeValidator(spelt_out)


Activation = Annotated[str, _one_of(ACTIVATIONS)]
ACTIVATION_MEANING = "one of torch's activations, as in `ReLU` or `nn.ELU`"


class NetworkKwargs(Settings):
    """The `policy_kwargs` of every network: its encoder and its optimiser."""

    features_extractor_class: Annotated[str, BeforeValidator(_encoder_name)] | None = setting(
        None, "a built-in encoder, or your own by its import path. Unset, `policy` chooses"
    )
    features_extractor_kwargs: Arguments = Field(
        default={}, validate_default=True, description="the encoder's arguments"
    )
    normalize_images: bool = setting(
        True, "divide uint8 images by 255, unless `normalize` already covers them"
    )
    optimizer_class: Annotated[str, _one_of(OPTIMISER_ARGUMENTS)] = setting(
        "Adam", "one of torch's optimisers, or `RMSpropTFLike`"
    )
    optimizer_kwargs: Arguments | None = setting(
        None,
        "its arguments. As in SB3, any value replaces the `eps` that PPO, A2C (1e-5) and QR-DQN "
        "give Adam",
    )

    @field_validator("features_extractor_kwargs")
    @classmethod
    def _fit_the_encoder(cls, arguments: dict[str, Any], info: ValidationInfo) -> dict[str, Any]:
        """Spell out every default, so that a stored model does not depend on today's."""
        kind = ENCODERS.get(info.data.get("features_extractor_class") or "")
        if kind is None:
            return arguments
        return kind.arguments.model_validate(arguments).model_dump(mode="json")

    @model_validator(mode="after")
    def _fit_the_optimiser(self) -> Self:
        known = OPTIMISER_ARGUMENTS[self.optimizer_class]
        for key in self.optimizer_kwargs or ():
            if key not in known:
                hint = " Set learning_rate instead." if key == "lr" else did_you_mean(key, known)
                raise ValueError(
                    f"optimizer_kwargs: {self.optimizer_class} takes no '{key}'.{hint}"
                )
        return self

    @property
    def own_encoder(self) -> str | None:
        """The import path of the user's encoder, or None if the encoder is built in."""
        return None if self.features_extractor_class in ENCODERS else self.features_extractor_class


class SdeKwargs(Settings):
    """The `policy_kwargs` of state-dependent exploration."""

    full_std: bool = setting(
        True, "gSDE learns a deviation for each feature and action; false, one for each feature"
    )
    use_expln: bool = setting(
        False, "gSDE's deviations grow with a logarithm above 1, not exponentially"
    )
