"""The usual form of an algorithm: one learner for each group of agents."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Generic, TypeVar

from torch import nn

from touchline.algorithms.protocol.algorithm import Driven
from touchline.algorithms.protocol.plan import Plan
from touchline.algorithms.protocol.trainer import Trainer
from touchline.base import seeds
from touchline.parts.experience import Feed, Outcome, Replay
from touchline.parts.networks import Network

NetworkKind = TypeVar("NetworkKind", bound=Network)


class Learner(Trainer, Generic[NetworkKind]):
    """Trains one group's policy. With a single agent, that is the whole algorithm.

    For each step of the envs it is asked to `act`, to `record` the outcome, and to `learn` if it
    is `ready`. The declarations are `Trainer`'s.

    Attributes:
        feed: shows what the group sees, and takes its actions.
        policy: the network with its normalisation, which the model keeps.
        network: the network that learns.
    """

    drives_teams = False

    @classmethod
    def build(cls, settings: Any, feeds: Mapping[str, Feed], plan: Plan) -> Driven:
        """Build what the loop drives: a learner for each group, from the run's seed in `plan`."""
        learners = {}
        for name, feed in feeds.items():
            own_plan = replace(plan, seed=seeds.derive(plan.seed, "algorithm", name))
            learners[name] = cls(settings, feed, own_plan)
            learners[name].finish_building()
        return EachGroup(learners)

    def __init__(self, settings: Any, feed: Feed, plan: Plan) -> None:
        super().__init__(settings, [feed], plan)
        self.feed = feed
        self.policy = feed.policy
        self.network: NetworkKind = feed.policy.network  # type: ignore[assignment]

    @abstractmethod
    def record(self, outcome: Outcome) -> None:
        """Take in what the step brought."""

    def _learning_networks(self) -> nn.ModuleList:
        return nn.ModuleList([self.network])


class EachGroup:
    """Drives all groups by giving each its own `Learner`."""

    def __init__(self, learners: Mapping[str, Learner[Any]]) -> None:
        self.learners = learners
        self.updaters = [each for learner in learners.values() for each in learner.updaters]

    def act(self) -> None:
        for learner in self.learners.values():
            learner.act()

    def record(self, outcomes: Mapping[str, Outcome]) -> None:
        for name, learner in self.learners.items():
            learner.record(outcomes[name])

    @property
    def ready(self) -> bool:
        for learner in self.learners.values():  # noqa: SIM110 (quicker than `any`, at every step)
            if learner.ready:
                return True
        return False

    def learn_and_report(self, progress: float) -> dict[str, float]:
        """Let each learner that is ready learn. Among several, its metrics go under its name."""
        metrics = {}
        for group, learner in self.learners.items():
            if learner.ready:
                prefix = f"train/{group}/" if len(self.learners) > 1 else ""
                for name, value in learner.learn_and_report(progress).items():
                    metrics[name if "/" in name else prefix + name] = value
        return metrics

    def replays(self) -> list[Replay]:
        return [replay for learner in self.learners.values() for replay in learner.replays()]

    def trainers(self) -> list[Trainer]:
        return list(self.learners.values())

    def batch_sizes(self) -> dict[str, int]:
        return {name: learner.batch_size for name, learner in self.learners.items()}

    def state_dict(self) -> dict[str, Any]:
        return {name: learner.state_dict() for name, learner in self.learners.items()}

    def load_state_dict(self, state: dict[str, Any]) -> list[str]:
        lost = []
        for name, learner in self.learners.items():
            lost += learner.load_state_dict(state[name]) or []
        return list(dict.fromkeys(lost))
