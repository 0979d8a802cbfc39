"""A whole update (gather, loss, gradients, clip, optimiser) as one call into compiled code."""

import ctypes
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from itertools import compress, islice
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from touchline.parts.experience.batch import Batch
from touchline.parts.networks.encoders import OwnEncoder, tracing
from touchline.parts.networks.view import Tensors
from touchline.parts.optimise.averaging import averaged
from touchline.parts.optimise.drivers.native import (
    CannotCompile,
    NativeFunction,
    called_back,
    compile_natively,
)
from touchline.parts.optimise.objective import MetricNames, Metrics, Objective
from touchline.parts.ranks import as_a_shard

# Adam's mean for a dead unit is set to 0 at this size, before it becomes a slow, subnormal number.
FADED = 1e-30
_METRICS_AT_ONCE = 4096  # numbers, for which memory is taken in one piece
_ALIGNMENT = 16  # in floats: torch's own 64 bytes
# A large group of weights is padded, so that the optimiser's step can be cut into even chunks.
_LARGE_GROUP = 32 * 1024
_CHUNK = 512
# The moments' names in each optimiser's state. RMSprop is Adam with no mean and no corrections.
_MOMENTS = {torch.optim.Adam: ("exp_avg_sq", "exp_avg"), torch.optim.RMSprop: ("square_avg",)}
_UNCOMPILED_OPTIONS = ("weight_decay", "amsgrad", "maximize", "momentum", "centered")


def plain_moments(optimiser: torch.optim.Optimizer) -> tuple[str, ...]:
    """Name what plain Adam or RMSprop keeps for each weight. Any other optimiser gets no names."""
    is_plain = not any(map(optimiser.defaults.get, _UNCOMPILED_OPTIONS))
    return _MOMENTS.get(type(optimiser), ()) if is_plain else ()


def obstacle_to_compiling(network: nn.Module, optimiser: torch.optim.Optimizer) -> str | None:
    """Say why this network and optimiser cannot be traced, or return None if nothing is known."""
    if not plain_moments(optimiser):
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

    def __init__(self, groups: Sequence[Sequence[Tensor]]) -> None:
        tensors = [tensor for group in groups for tensor in group]
        self._orders = [tensor.dim_order() for tensor in tensors]
        self._shapes = [tensor.permute(tensor.dim_order()).shape for tensor in tensors]
        self._sizes: list[int] = []
        self.group_sizes: list[int] = []
        for group in groups:
            sizes = list(map(_padded_size, group))
            if sum(sizes) > _LARGE_GROUP:
                sizes[-1] += -sum(sizes) % _CHUNK
            self._sizes += sizes
            self.group_sizes.append(sum(sizes))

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


class _BoundStep:
    """Calls a built update. It only asks torch where tensors lie, as any operation costs more.

    The function's arguments are the driver's `held`, the coefficients, the rows and the columns.
    """

    def __init__(
        self, native: NativeFunction, driver: "CompiledStep", coefficients: int, names: MetricNames
    ) -> None:
        self._native = native
        self._driver = driver
        # Another updater, or `weight.data = ...`, may move a weight.
        used = compress(driver.held, native.is_used)
        self._watched = driver.trained + [each for each in used if isinstance(each, nn.Parameter)]
        self._addresses: list[int] = []
        self._coefficients: Any = (ctypes.c_float * coefficients)()
        self._names = names.scalars, names.vectors
        self._places = self._places_for_metrics()

    def __call__(self, data: Batch, rows: Tensor, coefficients: Mapping[str, float]) -> Metrics:
        self._coefficients[:] = tuple(coefficients.values())
        if rows.dtype is not torch.int64 or not rows.is_contiguous():
            rows = _as_indices(rows)
        columns = data.addresses()
        if columns is None:
            data = _dense(data)
            columns = data.addresses() or []
        metrics, address = next(self._places)
        addresses = [rows.data_ptr(), *columns, address]
        if list(map(Tensor.data_ptr, self._watched)) != self._addresses:
            addresses = self._find_the_rest() + addresses
        self._native.run_at(addresses)
        return Metrics(metrics, *self._names)

    def _find_the_rest(self) -> list[int]:
        self._driver.reclaim_weights()
        if not self._native.fits(self._driver.held, are_all=False):
            raise CannotCompile("the shape or type of a weight has changed")
        self._addresses = list(map(Tensor.data_ptr, self._watched))
        first = ctypes.addressof(self._coefficients)
        coefficients = range(first, first + ctypes.sizeof(self._coefficients), 4)
        return [*map(Tensor.data_ptr, self._driver.held), *coefficients]

    def _places_for_metrics(self) -> Iterator[tuple[np.ndarray, int]]:
        """Yield new memory for each update's metrics, which the caller may keep."""
        ((shape, _, dtype),) = self._native.result_forms
        while True:
            block = torch.empty(_METRICS_AT_ONCE // shape[0] + 1, shape[0], dtype=dtype).numpy()
            first = block.ctypes.data
            yield from zip(block, range(first, first + block.nbytes, block.strides[0]), strict=True)


def _as_indices(rows: Tensor) -> Tensor:
    if rows.dtype not in (torch.int64, torch.int32) or rows.ndim != 1:
        raise CannotCompile("its rows are not a vector of indices")
    return rows.long().contiguous()


def _dense(data: Batch) -> Batch:
    return type(data)({name: column.contiguous() for name, column in data.columns.items()})


class CompiledStep:
    """Keeps weights and moments in flat vectors, of which the network and optimiser have views.

    Attributes:
        trained: the optimiser's weights.
        held: the flat vectors, and then the weights that the loss may read but does not train.
    """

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
        self._layout = _FlatLayout([group["params"] for group in optimiser.param_groups])
        self.trained = weights
        self._flatten(weights)
        self.held = [*self._state, *self._fixed.values()]

    def step_for(
        self, data: Batch, rows: Tensor, coefficients: Tensors, descends: bool = True
    ) -> _BoundStep:
        """Build, or find in the cache, a function that makes one update on inputs of this form.

        Unless it `descends`, it only gives the metrics.
        """
        self.reclaim_weights()
        columns = _dense(data).columns
        function = self._traceable_step(type(data), list(columns), list(coefficients), descends)
        arguments = [*self.held, *coefficients.values(), _as_indices(rows), *columns.values()]
        with tracing(), self._objective.in_training_mode():
            native = compile_natively(function, arguments)
        return _BoundStep(native, self, len(coefficients), self._objective.names)

    def reclaim_weights(self) -> None:
        """Bring back any weight that has been moved out of the flat vector."""
        for weight, home in self._homes:
            if weight.data_ptr() != home.data_ptr():
                weight.data = home.copy_(weight.detach())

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
        for weight, home in self._homes:
            weight.data = home
        self._state = [flat, steps, *moments]

    def _traceable_step(
        self,
        kind: type[Batch],
        column_names: list[str],
        coefficient_names: list[str],
        descends: bool,
    ) -> Callable[..., Tensor]:
        ranks = self._objective.ranks
        add_up = partial(called_back, change=ranks.add_up_in_update)

        def shared(gradient: Tensor, metrics: Tensor) -> tuple[Tensor, Tensor]:
            if ranks.shards == 1:
                return gradient, metrics
            scalars = len(self._objective.names.scalars)
            return averaged(gradient, metrics, scalars, ranks.shards, add_up)

        def step(*arguments: Tensor) -> Tensor:
            rest = iter(arguments)
            flat, steps, *moments = islice(rest, len(self._state))
            fixed = {name: next(rest) for name in self._fixed}
            coefficients = {name: next(rest) for name in coefficient_names}
            rows = next(rest)
            data = kind({name: next(rest) for name in column_names})

            weights = [part.detach().requires_grad_() for part in self._layout.split(flat)]
            stand_ins = dict(zip(self._weights, weights, strict=True)) | fixed
            # Tied, an encoder with two names would be swapped twice, and not get its weights back.
            with as_a_shard(ranks.shards, add_up):
                inputs = (data.minibatch(rows), coefficients)
                loss, metrics = torch.func.functional_call(
                    self._objective, stand_ins, inputs, tie_weights=False
                )
            if not descends:
                return shared(metrics[:0], metrics)[1]
            corrections = self._corrections(steps.add_(1)[0])
            gradients = torch.autograd.grad(loss, weights, materialize_grads=True)
            groups = self._optimiser.param_groups
            sizes = self._layout.group_sizes
            gradient, metrics = shared(self._layout.join(gradients), metrics)
            vectors = [flat, gradient, *moments]
            for group, *parts in zip(groups, *(each.split(sizes) for each in vectors), strict=True):
                self._descend(coefficients[group["rate"]], group["max_norm"], corrections, *parts)
            return metrics

        return step

    def _corrections(self, count: Tensor) -> tuple[Any, Any]:
        """Return Adam's corrections of the mean and of the root. They need double precision."""
        if not self._has_mean:
            return 1.0, 1.0
        first, second = (1 - torch.pow(beta, count.double()) for beta in self._betas)
        return first.float(), second.sqrt().float()

    def _descend(
        self,
        rate: Tensor,
        max_norm: float | None,
        corrections: tuple[Any, Any],
        weights: Tensor,
        gradient: Tensor,
        square: Tensor,
        mean: Tensor | None = None,
    ) -> None:
        """Clip one group's gradient, and move its moments and weights. All four are flat."""
        if max_norm is not None:
            gradient = gradient * (max_norm / (gradient.norm() + 1e-6)).clamp(max=1)
        beta1, beta2 = self._betas
        rate = rate * corrections[1] / corrections[0]
        eps = self._eps * corrections[1]
        direction = gradient
        if mean is not None:
            moved = mean + (gradient - mean) * (1 - beta1)
            direction = mean.copy_(moved.masked_fill(moved.abs() <= FADED, 0))
        square.add_((gradient.square() - square) * (1 - beta2))
        weights.sub_(rate * direction / (square.sqrt() + eps))
