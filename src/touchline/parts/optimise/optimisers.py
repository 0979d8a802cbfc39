"""The optimisers that settings may name."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import torch
from torch import Tensor, optim

from touchline.base.errors import InputError
from touchline.parts.optimise.drivers.no_dynamo import without_dynamo
from touchline.parts.settings.network import NetworkKwargs


class WeightGroup(NamedTuple):
    """Weights that share a learning rate, and whose gradients are clipped together.

    Attributes:
        weights: the tensors to train. Frozen ones are passed over.
        rate: the name of their learning rate among an update's coefficients.
        max_norm: the limit on the norm of their joint gradient, or None.
    """

    weights: Iterable[Tensor]
    rate: str = "learning_rate"
    max_norm: float | None = None


def make_optimiser(
    settings: NetworkKwargs, groups: Iterable[WeightGroup], adam_eps: float = 1e-8
) -> optim.Optimizer:
    """Build the optimiser that `policy_kwargs` names. An updater sets its rates at each update."""
    name = settings.optimizer_class
    arguments = settings.optimizer_kwargs
    if arguments is None:  # SB3's rule: any optimizer_kwargs replace this
        arguments = {"eps": adam_eps} if name == "Adam" else {}
    if name in ("Adam", "AdamW") and not arguments.keys() & {"foreach", "differentiable"}:
        arguments = {"fused": True, **arguments}
    param_groups = [
        {
            "params": [weight for weight in group.weights if weight.requires_grad],
            "rate": group.rate,
            "max_norm": group.max_norm,
        }
        for group in groups
    ]
    try:
        with without_dynamo():
            return optimiser_class(name)(param_groups, lr=0.0, **arguments)
    except (TypeError, ValueError, IndexError, RuntimeError) as error:
        raise InputError(f"optimizer_kwargs: {error}") from error


def optimiser_class(name: str) -> Any:
    return RMSpropTFLike if name == RMSpropTFLike.__name__ else getattr(optim, name)


class RMSpropTFLike(optim.Optimizer):
    """RMSprop as TensorFlow 1 had it, on which the Zoo's A2C settings for Atari depend.

    Unlike in torch's, the mean square starts at 1 and `eps` goes under the root, so the first
    steps are small.
    """

    def __init__(
        self,
        params: Any,
        lr: float = 1e-2,
        alpha: float = 0.99,
        eps: float = 1e-8,
        weight_decay: float = 0,
        momentum: float = 0,
        centered: bool = False,
    ) -> None:
        options = {
            "lr": lr,
            "alpha": alpha,
            "eps": eps,
            "weight_decay": weight_decay,
            "momentum": momentum,
        }
        if min(options.values()) < 0:
            raise ValueError(f"RMSpropTFLike takes no negative values, and got {options}")
        super().__init__(params, options | {"centered": centered})

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for weight in group["params"]:
                if weight.grad is not None:
                    weight.sub_(self._direction(weight, group), alpha=group["lr"])

    def _direction(self, weight: Any, group: dict[str, Any]) -> Tensor:
        def running(name: str, start: float) -> Tensor:
            if name not in self.state[weight]:
                self.state[weight][name] = torch.full_like(weight, start)
            return self.state[weight][name]

        gradient = weight.grad
        if group["weight_decay"]:
            gradient = gradient + group["weight_decay"] * weight
        spread = running("square_avg", 1).lerp_(gradient.square(), 1 - group["alpha"])
        if group["centered"]:
            spread = spread - running("grad_avg", 0).lerp_(gradient, 1 - group["alpha"]).square()
        direction = gradient / (spread + group["eps"]).sqrt_()
        if not group["momentum"]:
            return direction
        return running("momentum_buffer", 0).mul_(group["momentum"]).add_(direction)
