"""Steps a pool in which every side has a fixed player."""

import logging
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from touchline.base import seeds
from touchline.envs.format.step_format import Episode
from touchline.envs.pool.array_pool import ArrayPool
from touchline.models.competition.model_player import ModelPlayer
from touchline.models.competition.naming import find_player
from touchline.models.competition.players import Actor, Player
from touchline.models.competition.sides import require_sides, seen_by
from touchline.models.model import Model

logger = logging.getLogger("touchline")


def seat_all(pool: ArrayPool, players: Mapping[str, Player], seed: int) -> dict[str, Actor]:
    """Seat each side's player, with random numbers of its own."""
    return {
        side: player.seat(pool, side, np.random.default_rng(seeds.derive(seed, "player", side)))
        for side, player in players.items()
    }


def play_out(pool: ArrayPool, actors: Sequence[Actor]) -> Iterator[list[Episode]]:
    """Step the pool for as long as that is asked for, and yield each step's ended episodes."""
    pool.check("at the start of a game")
    while True:
        for actor in actors:
            actor.act()
        episodes = pool.step("in a game").episodes
        pool.check("in a game")
        for actor in actors:
            actor.take_in()
        yield episodes


def opponents_of(model: Model) -> dict[str, Player]:
    """Return the player of each side that the model was trained against. They are found once."""
    opponents = model.opponents
    if opponents.players is None:
        names = opponents.names
        opponents.players = {side: find_player(names[side], opponents.trust) for side in names}
        for name in opponents.changed():
            logger.warning("The opponent %s has changed since this model trained against it.", name)
    return opponents.players


def play_against_opponents(
    model: Model, pool: ArrayPool, deterministic: bool, seed: int
) -> Iterator[list[Episode]]:
    """Do as `play` does for a model that has opponents. The episodes are those of its own sides."""
    sides = pool.layout.sides
    require_sides(pool.layout, model.opponents.names)
    own = [side for side in sides if side not in model.opponents.names]
    seating = {agent: agent for side in own for agent in sides[side]}
    generator = np.random.default_rng(seeds.derive(seed, "actions"))
    actor = ModelPlayer("the model", model.policies, deterministic).seat_as(
        pool, seating, generator
    )
    for episodes in play_out(pool, [actor, *seat_all(pool, opponents_of(model), seed).values()]):
        yield [seen_by(episode, own, sides) for episode in episodes]
