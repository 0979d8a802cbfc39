"""RMSprop as TensorFlow 1 had it, on which the Zoo's A2C settings for Atari depend."""

from typing import Any

import torch


class RMSpropTFLike(torch.optim.Optimizer):
    """Unlike in torch's, the mean square starts at 1 and `eps` goes under the root, so the first steps are small."""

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

    def _direction(self, weight: Any, group: dict[str, Any]) -> torch.Tensor:
        def running(name: str, start: float) -> torch.Tensor:
            if name not in self.state[weight]:
                self.state[weight][name] = torch.full_like(weight, start)
            return self.state[weight][name]

        gradient = (
            weight.grad + group["weight_decay"] * weight if group["weight_decay"] else weight.grad
        )
        spread = running("square_avg", 1).lerp_(gradient.square(), 1 - group["alpha"])
        if group["centered"]:
            spread = spread - running("grad_avg", 0).lerp_(gradient, 1 - group["alpha"]).square()
        direction = gradient / (spread + group["eps"]).sqrt_()
        return (
            running("momentum_buffer", 0).mul_(group["momentum"]).add_(direction)
            if group["momentum"]
            else direction
        )
