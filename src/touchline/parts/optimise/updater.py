"""Turns a loss into updates: eagerly, as one compiled step on a CPU, or as a CUDA graph."""

import logging
import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import nullcontext
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from touchline.base.errors import InputError
from touchline.parts.experience.batch import Batch
from touchline.parts.networks.view import Tensors
from touchline.parts.optimise.averaging import average_gradients, averaged
from touchline.parts.optimise.drivers.compiled import FADED
from touchline.parts.optimise.drivers.fast import CannotCompile, FastDriver
from touchline.parts.optimise.drivers.foreach import clip_gradients
from touchline.parts.optimise.drivers.native import ThreadChoice
from touchline.parts.optimise.drivers.no_dynamo import without_dynamo
from touchline.parts.optimise.objective import Coefficients, Loss, Metrics, Objective
from touchline.parts.ranks import as_a_shard

# At Adam's usual decay of 0.9, a mean that has not faded stays a normal number for this long.
_UPDATES_BETWEEN_FLUSHES = 100

logger = logging.getLogger("touchline")


class Updater:
    """Trains the weights that its optimiser has, on one loss. An algorithm makes it.

    All drivers keep their state in the one optimiser, so any can take over from another. On
    several ranks, gradients and 0-d metrics are averaged before clipping, so all make one step.

    Args:
        loss: see `Loss`.
        optimiser: from `make_optimiser`.
        name: under which the loss is logged.
        compiled: whether to try native code on a CPU, or a CUDA graph on a GPU.
        modules: gives all modules whose weights the loss reads, for a tracer.
        switched: modules that are in training mode during an update, and otherwise not.
        is_audited: the loss may read Python state, which a compiled step would freeze.

    Attributes:
        count: the updates made so far.
        compiled: whether a fast driver is still in use.
        reports_itself: its algorithm calls `take_means`, so the run must not.
    """

    def __init__(
        self,
        loss: Loss,
        optimiser: torch.optim.Optimizer,
        *,
        name: str = "loss",
        compiled: bool = False,
        modules: Callable[[], Iterable[nn.Module]] = tuple,
        switched: Sequence[nn.Module] = (),
        is_audited: bool = True,
    ) -> None:
        self.name = name
        self.reports_itself = False
        self.count = 0
        self.compiled = compiled
        self.optimiser = optimiser
        self.weights = [weight for group in optimiser.param_groups for weight in group["params"]]
        if not self.weights:
            raise InputError(f"{name} has no weights to train.")
        self._objective = Objective(loss, name, switched)
        self._coefficients = Coefficients(optimiser)
        self._fast = FastDriver(self._objective, optimiser, modules, self._step, is_audited)
        self._is_audited = is_audited
        self._trained = self.weights
        self._rates = self._read_rates()
        self._threads = ThreadChoice()
        self._history: list[Metrics] = []

    def __call__(
        self, data: Batch, coefficients: Mapping[str, float], rows: Tensor | None = None
    ) -> Metrics:
        """Make one update on the `rows` of `data`, or on all of it, and return its metrics.

        `coefficients` holds the learning rates, and whatever else changes over the run. The loss
        gets them as 0-d tensors.
        """
        self.count += 1
        if self._is_audited and not self._history:
            self._notice_changes()
        rows = data.all_rows() if rows is None else rows
        if self.compiled:
            try:
                if len(self._trained) < len(self.weights):
                    raise CannotCompile("some weights have been frozen")
                return self.log(self._fast.update(data, rows, coefficients))
            except CannotCompile as reason:
                self._give_up(reason)
        return self.log(self._update_eagerly(data, rows, coefficients))

    def measure(
        self, data: Batch, coefficients: Mapping[str, float], rows: Tensor | None = None
    ) -> Metrics:
        """Return the metrics that an update would, without making or logging it."""
        rows = data.all_rows() if rows is None else rows
        if self.compiled and self.weights[0].is_cpu and not self._is_audited:
            try:
                return self._fast.measure(data, rows, coefficients)
            except CannotCompile as reason:
                self._give_up(reason)
        tensors = self._coefficients.as_tensors(coefficients)
        ranks = self._objective.ranks
        sharing = (ranks.shards, ranks.add_up_in_update)
        with torch.no_grad(), self._objective.in_training_mode(), as_a_shard(*sharing):
            _, packed = self._objective.forward(data.minibatch(rows), tensors)
        if ranks.shards > 1:
            _, packed = averaged(packed[:0], packed, len(self._objective.names.scalars), *sharing)
        return self._objective.unpack(packed)

    def log(self, metrics: Metrics) -> Metrics:
        """Count metrics in the next means, as those of each update are."""
        self._history.append(metrics)
        return metrics

    def take_means(self) -> dict[str, float]:
        """Return the mean of each 0-d metric since the last call. This waits for the device.

        Raises FloatingPointError if the loss, or a metric whose name ends in "loss", is not finite.
        """
        if not self._history:
            return {}
        means = Metrics.means(self._history)
        self._history = []
        if self._is_audited:
            self._rates = self._read_rates()
            self._fast.end_round()
        for name, value in means.items():
            if not math.isfinite(value) and (name.endswith("loss") or name == self.name):
                raise FloatingPointError(f"the {name.replace('_', ' ')} is {value}")
        return means

    @without_dynamo()
    def state_dict(self) -> dict[str, Any]:
        """Return the optimiser's state, the count of updates, and the driver in use."""
        return {
            "optimiser": self.optimiser.state_dict(),
            "compiled": self.compiled,
            "count": self.count,
            "shapes": self._fast.shapes_seen,
        }

    @without_dynamo()
    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Go on from what `state_dict` returned."""
        self.optimiser.load_state_dict(state["optimiser"])
        self.compiled = state["compiled"]
        self.count = state["count"]
        self._rates = self._read_rates()
        self._fast.restart(state.get("shapes", []))  # its steps work on the replaced tensors

    def _give_up(self, reason: CannotCompile) -> None:
        logger.warning("Training without compiling: %s.", reason)
        self.compiled = False

    def _update_eagerly(
        self, data: Batch, rows: Tensor, coefficients: Mapping[str, float]
    ) -> Metrics:
        tensors = self._coefficients.as_tensors(coefficients)
        if self.count % _UPDATES_BETWEEN_FLUSHES == 0 and self.weights[0].is_cpu:
            self._flush_faded_means()
        for group in self.optimiser.param_groups:
            # Rounded as the tensor is, but read on the host, so as not to wait for a GPU.
            group["lr"] = float(np.float32(coefficients[group["rate"]]))
            if group.get("capturable"):  # left by a CUDA graph, perhaps on another machine
                group["capturable"] = False
        with self._threads.running_eagerly() if self.weights[0].is_cpu else nullcontext():
            return self._objective.unpack(self._step(data.minibatch(rows), tensors))

    def _step(self, batch: Batch, coefficients: Tensors) -> Tensor:
        """The eager update, which is also what a CUDA graph records. Returns the packed metrics."""
        ranks = self._objective.ranks
        sharing = (ranks.shards, ranks.add_up_in_update)
        with self._objective.in_training_mode(), as_a_shard(*sharing):
            loss, metrics = self._objective.forward(batch, coefficients)
            for weight in self.weights:
                weight.grad = None
            if self._trained:
                loss.backward(inputs=self._trained)
        if ranks.shards > 1:
            scalars = len(self._objective.names.scalars)
            metrics = average_gradients(self._trained, metrics, scalars, *sharing)
        for group in self.optimiser.param_groups:
            if group["max_norm"] is not None:
                clip_gradients(group["params"], group["max_norm"])
        self.optimiser.step()
        return metrics

    def _notice_changes(self) -> None:
        """Between rounds, a user's code may have frozen weights, or tried to set the rate."""
        self._trained = [weight for weight in self.weights if weight.requires_grad]
        has_scheduler = any("initial_lr" in group for group in self.optimiser.param_groups)
        if has_scheduler or self._read_rates() != self._rates:
            raise InputError(
                f"The updater of {self.name} sets its optimiser's rate at each update, so a "
                "scheduler would do nothing. Return the rate from coefficients(progress)."
            )

    def _read_rates(self) -> list[float | None]:
        rates = (group["lr"] for group in self.optimiser.param_groups)
        return [None if isinstance(rate, Tensor) else rate for rate in rates]

    def _flush_faded_means(self) -> None:
        """Adam's mean for a dead unit sticks at a subnormal number, where many CPUs are far slower.

        The CPU's own flush-to-zero mode would hold in one thread only, and reach the envs' physics.
        """
        for state in self.optimiser.state.values():
            if "exp_avg" in state:
                state["exp_avg"].copy_(functional.hardshrink(state["exp_avg"], FADED))
