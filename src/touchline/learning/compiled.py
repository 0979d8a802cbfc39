"""A whole update (gather, loss, gradients, clip, optimiser) as one call into compiled code."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

from touchline.learning.encoders import OwnEncoder
from touchline.learning.native import CannotCompile, Native, compile_natively
from touchline.learning.pipeline import Tensors

_ALIGNMENT = 16  # in floats: torch's own 64 bytes
# Their names in each optimiser's state. RMSprop is Adam without a running mean and without bias corrections.
_MOMENTS = {torch.optim.Adam: ("exp_avg_sq", "exp_avg"), torch.optim.RMSprop: ("square_avg",)}


def obstacle_to_compiling(network: nn.Module, optimiser: torch.optim.Optimizer) -> str | None:
    extras = ("weight_decay", "amsgrad", "maximize", "momentum", "centered")
    if type(optimiser) not in _MOMENTS or any(map(optimiser.defaults.get, extras)):
        return "only plain Adam and RMSprop are compiled"
    if any(isinstance(module, nn.LSTM) for module in network.modules()):
        return "an LSTM is not compiled"
    if any(
        list(module.buffers()) for module in network.modules() if isinstance(module, OwnEncoder)
    ):
        return "the encoder has buffers"
    return None


def _padded_size(tensor: Tensor) -> int:
    return tensor.numel() + -tensor.numel() % _ALIGNMENT


class _FlatLayout:
    """Tensors end to end in one vector. Each keeps its strides and alignment, on which rounding depends."""

    def __init__(self, tensors: Sequence[Tensor]) -> None:
        self._orders = [tensor.dim_order() for tensor in tensors]
        self._shapes = [
            tensor.permute(order).shape for tensor, order in zip(tensors, self._orders, strict=True)
        ]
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
            for part, shape, order in zip(
                flat.split(self._sizes), self._shapes, self._orders, strict=True
            )
        ]


class CompiledStep:
    """Moves the weights and their moments into flat vectors, of which the network and optimiser keep views."""

    def __init__(self, objective: nn.Module, optimiser: torch.optim.Optimizer) -> None:
        if obstacle := obstacle_to_compiling(objective, optimiser):
            raise CannotCompile(obstacle)
        self._objective = objective
        self._groups = optimiser.param_groups
        options, moments = optimiser.defaults, _MOMENTS[type(optimiser)]
        self._has_mean, self._eps = "betas" in options, options["eps"]
        self._betas = options["betas"] if self._has_mean else (0.0, options["alpha"])
        names = {weight: name for name, weight in objective.named_parameters()}
        self._weights: Tensors = {
            names[weight]: weight for group in self._groups for weight in group["params"]
        }
        self._fixed: Tensors = {
            name: weight for weight, name in names.items() if name not in self._weights
        }
        self._compiled: dict[tuple[int, int], Native] = {}

        weights = list(self._weights.values())
        self._layout = layout = _FlatLayout(weights)
        flat = layout.join([weight.detach() for weight in weights])
        running = [
            layout.join(
                [optimiser.state[weight].get(name, torch.zeros_like(weight)) for weight in weights]
            )
            for name in moments
        ]
        steps = torch.tensor([float(optimiser.state[weight].get("step", 0)) for weight in weights])
        for weight, step, own, *views in zip(
            weights, steps, *map(layout.split, (flat, *running)), strict=True
        ):
            weight.data = own
            optimiser.state[weight].update(zip(moments, views, strict=True), step=step)
        self._updates = int(steps[0])
        corrections = torch.ones(2)
        self._corrections = corrections.numpy()
        self._state = [flat, steps, corrections, *running]

    def __call__(self, data: Tensors, rows: Tensor, coefficients: Tensors) -> Tensor:
        # Adam's bias corrections. Compiled, these powers would be worked out again for every few weights.
        self._updates += 1
        if self._has_mean:
            self._corrections[:] = (
                1 - self._betas[0] ** self._updates,
                (1 - self._betas[1] ** self._updates) ** 0.5,
            )
        arguments = [*self._state, rows, *data.values(), *coefficients.values()]
        arguments += [
            weight.data for weight in self._fixed.values()
        ]  # another updater may have moved them
        sizes = (
            len(rows),
            len(next(iter(data.values()))),
        )  # shapes are static, so a short minibatch has its own code
        if sizes not in self._compiled:
            self._compiled[sizes] = compile_natively(
                self._step_for(list(data), list(coefficients)), arguments
            )
        return self._compiled[sizes](arguments)[0]

    def _step_for(self, columns: list[str], coefficient_names: list[str]) -> Callable[..., Tensor]:
        def step(*arguments: Tensor) -> Tensor:
            flat, steps, corrections, square, *means = arguments[: len(self._state)]
            rows, *rest = arguments[len(self._state) :]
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
                limit, rate = (
                    group["max_norm"],
                    coefficients[group["rate"]] * corrections[1] / corrections[0],
                )
                scale = (
                    torch.ones_like(rate)
                    if limit is None
                    else (limit / (part.norm() + 1e-6)).clamp(max=1)
                )
                scalars += [scale, rate]
            # Stacked, they are worked out once. Otherwise the compiler would do that again for every few weights.
            *scalars, eps = torch.stack([*scalars, self._eps * corrections[1]]).unbind()
            gradient = torch.cat(
                [part * scale for part, scale in zip(parts, scalars[::2], strict=True)]
            )
            rates = torch.cat(
                [rate.expand(size) for size, rate in zip(sizes, scalars[1::2], strict=True)]
            )

            beta1, beta2 = self._betas
            steps.add_(1)
            mean = means[0].lerp_(gradient, 1 - beta1) if means else gradient
            square.lerp_(gradient.square(), 1 - beta2)
            flat.sub_(rates * mean / (square.sqrt() + eps))
            return figures.detach()

        return step
