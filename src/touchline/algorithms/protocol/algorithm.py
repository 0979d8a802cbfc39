"""What the loop asks of an algorithm, which drives all of a run's learning groups."""

import logging
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Protocol

from torch import nn

from touchline.algorithms.protocol.plan import Plan
from touchline.algorithms.protocol.trainer import Trainer
from touchline.base import seeds
from touchline.parts.experience import Feed, Outcome, Replay
from touchline.parts.optimise import Updater

logger = logging.getLogger("touchline")


class Driven(Protocol):
    """For each step of the envs the loop calls `act`, `record`, and if `ready` learns."""

    @property
    def updaters(self) -> Sequence[Updater]: ...

    @property
    def ready(self) -> bool: ...

    def act(self) -> None: ...

    def record(self, outcomes: Mapping[str, Outcome]) -> None: ...

    def learn_and_report(self, progress: float) -> dict[str, float]: ...

    def replays(self) -> list[Replay]: ...

    def trainers(self) -> list[Trainer]: ...

    def batch_sizes(self) -> dict[str, int]: ...

    def state_dict(self) -> dict[str, Any]: ...

    def load_state_dict(self, state: dict[str, Any]) -> list[str]: ...


class Algorithm(Trainer):
    """Drives all learning groups at once, as a method with a joint critic or a mixer must.

    If each group learns by itself, derive from `Learner`. The declarations are `Trainer`'s.

    Attributes:
        feeds: each group's, by its name.
        networks: each group's, by its name.
    """

    drives_teams = True

    @classmethod
    def build(cls, settings: Any, feeds: Mapping[str, Feed], plan: Plan) -> Driven:
        """Build what the loop drives, from the run's seed in `plan`."""
        algorithm = cls(settings, feeds, replace(plan, seed=seeds.derive(plan.seed, "algorithm")))
        algorithm.finish_building()
        return algorithm

    def __init__(self, settings: Any, feeds: Mapping[str, Feed], plan: Plan) -> None:
        super().__init__(settings, list(feeds.values()), plan)
        self.feeds = feeds
        self.networks: dict[str, Any] = {name: feed.policy.network for name, feed in feeds.items()}

    @abstractmethod
    def record(self, outcomes: Mapping[str, Outcome]) -> None:
        """Take in what the step brought each group."""

    def keep_in_model(self, name: str, module: nn.Module) -> None:
        """Move a module that serves all groups to the device, and save its weights in the model.

        A run that starts from that model gets them back here, if they fit its team.
        """
        policy = self._feeds[0].policy
        weights = {f"{name}.{key}": each for key, each in module.to(self.device).named_parameters()}
        earlier = {key: each for key, each in policy.carried.items() if key.startswith(f"{name}.")}
        shapes = [{key: each.shape for key, each in held.items()} for held in (earlier, weights)]
        if earlier and shapes[0] != shapes[1]:
            logger.warning("The weights of the model's %s do not fit, and start afresh.", name)
            policy.carried = {k: each for k, each in policy.carried.items() if k not in earlier}
        for key, weight in weights.items():
            policy.carry(key, weight)

    def trainers(self) -> list[Trainer]:
        """Return the algorithm itself, as it drives all groups."""
        return [self]

    def batch_sizes(self) -> dict[str, int]:
        """Return the env steps in a minibatch, for each group."""
        return dict.fromkeys(self.feeds, self.batch_size)
