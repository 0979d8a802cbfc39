"""A whole update (gather, loss, gradients, clip, Adam) as one call into compiled code."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

from touchline.learning.encoders import OwnEncoder
from touchline.learning.native import CannotCompile, Native, compile_natively
from touchline.learning.pipeline import Tensors

_ALIGNMENT = 16  # in floats: torch's own 64 bytes


def obstacle_to_compiling(network: nn.Module, optimiser: torch.optim.Optimizer) -> str | None:
    options = optimiser.defaults
    if type(optimiser) is not torch.optim.Adam or options["weight_decay"] or options["amsgrad"] or options["maximize"]:
        return "only plain Adam is compiled"
    if any(isinstance(module, nn.LSTM) for module in network.modules()):
        return "an LSTM is not compiled"
    if any(list(module.buffers()) for module in network.modules() if isinstance(module, OwnEncoder)):
        return "the encoder has buffers"
    return None


def _padded_size(tensor: Tensor) -> int:
    return tensor.numel() + -tensor.numel() % _ALIGNMENT


class _FlatLayout:
    """Tensors end to end in one vector. Each keeps its strides and alignment, on which rounding depends."""

    def __init__(self, tensors: Sequence[Tensor]) -> None:
        self._orders = [tensor.dim_order() for tensor in tensors]
        self._shapes = [tensor.permute(order).shape for tensor, order in zip(tensors, self._orders, strict=True)]
        self._sizes = list(map(_padded_size, tensors))

    def join(self, tensors: Sequence[Tensor]) -> Tensor:
        parts = []
        for tensor, order, size in zip(tensors, self._orders, self._sizes, strict=True):
            parts.append(tensor.permute(order).flatten())
            if size > tensor.numel():
                parts.append(tensor.new_zeros(size - tensor.numel()))
        return torch.cat(parts)

    def split(self, flat: Tensor) -> list[Tensor]:
        return [
            part[: shape.numel()].view(shape).movedim(tuple(range(len(order))), order)
            for part, shape, order in zip(flat.split(self._sizes), self._shapes, self._orders, strict=True)
        ]


class CompiledAdam:
    """Moves the weights and Adam's moments into flat vectors, of which the network and optimiser keep views."""

    def __init__(self, objective: nn.Module, optimiser: torch.optim.Optimizer) -> None:
        if obstacle := obstacle_to_compiling(objective, optimiser):
            raise CannotCompile(obstacle)
        self._objective = objective
        self._groups = optimiser.param_groups
        self._betas, self._eps = optimiser.defaults["betas"], optimiser.defaults["eps"]
        names = {weight: name for name, weight in objective.named_parameters()}
        self._weights: Tensors = {names[weight]: weight for group in self._groups for weight in group["params"]}
        self._fixed: Tensors = {name: weight for weight, name in names.items() if name not in self._weights}
        self._compiled: dict[tuple[int, int], Native] = {}

        weights = list(self._weights.values())
        self._layout = layout = _FlatLayout(weights)
        flat = layout.join([weight.detach() for weight in weights])
        mean, square = (
            layout.join([optimiser.state[weight].get(name, torch.zeros_like(weight)) for weight in weights])
            for name in ("exp_avg", "exp_avg_sq")
        )
        steps = torch.tensor([float(optimiser.state[weight].get("step", 0)) for weight in weights])
        for weight, step, *views in zip(weights, steps, *map(layout.split, (flat, mean, square)), strict=True):
            weight.data = views[0]
            optimiser.state[weight].update(step=step, exp_avg=views[1], exp_avg_sq=views[2])
        self._updates = int(steps[0])
        corrections = torch.zeros(2)
        self._corrections = corrections.numpy()
        self._state = [flat, mean, square, steps, corrections]

    def __call__(self, data: Tensors, rows: Tensor, coefficients: Tensors) -> Tensor:
        # Adam's bias corrections. Compiled, these powers would be worked out again for every few weights.
        self._updates += 1
        self._corrections[:] = 1 - self._betas[0] ** self._updates, (1 - self._betas[1] ** self._updates) ** 0.5
        arguments = [*self._state, rows, *data.values(), *coefficients.values()]
        arguments += [weight.data for weight in self._fixed.values()]  # another updater may have moved them
        sizes = rows.shape[0], arguments[6].shape[0]  # shapes are static, so a short last minibatch has its own code
        if sizes not in self._compiled:
            self._compiled[sizes] = compile_natively(self._step_for(list(data), list(coefficients)), arguments)
        return self._compiled[sizes](arguments)[0]

    def _step_for(self, columns: list[str], coefficient_names: list[str]) -> Callable[..., Tensor]:
        def step(*arguments: Tensor) -> Tensor:
            flat, mean, square, steps, corrections, rows, *rest = arguments
            data = dict(zip(columns, rest, strict=False))
            coefficients = dict(zip(coefficient_names, rest[len(columns) :], strict=False))
            fixed = dict(zip(self._fixed, rest[len(columns) + len(coefficients) :], strict=True))
            weights = [part.detach().requires_grad_() for part in self._layout.split(flat)]
            stand_ins = dict(zip(self._weights, weights, strict=True)) | fixed
            # Tied, an encoder that has two names would be swapped twice, and never get its own weights back.
            loss, figures = torch.func.functional_call(
                self._objective, stand_ins, (data, rows, coefficients), tie_weights=False
            )
            gradient = self._layout.join(torch.autograd.grad(loss, weights, materialize_grads=True))
            sizes = [sum(map(_padded_size, group["params"])) for group in self._groups]
            parts, scalars = gradient.split(sizes), []
            for group, part in zip(self._groups, parts, strict=True):
                limit, rate = group["max_norm"], coefficients[group["rate"]] * corrections[1] / corrections[0]
                scale = torch.ones_like(rate) if limit is None else (limit / (part.norm() + 1e-6)).clamp(max=1)
                scalars += [scale, rate]
            # Stacked, they are worked out once. Otherwise the compiler would do that again for every few weights.
            *scalars, eps = torch.stack([*scalars, self._eps * corrections[1]]).unbind()
            gradient = torch.cat([part * scale for part, scale in zip(parts, scalars[::2], strict=True)])
            rates = torch.cat([rate.expand(size) for size, rate in zip(sizes, scalars[1::2], strict=True)])

            beta1, beta2 = self._betas
            steps.add_(1)
            mean.lerp_(gradient, 1 - beta1)
            square.lerp_(gradient.square(), 1 - beta2)
            flat.sub_(rates * mean / (square.sqrt() + eps))
            return figures.detach()

        return step
