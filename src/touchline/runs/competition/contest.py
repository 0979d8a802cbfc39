"""What stands between the learners and a pool whose other agents have players of their own."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any

from touchline.envs.format.step_format import Episode, Layout, StepArrays
from touchline.envs.pool.array_pool import ArrayPool
from touchline.envs.pool.side_view import SideView
from touchline.models.competition.games import seat_all
from touchline.models.competition.players import Player
from touchline.models.competition.sides import seen_by
from touchline.parts.ranks import Ranks


class Contest(ABC):
    """Shows the learners an env that has no other agents, so that any algorithm can take part.

    Attributes:
        layout: the sides that learn.
        arrays: by group, the arrays that its feed reads in place of the pool's.
    """

    layout: Layout
    arrays: dict[str, StepArrays]

    @abstractmethod
    def act(self) -> None:
        """Pass the learners' actions on to the pool, and add those of all others."""

    @abstractmethod
    def take_in(self, episodes: list[Episode], steps: int) -> list[Episode]:
        """Pass on the pool's step, which led to `steps`, and return the learners' episodes."""

    @abstractmethod
    def restart(self) -> None:
        """Pass on a reset of the pool."""

    @abstractmethod
    def describe(self) -> str:
        """Return a line for the opening of a run."""

    @abstractmethod
    def state_dict(self) -> dict[str, Any]:
        """Return all that the other players' later actions depend on."""

    @abstractmethod
    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Go on from what `state_dict` returned. The pool must have been restored first."""

    def take_over(self, state: dict[str, Any]) -> None:  # noqa: B027 (there may be nothing)
        """Take from the state of a rank with other envs what does not belong to an episode."""

    def share(self, ranks: Ranks) -> None:  # noqa: B027
        """After a round of learning, join what the ranks know of the other players."""

    def metrics(self) -> dict[str, float]:
        """Return what is to be logged beside the algorithm's metrics."""
        return {}


def as_they_are(layout: Layout) -> dict[str, str]:
    """Return the seating in which each of a layout's agents is the pool's of the same name."""
    return {agent: agent for group in layout.groups.values() for agent in group.agents}


class FixedOpponents(Contest):
    """The sides in `layout` learn against the `players` of all other sides."""

    def __init__(
        self, pool: ArrayPool, layout: Layout, players: Mapping[str, Player], seed: int
    ) -> None:
        self.layout = layout
        self._view = SideView(pool.arrays, layout, [as_they_are(layout)])
        self._view.copy_observations()
        self.arrays = dict.fromkeys(layout.groups, self._view.arrays)
        self._own_sides = list(layout.sides)
        self._all_sides = pool.layout.sides
        self._players = players
        self._actors = seat_all(pool, players, seed)

    def act(self) -> None:
        self._view.submit()
        for actor in self._actors.values():
            actor.act()

    def take_in(self, episodes: list[Episode], steps: int) -> list[Episode]:
        for actor in self._actors.values():
            actor.take_in()
        self._view.copy_outcomes()
        self._view.copy_observations()
        return [seen_by(episode, self._own_sides, self._all_sides) for episode in episodes]

    def restart(self) -> None:
        for actor in self._actors.values():
            actor.restart()
        self._view.copy_observations()

    def describe(self) -> str:
        players = (f"{side} is played by {player.name}" for side, player in self._players.items())
        return f"opponents: {', '.join(players)}"

    def state_dict(self) -> dict[str, Any]:
        return {side: actor.state_dict() for side, actor in self._actors.items()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        for side, actor in self._actors.items():
            actor.load_state_dict(state[side])
        self._view.copy_observations()
