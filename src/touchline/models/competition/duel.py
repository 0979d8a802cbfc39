"""Games between two players, who take each side in turn."""

from collections.abc import Callable, Iterator
from statistics import fmean

from touchline.base import seeds
from touchline.envs.format.step_format import Episode
from touchline.envs.pool.array_pool import ArrayPool
from touchline.models.competition.games import play_out, seat_all
from touchline.models.competition.players import Player
from touchline.models.competition.ratings import Pair
from touchline.models.competition.sides import points_by_return, points_of, return_of
from touchline.models.evaluation import collect_episodes

Steps = Iterator[list[Episode]]
Watch = Callable[[Steps], Steps]
"""Stands between a half's steps and their collecting. It may add to them, or end them early."""


def play_half(
    pool: ArrayPool,
    player: Player,
    side: str,
    rival: Player,
    games: int,
    seed: int,
    watch: Watch = iter,
) -> list[Episode]:
    """Play games with `player` on `side`, and return them env by env.

    The games of one seed begin alike, whoever plays them and on whichever side.
    """
    players = {each: player if each == side else rival for each in pool.layout.sides}
    pool.reset(seed)
    actors = seat_all(pool, players, seeds.derive(seed, side))
    steps = watch(play_out(pool, list(actors.values())))
    episodes = collect_episodes(steps, pool.n_envs, games).episodes if games else []
    return sorted(episodes, key=lambda episode: episode.env)


def duel(
    pool: ArrayPool,
    player: Player,
    rival: Player,
    games: int,
    seed: int,
    is_even: bool,
    watch: Watch = iter,
    play: Callable[..., list[Episode]] = play_half,
) -> Pair | None:
    """Play `games` games, half from each side. Return None if `watch` ends them early.

    Unless the env names a winner or the game `is_even`, a side's higher return is no win. Each
    game then goes to the player who earned more on that side, from the same start. `play` may stand
    in for `play_half`.
    """
    each = (games + 1) // 2
    halves = {}
    for side in pool.layout.sides:
        halves[side] = play(pool, player, side, rival, each, seed, watch)
        if len(halves[side]) < each:
            return None
    return _result((player.name, rival.name), halves, games, is_even)


def _result(
    names: tuple[str, str], halves: dict[str, list[Episode]], games: int, is_even: bool
) -> Pair:
    """Count the games. `halves` has, by side, those in which the first player took that side."""
    is_told = any(episode.success is not None for half in halves.values() for episode in half)
    by_returns = not (is_told or is_even)
    points: list[float] = []
    returns = {}
    for side, other_side in zip(halves, reversed(halves), strict=True):
        own = [return_of(episode, side) for episode in halves[side]]
        rivals = [return_of(episode, side) for episode in halves[other_side]]
        returns[side] = (fmean(own), fmean(rivals))
        if by_returns:
            points += map(points_by_return, own, rivals)
        else:
            points += [points_of(episode, side) for episode in halves[side]]
    del points[games:]  # an odd number leaves out the last
    return Pair(names, points.count(1), points.count(0.5), points.count(0), returns, by_returns)
