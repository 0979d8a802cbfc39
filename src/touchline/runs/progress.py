"""What the loop yields after each step, and what it takes to observe that. It needs no torch."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Protocol, Self

from touchline.envs.format.step_format import Episode

if TYPE_CHECKING:
    from touchline.models.evaluation import Evaluation


@dataclass
class Progress:
    """One step of all envs.

    Attributes:
        steps: the run's steps so far, summed over envs.
        episodes: those that this step ended.
        learned: whether a round of updates followed it.
        is_last: whether the run ends with it.
        figures: metrics by their names in the log. An observer may add to them.
        evaluation: the one that followed it, if any did.
        infos: each env's info of this step, if a callback takes them.
    """

    steps: int
    episodes: list[Episode]
    learned: bool = False
    is_last: bool = False
    figures: dict[str, float] = field(default_factory=dict)
    evaluation: "Evaluation | None" = None
    infos: Any = None

    @property
    def metrics(self) -> dict[str, float]:
        """Another name for `figures`."""
        return self.figures

    @metrics.setter
    def metrics(self, metrics: dict[str, float]) -> None:
        self.figures = metrics

    def to_data(self) -> dict[str, Any]:
        """Return it as a checkpoint holds it, which is without its evaluation."""
        episodes = [vars(episode) for episode in self.episodes]
        return vars(self) | {"episodes": episodes, "evaluation": None}

    @classmethod
    def from_data(cls, data: dict[str, Any]) -> Self:
        """Undo `to_data`."""
        progress = cls(**data)
        progress.episodes = [Episode(**episode) for episode in data["episodes"]]
        return progress


class Observer(Protocol):
    """Watches a run, and has no part in its learning."""

    def update(self, progress: Progress) -> None:
        """Take in one step."""

    def close(self) -> None:
        """Let go of whatever is open."""
