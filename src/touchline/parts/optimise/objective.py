"""A loss in the form that every driver can run: tensors in, and two tensors out."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import torch
from torch import Tensor, nn

from touchline.base.errors import InputError
from touchline.parts.experience.batch import Batch
from touchline.parts.networks.view import Tensors

Loss = Callable[[Any, Tensors], Tensor | tuple[Tensor, Mapping[str, Tensor]]]
"""From a minibatch and 0-d coefficients, to a 0-d loss and perhaps metrics by name.

A metric is 0-d, and then its mean is logged, or has an entry for each row. A loss should draw no
random numbers, and not branch on the values of tensors: if it does, it runs eagerly.
"""


class Metrics(Mapping[str, Tensor]):
    """What one update measured, by name. Each is 0-d, or [row], on the network's device."""

    def __init__(self, packed: Tensor, scalars: list[str], vectors: list[str]) -> None:
        self._packed = packed
        self._scalars = scalars
        self._vectors = vectors

    @property
    def scalar_names(self) -> list[str]:
        """The names of the 0-d metrics."""
        return self._scalars

    def scalars(self) -> Tensor:
        """Return the 0-d metrics as one vector."""
        return self._packed[: len(self._scalars)] if self._vectors else self._packed

    def __getitem__(self, name: str) -> Tensor:
        if name in self._scalars:
            return self._packed[self._scalars.index(name)]
        if name not in self._vectors:
            raise KeyError(name)
        by_vector = self._packed[len(self._scalars) :].view(len(self._vectors), -1)
        return by_vector[self._vectors.index(name)]

    def __iter__(self) -> Iterator[str]:
        return iter([*self._scalars, *self._vectors])

    def __len__(self) -> int:
        return len(self._scalars) + len(self._vectors)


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

    The loss itself is a metric under `name`, unless it gives a metric of that name.
    """

    def __init__(self, loss: Loss, name: str) -> None:
        super().__init__()
        self.reads = nn.ModuleList()
        self.name = name
        self.names = MetricNames()
        self.loss = loss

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

    def unpack(self, packed: Tensor) -> Metrics:
        """Name the entries of a vector that `forward` returned."""
        return Metrics(packed, self.names.scalars, self.names.vectors)


def _described(value: object) -> str:
    if isinstance(value, Tensor):
        return f"a tensor shaped {tuple(value.shape)}"
    return f"a {type(value).__name__}"
