"""A loss in the form that every driver can run: tensors in, and two tensors out."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from touchline.base.errors import InputError
from touchline.parts.experience.batch import Batch
from touchline.parts.networks.view import Tensors
from touchline.parts.ranks import current_ranks

Loss = Callable[[Any, Tensors], Tensor | tuple[Tensor, Mapping[str, Tensor]]]
"""From a minibatch and 0-d coefficients, to a 0-d loss and perhaps metrics by name.

A metric is 0-d, and then its mean is logged, or has an entry for each row. A loss should draw no
random numbers, and not branch on the values of tensors: if it does, it runs eagerly.
"""


class Metrics(Mapping[str, Tensor]):
    """What one update measured, by name. Each is 0-d, or [row], on the network's device."""

    __slots__ = ("_packed", "_scalars", "_vectors")

    def __init__(self, packed: Tensor | np.ndarray, scalars: list[str], vectors: list[str]) -> None:
        self._packed = packed  # native code gives an array, as most metrics are only averaged
        self._scalars = scalars
        self._vectors = vectors

    @staticmethod
    def means(history: Sequence["Metrics"]) -> dict[str, float]:
        """Return each 0-d metric's mean over the updates that gave it."""
        if len(history) == 1:
            names = history[0]._scalars
            return dict(zip(names, history[0]._packed[: len(names)].tolist()))  # noqa: B905
        by_names: dict[tuple[str, ...], list[Any]] = {}
        for metrics in history:
            names = metrics._scalars
            by_names.setdefault(tuple(names), []).append(metrics._packed[: len(names)])
        means: dict[str, float] = {}
        counts: dict[str, int] = {}
        for key, rows in by_names.items():
            are_arrays = all(isinstance(row, np.ndarray) for row in rows)
            table = np.array(rows) if are_arrays else torch.stack(list(map(_as_tensor, rows)))
            for name, value in zip(key, _as_tensor(table).mean(0).tolist(), strict=True):
                counts[name] = counts.get(name, 0) + len(rows)
                earlier = means.get(name)
                share = len(rows) / counts[name]
                means[name] = value if earlier is None else earlier + share * (value - earlier)
        return means

    @property
    def scalar_names(self) -> list[str]:
        """The names of the 0-d metrics."""
        return self._scalars

    def scalars(self) -> Tensor:
        """Return the 0-d metrics as one vector."""
        return _as_tensor(self._packed[: len(self._scalars)])

    def __getitem__(self, name: str) -> Tensor:
        if name in self._scalars:
            return _as_tensor(self._packed[self._scalars.index(name), ...])
        if name not in self._vectors:
            raise KeyError(name)
        by_vector = self._packed[len(self._scalars) :].reshape(len(self._vectors), -1)
        return _as_tensor(by_vector[self._vectors.index(name)])

    def __contains__(self, name: object) -> bool:
        return name in self._scalars or name in self._vectors

    def __iter__(self) -> Iterator[str]:
        return iter([*self._scalars, *self._vectors])

    def __len__(self) -> int:
        return len(self._scalars) + len(self._vectors)


class Coefficients:
    """Turns an update's coefficients into the 0-d tensors that a loss gets, when they change."""

    def __init__(self, optimiser: torch.optim.Optimizer) -> None:
        self._optimiser = optimiser
        self._numbers: dict[str, float] | None = None
        self._tensors: Tensors = {}

    def as_tensors(self, numbers: Mapping[str, float]) -> Tensors:
        """Check that the learning rates are among the numbers, and put all on the device."""
        if numbers != self._numbers:
            groups = self._optimiser.param_groups
            for group in groups:
                if group["rate"] not in numbers:
                    raise InputError(
                        f"An update needs '{group['rate']}' among its coefficients, which are "
                        f"{list(numbers)}. Pass self.coefficients(progress)."
                    )
            device = next(weight.device for group in groups for weight in group["params"])
            self._numbers = dict(numbers)
            self._tensors = {
                name: torch.full((), float(value), device=device) for name, value in numbers.items()
            }
        return self._tensors


class MetricNames:
    """The names of a loss's metrics: `all`, the 0-d `scalars`, and the `vectors` [row]."""

    def __init__(self) -> None:
        self.all: list[str] = []
        self.scalars: list[str] = []
        self.vectors: list[str] = []

    def sort(self, metrics: Mapping[str, Tensor]) -> None:
        """Check the metrics that a loss has given, and note their names."""
        for name, value in metrics.items():
            if not isinstance(value, Tensor) or value.ndim > 1:
                raise InputError(
                    f"The metric '{name}' must be a tensor, 0-d or [row], and is "
                    f"{_described(value)}. Leave out .item(), which would wait for the device."
                )
        self.all = list(metrics)
        self.scalars = [name for name, value in metrics.items() if value.ndim == 0]
        self.vectors = [name for name, value in metrics.items() if value.ndim == 1]


class Objective(nn.Module):
    """A loss with the modules that it reads, so that a tracer can swap their weights.

    The loss itself is a metric under `name`, unless it gives a metric of that name. The
    `switched` modules are in training mode during an update, and otherwise not.
    """

    def __init__(self, loss: Loss, name: str, switched: Sequence[nn.Module] = ()) -> None:
        super().__init__()
        self.reads = nn.ModuleList()
        self.name = name
        self.names = MetricNames()
        self.loss = loss
        self.ranks = current_ranks()
        self._switched = tuple(switched)

    def forward(self, batch: Batch, coefficients: Tensors) -> tuple[Tensor, Tensor]:
        """Return the loss, and all metrics packed into one vector."""
        result = self.loss(batch, coefficients)
        loss, given = result if isinstance(result, tuple) and len(result) == 2 else (result, {})
        if not (isinstance(loss, Tensor) and loss.ndim == 0 and isinstance(given, Mapping)):
            raise InputError(
                f"{self.name} must return a 0-d tensor, or that and a dict of metrics. It returned "
                f"{_described(loss)} and {_described(given)}."
            )
        metrics = {self.name: loss, **given}
        if self.names.all != list(metrics):
            self.names.sort(metrics)
        packed = torch.stack([metrics[name] for name in self.names.scalars])
        if self.names.vectors:
            vectors = torch.stack([metrics[name] for name in self.names.vectors])
            packed = torch.cat([packed, vectors.flatten()])
        return loss, packed.detach()

    @contextmanager
    def in_training_mode(self) -> Iterator[None]:
        """A user's dropout and batch normalisation learn inside this, and act outside it."""
        for module in self._switched:
            module.train()
        try:
            yield
        finally:
            for module in self._switched:
                module.eval()

    def unpack(self, packed: Tensor) -> Metrics:
        """Name the entries of a vector that `forward` returned."""
        return Metrics(packed, self.names.scalars, self.names.vectors)


def _described(value: object) -> str:
    if isinstance(value, Tensor):
        return f"a tensor shaped {tuple(value.shape)}"
    return f"a {type(value).__name__}"


def _as_tensor(packed: Tensor | np.ndarray) -> Tensor:
    return torch.from_numpy(packed) if isinstance(packed, np.ndarray) else packed
