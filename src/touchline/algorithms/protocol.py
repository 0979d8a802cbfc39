"""What the loop asks of an algorithm."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

import torch
from torch import Tensor, nn

from touchline.learning.feed import Outcome
from touchline.learning.graphed import Graphed
from touchline.learning.optimisers import Part, make_optimiser
from touchline.learning.policy import Policy
from touchline.learning.state import Parts
from touchline.learning.updater import Loss, Updater, should_compile
from touchline.learning.view import View, view_in

Result = TypeVar("Result")


@dataclass(frozen=True)
class Plan:
    """The facts of a run that one group's algorithm is built for."""

    n_timesteps: int
    n_envs: int
    seed: int
    compile: str  # auto, on or off
    compute_reward: Callable[..., Any] | None = None  # a goal env's

    def updater(
        self,
        policy: Policy,
        network: nn.Module,
        loss: Loss,
        parts: list[Part],
        *,
        batch_size: int,
        updates: int,
        adam_eps: float = 1e-8,
    ) -> Updater:
        """Trains `parts` of `network` with the policy's optimiser, compiled if this run asks for or repays that."""
        optimiser = make_optimiser(policy.settings.policy_kwargs, parts, adam_eps)
        return Updater(
            network,
            loss,
            optimiser,
            should_compile(self.compile, policy, optimiser, batch_size, updates),
        )

    def acting(
        self, policy: Policy, function: Callable[[View], Result]
    ) -> Callable[[View], Result]:
        """A forward pass on a view that is on the device; as a CUDA graph, if this run asks for those."""
        if (
            self.compile != "on"
            or policy.device.type != "cuda"
            or policy.settings.policy_kwargs.own_encoder
        ):
            return function
        graphed = Graphed(lambda columns: function(view_in(columns)))
        return lambda view: graphed(view.columns())


class Algorithm(Protocol):
    """Trains one group's policy. It is built from its settings, the policy, the group's feed and the plan.

    For each step of the pool: `act`, `record`, and `learn` if it is `ready`.
    """

    updaters: list[Updater]
    batch_size: int
    state: Parts  # all that changes, apart from the policy and the feed

    def act(self) -> None:
        """Submit actions for the feed's view."""

    def record(self, outcome: Outcome) -> None: ...

    @property
    def ready(self) -> bool: ...

    def learn(self, done: float) -> dict[str, float]:
        """Update the policy when the share `done` of the run has passed.

        Returns figures by name, which are logged under `train/` unless the name has a slash. Raises
        FloatingPointError if a loss is not finite.
        """


def mean_figures(names: Sequence[str], history: list[Tensor]) -> dict[str, float]:
    """The means of some updates' figures. Those whose names end in `loss` must be finite."""
    means = dict(zip(names, torch.stack(history).mean(0).tolist(), strict=True)) if history else {}
    for name, value in means.items():
        if name.endswith("loss") and not math.isfinite(value):
            raise FloatingPointError(f"the {name.replace('_', ' ')} is {value}")
    return means
