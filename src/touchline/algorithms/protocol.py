"""What the loop asks of an algorithm."""

from dataclasses import dataclass
from typing import Any, ClassVar, Protocol

from touchline.learning.feed import Feed, Outcome
from touchline.learning.fields import Settings
from touchline.learning.policy import Policy
from touchline.learning.updater import Updater


@dataclass(frozen=True)
class Plan:
    """The facts of a run that one group's algorithm is built for."""

    n_timesteps: int
    n_envs: int
    seed: int
    compile: str  # auto, on or off


class Algorithm(Protocol):
    """Trains one group's policy. For each step of the pool: `act`, `record`, and `learn` if it is `ready`."""

    settings_class: ClassVar[type[Settings]]
    updater: Updater
    batch_size: int

    def __init__(self, settings: Any, policy: Policy, plan: Plan) -> None: ...

    def act(self, feed: Feed) -> None:
        """Submit actions for the feed's view."""

    def record(self, outcome: Outcome) -> None: ...

    @property
    def ready(self) -> bool: ...

    def learn(self, feed: Feed, done: float) -> dict[str, float]:
        """Update the policy when the share `done` of the run has passed.

        Returns figures by name. Raises FloatingPointError if the loss is not finite.
        """

    def state_dict(self) -> dict[str, Any]: ...

    def load_state_dict(self, state: dict[str, Any]) -> None: ...
