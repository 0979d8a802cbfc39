"""`touchline match`: every pair of some players, from both sides."""

import logging
import os
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from touchline.base import seeds
from touchline.base.errors import InputError
from touchline.envs.format.sides import Sides, Teams
from touchline.envs.format.step_format import Needs
from touchline.envs.pool.array_pool import ArrayPool, count_workers
from touchline.envs.recipe import EnvFactory, EnvRecipe
from touchline.envs.wrappers.time_limits import with_backstop
from touchline.interop.env_choice import EnvChoice, layout_of
from touchline.models.competition.duel import duel, play_half
from touchline.models.competition.games import seat_all
from touchline.models.competition.model_player import ModelPlayer
from touchline.models.competition.naming import find_player, load_player
from touchline.models.competition.players import FunctionPlayer, Player
from touchline.models.competition.ratings import Pair, rate
from touchline.models.competition.sides import are_alike, find_teams, two_sides
from touchline.models.model import Model
from touchline.models.playback import borrowing_generators, filming, require_whole
from touchline.parts.hardware import using_threads
from touchline.settings.players import is_stored, modules_of
from touchline.settings.teams import TeamsSetting

logger = logging.getLogger("touchline")


@dataclass(frozen=True)
class Match:
    """The results of a match.

    Attributes:
        env: the env's name.
        pairs: each pair's games, in the order in which the players were given. Each has `players`,
            the first one's `wins`, `draws`, `losses`, `score` and `interval`, and `returns`.
        ratings: each player's, from the best.
    """

    env: str
    pairs: list[Pair]
    ratings: dict[str, float]

    def to_data(self) -> dict[str, Any]:
        """Return the results as plain data, as `touchline match --json` prints them."""
        return vars(self) | {"pairs": [pair.to_data() for pair in self.pairs]}

    def __str__(self) -> str:
        sides = list(self.pairs[0].returns)
        rows = [["player", "against", "wins", "draws", "losses", "score", "95% interval"]]
        rows[0] += [f"returns as {side}" for side in sides]
        for pair in self.pairs:
            counts = map(str, (pair.wins, pair.draws, pair.losses))
            interval = "{:.1%} to {:.1%}".format(*pair.interval)
            returns = ("{:.2f} and {:.2f}".format(*pair.returns[side]) for side in sides)
            rows.append([*pair.players, *counts, f"{pair.score:.1%}", interval, *returns])
        ratings = [[name, f"{rating:.1f}"] for name, rating in self.ratings.items()]
        title = f"{self.env}: {self.pairs[0].games} games for each pair, half from each side"
        if self.pairs[0].by_returns:
            title += ".\nThe sides are unlike, so a game goes to whoever earned more on that side"
        tables = [_table(rows, names=2), _table([["player", "rating"], *ratings], names=1)]
        return "\n\n".join([f"{title}.", *tables])


def match(
    players: Iterable[Any],
    env: str | EnvFactory | None = None,
    games: int = 100,
    seed: int = 0,
    *,
    env_kwargs: Mapping[str, Any] | None = None,
    teams: Mapping[str, Any] | None = None,
    deterministic: bool = False,
    n_envs: int = 8,
    video: str | os.PathLike[str] | None = None,
    trust: str | Iterable[str] = (),
    gym_packages: Sequence[str] = (),
) -> Match:
    """Play every pair of players from both sides, as `touchline match` does.

    The models and the global random generators are left as they were.

    Args:
        players: two or more. Each is "random", "builtin", "module:function", a function, a
            `Model`, a `Run`, or the path of a run folder or a model file.
        env: an id or a function. It takes the place of the first model's env, under its wrappers.
        games: for each pair, half from each side.
        seed: for the envs and for sampled actions. All pairs play from the same starts.
        env_kwargs: arguments for the env, on top of the first model's.
        teams: the two sides, as the setting of that name. Unset, they are the first model's.
        deterministic: models take their likeliest actions, so that games may well repeat.
        n_envs: the envs that share the games.
        video: an .mp4 or .gif file, for a game of the first two players from each side.
        trust: the modules of your own that stored players may import.
        gym_packages: modules to import before the env is looked up.
    """
    choice = replace(EnvChoice.checked(env, env_kwargs), packages=tuple(gym_packages))
    require_whole("games", games, least=2)
    require_whole("n_envs", n_envs, least=1)
    require_whole("seed", seed, least=0)
    given = [players] if isinstance(players, str | os.PathLike | Model) else list(players)
    if len(given) < 2:
        raise InputError("A match needs two players or more.")
    trusted = [*([trust] if isinstance(trust, str) else trust), *gym_packages]
    seed = seeds.for_evaluation(int(seed))

    with borrowing_generators(seed), using_threads(1):
        entrants, models = _enter(given, trusted, deterministic)
        recipe = _recipe_for(models, choice)
        needs = Needs(allows_absence=True, sides=Sides(_teams_for(teams, models, recipe)))
        n_envs = min(int(n_envs), (int(games) + 1) // 2)
        make_env = with_backstop(recipe.factory())
        with ArrayPool(make_env, n_envs, seed, count_workers(recipe, n_envs), needs) as pool:
            sides = two_sides(pool.layout, "A match")
            for player in entrants:  # so that a misfit is refused before any game
                seat_all(pool, dict.fromkeys(sides, player), seed)
            if video is not None:
                _film(entrants[0], entrants[1], recipe, needs, Path(video), seed)
            is_even = are_alike(pool.layout)
            played = [
                duel(pool, player, rival, int(games), seed, is_even)
                for player, rival in combinations(entrants, 2)
            ]
    pairs = [pair for pair in played if pair is not None]
    ratings = sorted(rate(pairs).items(), key=lambda entry: -entry[1])
    return Match(recipe.name, pairs, dict(ratings))


def _enter(
    given: list[Any], trust: list[str], deterministic: bool
) -> tuple[list[Player], dict[str, Model]]:
    """Return the players, each with a name of its own, and the models among them by name."""
    players = []
    models = {}
    namesakes: Counter[str] = Counter()
    for entry in given:
        name = _name_of(entry)
        namesakes[name] += 1
        name = name if namesakes[name] == 1 else f"{name} ({namesakes[name]})"
        model = entry if callable(entry) else getattr(entry, "model", entry)
        if isinstance(model, os.PathLike) or (isinstance(model, str) and is_stored(model)):
            model = load_player(Path(model), trust)
        player: Player
        if isinstance(model, Model):
            models[name] = model
            player = ModelPlayer(name, model.policies, deterministic)
        elif isinstance(entry, str):
            player = find_player(
                entry, [*trust, *modules_of([entry])]
            )  # the user has just named it
            player.name = name
        else:
            player = FunctionPlayer(name, entry)
        players.append(player)
    return players, models


def _name_of(entry: Any) -> str:
    if isinstance(entry, str | os.PathLike):
        return os.fspath(entry)
    if isinstance(entry, Model):
        return f"{entry.algo} at step {entry.steps:,}"
    if callable(entry):
        return str(getattr(entry, "__name__", type(entry).__name__))
    raise InputError(
        "A player is random, builtin, module:function, a function, a Model, a Run or a path, "
        f"and not a {type(entry).__name__}."
    )


def _recipe_for(models: dict[str, Model], choice: EnvChoice) -> EnvRecipe:
    """Return the env of the match, and warn of models that were trained with it made otherwise."""
    recipes = {
        name: model.recipe_with(choice)
        for name, model in models.items()
        if model.agents is not None
    }
    if not recipes:
        if choice.source is None:
            raise InputError("Name the match's env, as none of its players is a team's model.")
        recipe = choice.applied_to(EnvRecipe(choice.source, for_teams=True))
        return recipe.with_all_sides()
    (first, recipe), *others = ((name, each.with_all_sides()) for name, each in recipes.items())
    for name, own in others:
        if (own.name, own.kwargs, own.wrappers) != (recipe.name, recipe.kwargs, recipe.wrappers):
            logger.warning(
                "%s was trained with another env, env_kwargs or wrappers than %s, whose are used.",
                name,
                first,
            )
    return replace(recipe, for_teams=True)


def _teams_for(given: Any, models: dict[str, Model], recipe: EnvRecipe) -> Teams:
    layout = layout_of(recipe, Needs(allows_absence=True))
    agents = [agent for group in layout.groups.values() for agent in group.agents]
    if given is not None:
        try:
            teams: Teams = TypeAdapter(TeamsSetting).validate_python(given)
        except ValidationError as error:
            reason = error.errors()[0]["msg"].removeprefix("Value error, ")
            raise InputError(f"teams: {reason}.") from None
        Sides(teams).require_names_known(agents)
        return teams
    for model in models.values():
        sides = model.needs.sides
        if sides.teams and all(map(sides.of, agents)):
            return sides.teams
    return find_teams(layout, (), "A match")


def _film(
    player: Player, rival: Player, recipe: EnvRecipe, needs: Needs, output: Path, seed: int
) -> None:
    """Film a game from each side. The caption has each player's return so far."""
    names: dict[str, str] = {}  # of the players, by side
    caption = partial(_caption, names, needs.sides)
    with filming(recipe, output, seed, needs, caption) as pool:
        for side in pool.layout.sides:
            names |= {
                each: player.name if each == side else rival.name for each in pool.layout.sides
            }
            play_half(pool, player, side, rival, 1, seed)


def _caption(names: Mapping[str, str], sides: Sides, returns: Mapping[str, float]) -> str:
    parts = []
    for side, name in names.items():
        own = [earned for agent, earned in returns.items() if sides.of(agent) == side]
        parts.append(f"{Path(name).stem[-12:]} {round(sum(own) / max(len(own), 1), 2):g}")
    return " : ".join(parts)


def _table(rows: list[list[str]], names: int) -> str:
    """Line up the columns. The first `names` go to the left, and the numbers to the right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    aligns = [str.ljust] * names + [str.rjust] * (len(widths) - names)
    return "\n".join(
        "  ".join(
            align(cell, width) for align, cell, width in zip(aligns, row, widths, strict=True)
        )
        for row in rows
    )
