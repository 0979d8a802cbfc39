"""Learners that already act and record, so that a subclass writes only how it learns."""

from typing import Any

from touchline.algorithms.protocol.learner import Learner, NetworkKind
from touchline.algorithms.protocol.plan import Plan
from touchline.parts.experience import Explorer, Feed, Outcome, collector_for


class RolloutLearner(Learner[NetworkKind]):
    """Acts with an `ActorCritic`, and learns from each full rollout, as PPO, A2C and TRPO do.

    Attributes:
        collector: gathers the rollout, which `learn` must `take`.
    """

    def __init__(self, settings: Any, feed: Feed, plan: Plan) -> None:
        super().__init__(settings, feed, plan)
        self.collector = collector_for(settings, feed, self.generator, self.acting)

    def act(self) -> None:
        self.collector.act()

    def record(self, outcome: Outcome) -> None:
        self.collector.record(outcome)

    @property
    def ready(self) -> bool:
        return self.collector.is_full


class ExplorerLearner(Learner[NetworkKind]):
    """Explores with a `ContinuousControl` network, and learns from a replay, as SAC and TD3 do.

    Attributes:
        explorer: fills `explorer.replay`, whose `batches` `learn` must go through.
    """

    def __init__(self, settings: Any, feed: Feed, plan: Plan) -> None:
        super().__init__(settings, feed, plan)
        self.explorer = Explorer(settings, feed, self.generator, self.acting, plan.compute_reward)

    def act(self) -> None:
        self.explorer.act()

    def record(self, outcome: Outcome) -> None:
        self.explorer.record(outcome)

    @property
    def ready(self) -> bool:
        return self.explorer.replay.ready
