"""Chooses between native code and a CUDA graph, and gives up where neither would be right."""

from collections.abc import Callable, Iterable, Mapping

import torch
from torch import Tensor, nn

from touchline.parts.experience.batch import Batch
from touchline.parts.networks.view import Tensors
from touchline.parts.optimise.drivers.audit import Audit
from touchline.parts.optimise.drivers.compiled import CompiledStep, obstacle_to_compiling
from touchline.parts.optimise.drivers.graphs import GraphedStep
from touchline.parts.optimise.drivers.native import CannotCompile
from touchline.parts.optimise.objective import Coefficients, Metrics, Objective

__all__ = ["CannotCompile", "FastDriver"]

# Shapes are static, so each set of them costs a build or a capture.
_MOST_SHAPES = 4

Step = Callable[[Batch, Tensor, Mapping[str, float]], Metrics]


class FastDriver:
    """Runs updates as native code or as CUDA graphs. Raises CannotCompile before any that it can't.

    Attributes:
        shapes_seen: one text for each form of input so far. A checkpoint keeps them, so that a
            resumed run gives up at the same update.
    """

    def __init__(
        self,
        objective: Objective,
        optimiser: torch.optim.Optimizer,
        modules: Callable[[], Iterable[nn.Module]],
        eager_step: Callable[[Batch, Tensors], Tensor],
        is_audited: bool,
    ) -> None:
        self._objective = objective
        self._optimiser = optimiser
        self._coefficients = Coefficients(optimiser)
        self._modules = modules
        self._eager_step = eager_step
        self._is_audited = is_audited
        self.restart([])

    def restart(self, shapes_seen: list[str]) -> None:
        """Forget all that was built."""
        self.shapes_seen = list(shapes_seen)
        self._driver: CompiledStep | GraphedStep | None = None
        self._steps: dict[object, Step] = {}
        self._last_form: object = None
        self._measures: dict[object, Step] = {}
        self._audit = Audit(self._objective) if self._is_audited else None

    def end_round(self) -> None:
        """Note that other code is about to run, which may change what the loss reads."""
        if self._audit is not None:
            self._audit.end_round()

    def update(self, data: Batch, rows: Tensor, coefficients: Mapping[str, float]) -> Metrics:
        """Make one update on the `rows` of `data`."""
        if self._driver is None:
            self._driver = self._make_driver()
        form = (data.form, rows.numel(), *coefficients)
        if self._audit is not None and self._audit.is_due(form):
            self._audit.check(
                form, data.minibatch(rows), self._coefficients.as_tensors(coefficients)
            )
        if form == self._last_form:  # which is quicker than hashing it
            return self._last_step(data, rows, coefficients)
        step = self._steps.get(form)
        if step is None:
            self._count(form)
            step = self._steps[form] = self._step_for(data, rows, coefficients)
        self._last_form = form
        self._last_step: Step = step
        return step(data, rows, coefficients)

    def measure(self, data: Batch, rows: Tensor, coefficients: Mapping[str, float]) -> Metrics:
        """Return the metrics of an update on a CPU, without making it."""
        if self._driver is None:
            self._driver = self._make_driver()
        assert isinstance(self._driver, CompiledStep)
        form = (data.form, rows.numel(), *coefficients)
        if form not in self._measures:
            self._count(form)
            tensors = self._coefficients.as_tensors(coefficients)
            self._measures[form] = self._driver.step_for(data, rows, tensors, descends=False)
        return self._measures[form](data, rows, coefficients)

    def _step_for(self, data: Batch, rows: Tensor, coefficients: Mapping[str, float]) -> Step:
        assert self._driver is not None
        as_tensors = self._coefficients.as_tensors
        if isinstance(self._driver, CompiledStep):
            return self._driver.step_for(data, rows, as_tensors(coefficients))
        graphed = self._driver.step_for(data, rows, as_tensors(coefficients))

        def step(data: Batch, rows: Tensor, coefficients: Mapping[str, float]) -> Metrics:
            return self._objective.unpack(graphed(data, rows, as_tensors(coefficients)))

        return step

    def _count(self, form: object) -> None:
        if repr(form) not in self.shapes_seen:
            self.shapes_seen.append(repr(form))
        if len(self.shapes_seen) > _MOST_SHAPES:
            raise CannotCompile("the shapes of its batches keep changing")

    def _make_driver(self) -> CompiledStep | GraphedStep:
        self._objective.reads = nn.ModuleList(self._modules())
        if obstacle := obstacle_to_compiling(self._objective, self._optimiser):
            raise CannotCompile(obstacle)
        weights = [weight for group in self._optimiser.param_groups for weight in group["params"]]
        if weights[0].is_cpu:
            return CompiledStep(self._objective, self._optimiser)
        if self._objective.ranks.shards > 1:
            raise CannotCompile("a CUDA graph does not hold an exchange of gradients")
        return GraphedStep(self._eager_step, self._optimiser)
