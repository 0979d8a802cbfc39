"""Turns a loss into updates of a network: eagerly, as one compiled step on a CPU, or as a CUDA graph."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from touchline.learning.compiled import CompiledStep, obstacle_to_compiling
from touchline.learning.encoders import ConvNet, OwnEncoder
from touchline.learning.graphed import Graphed
from touchline.learning.hardware import repays_compiling
from touchline.learning.native import CannotCompile
from touchline.learning.pipeline import Tensors
from touchline.learning.policy import Policy
from touchline.learning.target import Target

# From a network, a minibatch and 0-d coefficients, to the loss and a vector of figures for the log.
# It must draw no random numbers, and not branch on the values of tensors.
Loss = Callable[[Any, Tensors, Tensors], tuple[Tensor, Tensor]]

logger = logging.getLogger("touchline")

# At Adam's usual decay of 0.9, a mean above this stays a normal number until the next flush.
_FADED, _UPDATES_BETWEEN_FLUSHES = 1e-30, 100


def should_compile(
    mode: str, policy: Policy, optimiser: torch.optim.Optimizer, batch_size: int, updates: int
) -> bool:
    if mode != "auto":
        return mode == "on"
    # Tracing would freeze any Python state in a user's encoder, so that is compiled only on request.
    if policy.settings.policy_kwargs.own_encoder or obstacle_to_compiling(
        policy.network, optimiser
    ):
        return False
    if policy.device.type != "cpu":
        return False  # CUDA graphs are used only on request
    has_cnn = any(isinstance(module, ConvNet) for module in policy.network.modules())
    return not has_cnn and repays_compiling(policy.operations, batch_size, updates)


class Coefficients(dict[str, Tensor]):
    """The scheduled values of a round of updates, as 0-d tensors on the network's device.

    `numbers` keeps them on the host too, so that an optimiser can read its rate without waiting for a GPU.
    """

    def __init__(self, values: dict[str, float], device: torch.device) -> None:
        super().__init__(
            {name: torch.full((), float(value), device=device) for name, value in values.items()}
        )
        self.numbers = {name: float(np.float32(value)) for name, value in values.items()}


class Objective(nn.Module):
    """A loss on some rows of the data. As a module, so that its weights can be swapped for tracing."""

    def __init__(self, network: nn.Module, loss: Loss) -> None:
        super().__init__()
        self.network = network
        self._loss = loss

    def forward(self, data: Tensors, rows: Tensor, coefficients: Tensors) -> tuple[Tensor, Tensor]:
        return self.on(_gathered(data, rows), coefficients)

    def on(self, batch: Tensors, coefficients: Tensors) -> tuple[Tensor, Tensor]:
        return self._loss(self.network, batch, coefficients)


def _gathered(data: Tensors, rows: Tensor) -> Tensors:
    return {name: column.index_select(0, rows) for name, column in data.items()}


def _clip(gradients: list[Tensor], limit: float) -> None:
    """`clip_grad_norm_`, without the sorting by device that costs more than a small network's arithmetic."""
    norm = torch.linalg.vector_norm(torch.stack(torch._foreach_norm(gradients)))
    torch._foreach_mul_(gradients, (limit / (norm + 1e-6)).clamp(max=1))


class Updater:
    """Trains the weights that its optimiser has; the network's others are left alone.

    All drivers keep their state in the one optimiser, so any can take over from another.
    """

    def __init__(
        self, network: nn.Module, loss: Loss, optimiser: torch.optim.Optimizer, compiled: bool
    ) -> None:
        self.compiled = compiled
        self._objective = Objective(network, loss)
        self.count = 0  # of updates made
        copies = {
            part
            for module in network.modules()
            if isinstance(module, Target)
            for part in module.modules()
        }
        self._own_encoders = [
            m for m in network.modules() if isinstance(m, OwnEncoder) and m not in copies
        ]
        self._weights = [weight for group in optimiser.param_groups for weight in group["params"]]
        self._optimiser = optimiser
        self._compiled_step: Callable[[Tensors, Tensor, Tensors], Tensor] | None = None

    def __call__(self, data: Tensors, rows: Tensor, coefficients: Coefficients) -> Tensor:
        """One update on `rows` of each column of `data`, at the rates in `coefficients`. Returns the figures."""
        self.count += 1
        if self.count % _UPDATES_BETWEEN_FLUSHES == 0 and self._weights[0].is_cpu:
            self._flush_faded_means()
        if self.compiled:
            try:
                if self._compiled_step is None:
                    is_on_cpu = self._weights[0].is_cpu
                    self._compiled_step = (
                        CompiledStep(self._objective, self._optimiser)
                        if is_on_cpu
                        else self._graphed()
                    )
                return self._compiled_step(data, rows, coefficients)
            except CannotCompile as reason:
                logger.warning("Training without compiling: %s.", reason)
                self.compiled = False
        for group in self._optimiser.param_groups:
            group["lr"] = coefficients.numbers[group["rate"]]
            if group.get("capturable"):  # left by a CUDA graph, perhaps on another machine
                group["capturable"] = False
        return self._step(_gathered(data, rows), coefficients)

    def _flush_faded_means(self) -> None:
        """Adam's mean for a dead unit fades to a subnormal number and sticks there, where many CPUs are far slower.

        The CPU's own flush-to-zero mode would hold in one thread only, and would reach the envs' physics.
        """
        for state in self._optimiser.state.values():
            if "exp_avg" in state:
                state["exp_avg"].copy_(functional.hardshrink(state["exp_avg"], _FADED))

    def _step(self, batch: Tensors, coefficients: Tensors) -> Tensor:
        loss, figures = self._objective.on(batch, coefficients)
        for weight in self._weights:
            weight.grad = None
        loss.backward(inputs=self._weights)
        for group in self._optimiser.param_groups:
            if group["max_norm"] is not None:
                _clip(
                    [weight.grad for weight in group["params"] if weight.grad is not None],
                    group["max_norm"],
                )
        self._optimiser.step()
        return figures.detach()

    def _graphed(self) -> Callable[[Tensors, Tensor, Tensors], Tensor]:
        if obstacle := obstacle_to_compiling(self._objective, self._optimiser):
            raise CannotCompile(obstacle)
        if not self._optimiser.defaults.get("fused"):
            raise CannotCompile("a CUDA graph needs fused Adam")

        def step(inputs: Tensors) -> Tensor:
            """The batch and the coefficients come as one, since their names differ."""
            for group in self._optimiser.param_groups:
                group.update(lr=inputs[group["rate"]], capturable=True)
            return self._step(
                {name: inputs[name] for name in columns},
                {n: t for n, t in inputs.items() if n not in columns},
            )

        def update(data: Tensors, rows: Tensor, coefficients: Tensors) -> Tensor:
            columns[:] = data
            return graphed(_gathered(data, rows) | coefficients)

        graphed, columns = Graphed(step), list[str]()
        return update

    @torch.no_grad()
    def measure(self, data: Tensors, rows: Tensor, coefficients: Tensors) -> Tensor:
        """The figures that an update would return, without making it."""
        return self._objective(data, rows, coefficients)[1]

    @contextmanager
    def training(self) -> Iterator[None]:
        """A user's dropout and batch normalisation learn inside this, and act outside it."""
        for encoder in self._own_encoders:
            encoder.train()
        try:
            yield
        finally:
            for encoder in self._own_encoders:
                encoder.eval()

    def state_dict(self) -> dict[str, Any]:
        return {
            "optimiser": self._optimiser.state_dict(),
            "compiled": self.compiled,
            "count": self.count,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._optimiser.load_state_dict(state["optimiser"])
        self.compiled, self.count = state["compiled"], state["count"]
        self._compiled_step = None  # it works on the tensors that have just been replaced
