"""The optimisers that settings may name: torch's, and a Muon that suits convolutions and CPUs."""

import inspect
import math
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, optim

from touchline.errors import InputError, did_you_mean

# Keller Jordan's coefficients, which push all singular values close to 1 in few iterations.
_NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)
# The size of a typical Adam step for each unit of learning rate (Liu et al., 2025).
_ADAM_STEP_RMS = 0.2


def orthogonalised(matrix: Tensor, iterations: int = 5) -> Tensor:
    """A matrix with the same singular vectors, and singular values near 1."""
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalised(matrix.T, iterations).T
    linear, cubic, quintic = _NEWTON_SCHULZ
    matrix = matrix / (matrix.norm() + 1e-12)
    for _ in range(iterations):
        gram = matrix @ matrix.T
        matrix = torch.addmm(matrix, torch.addmm(gram, gram, gram, beta=cubic, alpha=quintic), matrix, beta=linear)
    return matrix


class Muon(optim.Optimizer):
    """Orthogonalised momentum (Jordan et al., 2024) for hidden weights, and Adam for biases and output layers.

    Torch's own Muon takes only 2-D weights, and computes in bfloat16, which most CPUs only emulate.
    """

    def __init__(
        self, params: Iterable[Any], lr: float, momentum: float = 0.9, adam_lr_scale: float = 1.0, eps: float = 1e-5
    ) -> None:
        if not (0 <= momentum < 1 and adam_lr_scale > 0 and eps > 0):
            raise ValueError("momentum must be in [0, 1), and adam_lr_scale and eps above 0")
        defaults = {"lr": lr, "momentum": momentum, "adam_lr_scale": adam_lr_scale, "eps": eps, "hidden": True}
        super().__init__(params, defaults)

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for weight in group["params"]:
                if weight.grad is not None:
                    move = self._muon_move if group["hidden"] and weight.ndim > 1 else self._adam_move
                    weight.sub_(move(weight.grad, self.state[weight], group), alpha=group["lr"])

    @staticmethod
    def _muon_move(gradient: Tensor, state: dict[str, Any], group: dict[str, Any]) -> Tensor:
        if not state:
            state["velocity"] = torch.zeros_like(gradient)
        velocity = state["velocity"].lerp_(gradient, 1 - group["momentum"])
        look_ahead = gradient.lerp(velocity, group["momentum"]).flatten(1)
        return orthogonalised(look_ahead).reshape(gradient.shape) * (_ADAM_STEP_RMS * math.sqrt(max(look_ahead.shape)))

    @staticmethod
    def _adam_move(gradient: Tensor, state: dict[str, Any], group: dict[str, Any]) -> Tensor:
        if not state:
            state.update(step=0, mean=torch.zeros_like(gradient), square=torch.zeros_like(gradient))
        state["step"] += 1
        mean = state["mean"].lerp_(gradient, 0.1) / (1 - 0.9 ** state["step"])
        square = state["square"].lerp_(gradient.square(), 0.001) / (1 - 0.999 ** state["step"])
        return mean / (square.sqrt() + group["eps"]) * group["adam_lr_scale"]


OPTIMISERS: dict[str, type[optim.Optimizer]] = {
    **{name: getattr(optim, name) for name in ("Adam", "AdamW", "Adamax", "Adagrad", "NAdam", "RAdam", "RMSprop")},
    "SGD": optim.SGD,
    "Muon": Muon,
}


def check_optimiser(name: str, arguments: dict[str, Any]) -> None:
    known = set(inspect.signature(OPTIMISERS[name]).parameters) - {"params", "lr"}
    for key in arguments.keys() - known:
        hint = " Set learning_rate instead." if key == "lr" else did_you_mean(key, known)
        raise ValueError(f"optimizer_kwargs: {name} takes no '{key}'.{hint}")


def make_optimiser(
    name: str, arguments: dict[str, Any] | None, hidden: list[Tensor], output: list[Tensor]
) -> optim.Optimizer:
    """An optimiser for the weights of the hidden and output layers. Its rate is set at each update."""
    if arguments is None:
        arguments = {"eps": 1e-5} if name == "Adam" else {}  # SB3's rule: any optimizer_kwargs replace this
    if name in ("Adam", "AdamW") and not arguments.keys() & {"foreach", "differentiable"}:
        arguments = {"fused": True, **arguments}
    groups = [{"params": hidden}, {"params": output, "hidden": False}] if name == "Muon" else hidden + output
    try:
        return OPTIMISERS[name](groups, lr=0.0, **arguments)  # type: ignore[call-arg]
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"optimizer_kwargs: {error}") from error
