"""A whole update (gather, loss, gradients, clip, optimiser) as one call into compiled code."""

from collections.abc import Callable, Sequence
from itertools import islice

import torch
from torch import Tensor, nn

from touchline.parts.experience.batch import Batch
from touchline.parts.networks.encoders import OwnEncoder, tracing
from touchline.parts.networks.view import Tensors
from touchline.parts.optimise.drivers.native import CannotCompile, compile_natively
from touchline.parts.optimise.objective import Objective

_ALIGNMENT = 16  # in floats: torch's own 64 bytes
# The moments' names in each optimiser's state. RMSprop is Adam with no mean and no corrections.
_MOMENTS = {torch.optim.Adam: ("exp_avg_sq", "exp_avg"), torch.optim.RMSprop: ("square_avg",)}
_UNCOMPILED_OPTIONS = ("weight_decay", "amsgrad", "maximize", "momentum", "centered")


def obstacle_to_compiling(network: nn.Module, optimiser: torch.optim.Optimizer) -> str | None:
    """Say why this network and optimiser cannot be traced, or return None if nothing is known."""
    if type(optimiser) not in _MOMENTS or any(map(optimiser.defaults.get, _UNCOMPILED_OPTIONS)):
        return "only plain Adam and RMSprop are compiled"
    for module in network.modules():
        if isinstance(module, nn.LSTM):
            return "an LSTM is not compiled"
        if isinstance(module, OwnEncoder) and list(module.buffers()):
            return "the encoder has buffers"
        if getattr(module, "track_running_stats", False):
            return "the network has buffers that training changes"
    return None


def _padded_size(tensor: Tensor) -> int:
    return tensor.numel() + -tensor.numel() % _ALIGNMENT


class _FlatLayout:
    """Tensors end to end in one vector. Rounding depends on strides and alignment, so both stay."""

    def __init__(self, tensors: Sequence[Tensor]) -> None:
        self._orders = [tensor.dim_order() for tensor in tensors]
        self._shapes = [tensor.permute(tensor.dim_order()).shape for tensor in tensors]
        self._sizes = list(map(_padded_size, tensors))

    def join(self, tensors: Sequence[Tensor]) -> Tensor:
        parts = []
        for tensor, order, size in zip(tensors, self._orders, self._sizes, strict=True):
            parts.append(tensor.permute(order).flatten())
            if size > tensor.numel():
                parts.append(tensor.new_zeros(size - tensor.numel()))
        return torch.cat(parts)

    def split(self, flat: Tensor) -> list[Tensor]:
        parts = zip(flat.split(self._sizes), self._shapes, self._orders, strict=True)
        return [
            part[: shape.numel()].view(shape).movedim(tuple(range(len(order))), order)
            for part, shape, order in parts
        ]


class CompiledStep:
    """Keeps weights and moments in flat vectors, of which the network and optimiser have views."""

    def __init__(self, objective: Objective, optimiser: torch.optim.Optimizer) -> None:
        self._objective = objective
        self._optimiser = optimiser
        options = optimiser.defaults
        self._has_mean = "betas" in options
        self._betas = options["betas"] if self._has_mean else (0.0, options["alpha"])
        self._eps = options["eps"]

        names = {weight: name for name, weight in objective.named_parameters()}
        weights = [weight for group in optimiser.param_groups for weight in group["params"]]
        if not all(weight in names for weight in weights):
            raise CannotCompile("a weight belongs to no module")
        self._weights: Tensors = {names[weight]: weight for weight in weights}
        self._fixed: Tensors = {n: weight for weight, n in names.items() if n not in self._weights}
        self._layout = _FlatLayout(weights)
        self._flatten(weights)

    def step_for(
        self, data: Batch, rows: Tensor, coefficients: Tensors
    ) -> Callable[[Batch, Tensor, Tensors], Tensor]:
        """Build, or find in the cache, a function that makes one update on inputs of this form."""
        function = self._traceable_step(type(data), list(data.columns), list(coefficients))
        with tracing():
            native = compile_natively(function, self._arguments(data, rows, coefficients))

        def step(data: Batch, rows: Tensor, coefficients: Tensors) -> Tensor:
            self._reclaim_weights()
            self._updates += 1
            # Adam's bias corrections need double precision, as in torch.
            if self._has_mean:
                beta1, beta2 = self._betas
                self._corrections[:] = 1 - beta1**self._updates, (1 - beta2**self._updates) ** 0.5
            return native(self._arguments(data, rows, coefficients))[0]

        return step

    def _flatten(self, weights: list[Tensor]) -> None:
        layout = self._layout
        names = _MOMENTS[type(self._optimiser)]
        states = [self._optimiser.state[weight] for weight in weights]
        flat = layout.join([weight.detach() for weight in weights])
        steps = torch.tensor([float(state.get("step", 0)) for state in states])
        moments = []
        for name in names:
            pairs = zip(states, weights, strict=True)
            moments.append(layout.join([s.get(name, torch.zeros_like(w)) for s, w in pairs]))
            for state, view in zip(states, layout.split(moments[-1]), strict=True):
                state[name] = view
        for state, step in zip(states, steps, strict=True):
            state["step"] = step
        self._homes = list(zip(weights, layout.split(flat), strict=True))
        self._addresses = [home.data_ptr() for _, home in self._homes]
        for weight, home in self._homes:
            weight.data = home
        self._updates = int(steps[0])
        corrections = torch.ones(2)
        self._corrections = corrections.numpy()
        self._state = [flat, steps, corrections, *moments]

    def _reclaim_weights(self) -> None:
        """Bring back any weight that another updater, or `weight.data = ...`, has moved away."""
        if list(map(Tensor.data_ptr, self._weights.values())) != self._addresses:
            for weight, home in self._homes:
                weight.data = home.copy_(weight.detach())

    def _arguments(self, data: Batch, rows: Tensor, coefficients: Tensors) -> list[Tensor]:
        fixed = self._fixed.values()
        return [*self._state, rows, *data.columns.values(), *coefficients.values(), *fixed]

    def _traceable_step(
        self, kind: type[Batch], column_names: list[str], coefficient_names: list[str]
    ) -> Callable[..., Tensor]:
        def step(*arguments: Tensor) -> Tensor:
            rest = iter(arguments)
            flat, steps, corrections, *moments = islice(rest, len(self._state))
            rows = next(rest)
            data = kind({name: next(rest) for name in column_names})
            coefficients = {name: next(rest) for name in coefficient_names}
            fixed = {name: next(rest) for name in self._fixed}

            weights = [part.detach().requires_grad_() for part in self._layout.split(flat)]
            stand_ins = dict(zip(self._weights, weights, strict=True)) | fixed
            # Tied, an encoder with two names would be swapped twice, and not get its weights back.
            loss, metrics = torch.func.functional_call(
                self._objective, stand_ins, (data.minibatch(rows), coefficients), tie_weights=False
            )
            gradients = torch.autograd.grad(loss, weights, materialize_grads=True)
            groups = self._optimiser.param_groups
            sizes = [sum(map(_padded_size, group["params"])) for group in groups]
            vectors = [flat, self._layout.join(gradients), *moments]
            for group, *parts in zip(groups, *(each.split(sizes) for each in vectors), strict=True):
                self._descend(coefficients[group["rate"]], group["max_norm"], corrections, *parts)
            steps.add_(1)
            return metrics

        return step

    def _descend(
        self,
        rate: Tensor,
        max_norm: float | None,
        corrections: Tensor,
        weights: Tensor,
        gradient: Tensor,
        square: Tensor,
        mean: Tensor | None = None,
    ) -> None:
        """Clip one group's gradient, and move its moments and weights. All four are flat."""
        if max_norm is not None:
            gradient = gradient * (max_norm / (gradient.norm() + 1e-6)).clamp(max=1)
        beta1, beta2 = self._betas
        direction = gradient if mean is None else mean.lerp_(gradient, 1 - beta1)
        square.lerp_(gradient.square(), 1 - beta2)
        rate = rate * corrections[1] / corrections[0]
        weights.sub_(rate * direction / (square.sqrt() + self._eps * corrections[1]))
