"""The base of algorithms that learn from demonstrations alone."""

from dataclasses import dataclass, field
from typing import Any

from touchline.algorithms.protocol.learner import Learner, NetworkKind
from touchline.algorithms.protocol.plan import Plan
from touchline.algorithms.protocol.record import Traits
from touchline.parts.experience import Feed, Outcome
from touchline.parts.experience.demonstrations.dataset import Demonstrations
from touchline.parts.experience.demonstrations.sampler import DemonstrationSampler


@dataclass(frozen=True)
class OfflinePlan(Plan):
    """The facts of a run that steps no env, with the `demonstrations` that it learns from."""

    demonstrations: Demonstrations = field(kw_only=True)


class OfflineLearner(Learner[NetworkKind]):
    """Learns from the run's `demonstrations`. A step of such a run is one call of `learn`.

    The env gives the spaces, and is stepped only in evaluations.

    Attributes:
        demonstrations: draws the minibatches.
    """

    traits = Traits(offline=True, log_interval=100)

    def __init__(self, settings: Any, feed: Feed, plan: OfflinePlan) -> None:
        super().__init__(settings, feed, plan)
        self.planned_updates = plan.n_timesteps
        self.demonstrations = DemonstrationSampler(
            plan.demonstrations, feed, settings.gamma, self.generator
        )

    def act(self) -> None:
        """Do nothing. It is never called."""

    def record(self, outcome: Outcome) -> None:
        """Do nothing. It is never called."""

    @property
    def ready(self) -> bool:
        return True
