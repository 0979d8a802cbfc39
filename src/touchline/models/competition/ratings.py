"""The results of games between two players, and the ratings that follow. It needs no torch."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any, Self

_Z = 1.96  # for an interval of 95%
_RANKS = {"wins": [0, 1], "draws": [0, 0], "losses": [1, 0]}
_KNOWN = 1e-3  # the deviation of a rating that is held fixed
_DEVIATIONS = [25 / 3 * 0.75**done for done in range(10)]  # of the others, as each pass starts


@dataclass(frozen=True)
class Pair:
    """The games between two players, counted for the first.

    Attributes:
        players: their names.
        returns: by side, the mean return of each of the two when it played that side.
        by_returns: whether a game was decided by comparing the two players' returns on one side,
            as it is where the sides are unlike and the env names no winner.
    """

    players: tuple[str, str]
    wins: int
    draws: int
    losses: int
    returns: dict[str, tuple[float, float]] = field(default_factory=dict)
    by_returns: bool = False

    @property
    def games(self) -> int:
        """The number of games."""
        return self.wins + self.draws + self.losses

    @property
    def score(self) -> float:
        """The first player's share of the points. A draw is half a win."""
        return (self.wins + self.draws / 2) / self.games

    @property
    def interval(self) -> tuple[float, float]:
        """Wilson's 95% interval of the score. Draws make it wider than it need be.

        By returns, a start's two results come from the same two games. What one side gains the
        other mostly loses, so they agree, and count as one.
        """
        trials = math.ceil(self.games / 2) if self.by_returns else self.games
        pull = _Z**2 / trials
        centre = (self.score + pull / 2) / (1 + pull)
        spread = math.sqrt(pull * self.score * (1 - self.score) + pull**2 / 4) / (1 + pull)
        return max(centre - spread, 0.0), min(centre + spread, 1.0)

    def to_data(self) -> dict[str, Any]:
        """Return the result as plain data."""
        return asdict(self) | {
            "players": list(self.players),
            "returns": {side: list(both) for side, both in self.returns.items()},
            "score": self.score,
            "interval": list(self.interval),
        }

    @classmethod
    def from_data(cls, data: Mapping[str, Any]) -> Self:
        """Undo `to_data`."""
        first, second = map(str, data["players"])
        counts = [int(data[outcome]) for outcome in _RANKS]
        if min(counts) < 0 or not sum(counts):
            raise ValueError(f"{first} and {second} have played no games")
        returns = {side: (own, other) for side, (own, other) in data["returns"].items()}
        wins, draws, losses = counts
        return cls((first, second), wins, draws, losses, returns, bool(data["by_returns"]))


def rate(
    pairs: Sequence[Pair], known: Mapping[str, float] | None = None, start: float = 25.0
) -> dict[str, float]:
    """Return each player's rating: openskill's mean skill, in its Bradley-Terry model.

    The `known` ratings are held fixed, and the others begin at `start`. Openskill takes games one
    at a time, and later ones count more. So each kind of result is spread evenly through the
    sequence, and the ratings depend on the table alone. While it is unsure of the players it
    stretches their leads, by up to a half. So it passes over the games several times, each time
    surer of the ratings that it starts from.
    """
    from openskill.models import BradleyTerryFull

    known = known or {}
    model = BradleyTerryFull(tau=0.0)  # a player's skill does not drift between these games
    means = {name: known.get(name, start) for pair in pairs for name in pair.players}
    # A clean sweep fits an endless lead best, so it is given one draw.
    pairs = [pair if 0 < pair.score < 1 else replace(pair, draws=1) for pair in pairs]
    games = [
        ((number + 0.5) / getattr(pair, outcome), pair.players, ranks)
        for pair in pairs
        for outcome, ranks in _RANKS.items()
        for number in range(getattr(pair, outcome))
    ]
    games.sort(key=lambda game: game[0])
    for deviation in _DEVIATIONS:
        ratings = {
            name: model.rating(mean, _KNOWN if name in known else deviation)
            for name, mean in means.items()
        }
        for _, players, ranks in games:
            rated = model.rate([[ratings[name]] for name in players], ranks=list(map(float, ranks)))
            for name, (rating,) in zip(players, rated, strict=True):
                if name not in known:
                    ratings[name] = rating
        means = {name: rating.mu for name, rating in ratings.items()}
    return means
