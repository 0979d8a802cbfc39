"""TRPO's optimiser: a natural gradient, whose length a line search keeps within a limit."""

from collections.abc import Callable, Iterable

import numpy as np
import torch
from torch import Tensor

from touchline.algorithms.trpo.settings import TRPOSettings

_SOLVED = 1e-10  # the squared residual at which conjugate gradients stop
_FIRST_GUESS = 1e-4  # its deviation. From zero, a vanishing gradient would give 0 / 0


class TrustRegion(torch.optim.Optimizer):
    """Raises an objective as far as it can without letting a divergence reach `target_kl`."""

    def __init__(
        self, weights: Iterable[Tensor], settings: TRPOSettings, generator: np.random.Generator
    ) -> None:
        self._weights = [weight for weight in weights if weight.requires_grad]
        super().__init__(self._weights, {})
        self._settings = settings
        self._generator = generator

    def step(  # type: ignore[override]
        self, measure: Callable[[], tuple[Tensor, Tensor]]
    ) -> dict[str, float]:
        """Make one step, or none if no length will do, and return its metrics.

        `measure` gives the objective and the divergence from the present policy, both 0-d, for
        whatever the weights then are.
        """
        objective, divergence = measure()
        full_step = self._full_step(objective, divergence)
        return self._line_search(measure, full_step, objective.item())

    def _full_step(self, objective: Tensor, divergence: Tensor) -> Tensor:
        """Return the natural gradient [weight], as long as makes the quadratic KL its target."""
        settings = self._settings
        gradient = self._gradient(objective)
        if not gradient.isfinite().all():
            raise FloatingPointError("the policy's gradient is not finite")
        slope = self._gradient(divergence, create_graph=True)

        def fisher_product(vector: Tensor) -> Tensor:
            return self._gradient(slope @ vector) + settings.cg_damping * vector

        noise = torch.tensor(self._generator.standard_normal(len(gradient), np.float32))
        guess = _FIRST_GUESS * noise.to(gradient.device)
        direction = conjugate_gradients(fisher_product, gradient, guess, settings.cg_max_steps)
        curvature = direction @ fisher_product(direction)
        return direction * (2 * settings.target_kl / curvature).sqrt()

    @torch.no_grad()
    def _line_search(
        self, measure: Callable[[], tuple[Tensor, Tensor]], full_step: Tensor, to_beat: float
    ) -> dict[str, float]:
        settings = self._settings
        start = torch.cat([weight.flatten() for weight in self._weights])
        for attempt in range(settings.line_search_max_iter):
            self._move_to(start + settings.line_search_shrinking_factor**attempt * full_step)
            objective, divergence = map(float, measure())
            if divergence < settings.target_kl and objective > to_beat:  # NaN fails both
                return _metrics(objective, divergence, has_moved=True)
        self._move_to(start)
        return _metrics(to_beat, 0.0, has_moved=False)

    def _gradient(self, value: Tensor, create_graph: bool = False) -> Tensor:
        """Return the gradient of a 0-d value as one vector, [weight]."""
        gradients = torch.autograd.grad(
            value,
            self._weights,
            retain_graph=True,
            create_graph=create_graph,
            materialize_grads=True,
        )
        return torch.cat([gradient.flatten() for gradient in gradients])

    def _move_to(self, vector: Tensor) -> None:
        parts = vector.split([weight.numel() for weight in self._weights])
        for weight, part in zip(self._weights, parts, strict=True):
            weight.copy_(part.view(weight.shape))


def conjugate_gradients(
    product: Callable[[Tensor], Tensor], wanted: Tensor, guess: Tensor, most_steps: int
) -> Tensor:
    """Solve `product(x) = wanted` for a symmetric, positive definite product. All are [size]."""
    solution = guess
    residual = wanted - product(guess)
    direction = residual
    error = residual @ residual
    for _ in range(most_steps):
        if error < _SOLVED:
            break
        image = product(direction)
        length = error / (direction @ image)
        solution = solution + length * direction
        residual = residual - length * image
        earlier_error = error
        error = residual @ residual
        direction = residual + error / earlier_error * direction
    return solution


def _metrics(objective: float, divergence: float, has_moved: bool) -> dict[str, float]:
    return {
        "policy_objective": objective,
        "kl_divergence_loss": divergence,
        "is_line_search_success": float(has_moved),
    }
