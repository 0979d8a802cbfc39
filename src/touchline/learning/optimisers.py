"""The optimisers that settings may name."""

import inspect
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from torch import Tensor, optim

from touchline.base.errors import InputError, did_you_mean
from touchline.learning.rms_prop import RMSpropTFLike

if TYPE_CHECKING:
    from touchline.learning.network_settings import NetworkSettings

_FROM_TORCH = (
    "ASGD",
    "Adadelta",
    "Adagrad",
    "Adam",
    "AdamW",
    "Adamax",
    "NAdam",
    "RAdam",
    "RMSprop",
    "Rprop",
    "SGD",
)
OPTIMISERS = {name: getattr(optim, name) for name in _FROM_TORCH} | {"RMSpropTFLike": RMSpropTFLike}


class Part(NamedTuple):
    """Weights that share a learning rate, and whose gradients are clipped together."""

    weights: Sequence[Tensor]
    rate: str  # its name among an update's coefficients
    max_norm: float | None


def check_optimiser(name: str, arguments: dict[str, Any]) -> None:
    known = set(inspect.signature(OPTIMISERS[name]).parameters) - {"params", "lr"}
    for key in arguments.keys() - known:
        hint = " Set learning_rate instead." if key == "lr" else did_you_mean(key, known)
        raise ValueError(f"optimizer_kwargs: {name} takes no '{key}'.{hint}")


def make_optimiser(
    settings: "NetworkSettings", parts: Iterable[Part], adam_eps: float
) -> optim.Optimizer:
    """It has a parameter group for each part. Rates are set at each update."""
    name, arguments = settings.optimizer_class, settings.optimizer_kwargs
    if arguments is None:
        arguments = (
            {"eps": adam_eps} if name == "Adam" else {}
        )  # SB3's rule: any optimizer_kwargs replace this
    if name in ("Adam", "AdamW") and not arguments.keys() & {"foreach", "differentiable"}:
        arguments = {"fused": True, **arguments}
    try:
        groups = [
            {
                "params": [weight for weight in weights if weight.requires_grad],
                "rate": rate,
                "max_norm": max_norm,
            }
            for weights, rate, max_norm in parts
        ]
        return OPTIMISERS[name](groups, lr=0.0, **arguments)
    except (TypeError, ValueError, IndexError, RuntimeError) as error:
        raise InputError(f"optimizer_kwargs: {error}") from error
