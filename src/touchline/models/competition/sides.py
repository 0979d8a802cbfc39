"""The sides of a contest, and an episode as some of them see it."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import replace
from statistics import fmean

from touchline.base.errors import InputError, did_you_mean
from touchline.envs.format.sides import Teams, role_of
from touchline.envs.format.step_format import Episode, Group, Layout
from touchline.settings.teams import is_name_of_a_side


def find_teams(layout: Layout, named: Collection[str], subject: str) -> Teams:
    """Return the sides of an env for which none are declared.

    Each role is a side, but an agent that is `named` is one by itself. So is each of two agents of
    one role, as `player_0` and `player_1` are. `subject` is what needs the sides.
    """
    if not layout.is_team:
        raise InputError(f"{subject} needs an env with several sides, and this one has one agent.")
    agents = [agent for group in layout.groups.values() for agent in group.agents]
    are_a_pair = len(agents) == 2 and role_of(agents[0]) == role_of(agents[1])
    teams: dict[str, tuple[str, ...]] = {}
    for agent in agents:
        side = agent if are_a_pair or agent in named else role_of(agent)
        if not is_name_of_a_side(side):
            raise InputError(f"{subject}: {side!r} cannot name a side. Declare them with teams.")
        teams[side] = (*teams.get(side, ()), agent)
    # A role stands for itself, so that a model's sides also hold in a larger env.
    return {side: members if side in agents else (side,) for side, members in teams.items()}


def require_sides(layout: Layout, named: Iterable[str]) -> None:
    """Refuse opponents for sides that the env lacks, or for all of its sides."""
    sides = list(layout.sides)
    for side in named:
        if side not in sides:
            raise InputError(
                f"opponents: the env has no side '{side}'. Its sides are {', '.join(sides)}."
                f"{did_you_mean(side, sides)}"
            )
    if set(sides) <= set(named):
        raise InputError("opponents: every side has one, so nobody is left to learn.")


def two_sides(layout: Layout, subject: str) -> tuple[str, str]:
    """Return the env's two sides, and refuse any other number. `subject` is what needs two."""
    sides = list(layout.sides) if layout.is_team else []
    if len(sides) != 2:
        found = f"{len(sides)} ({', '.join(sides)})" if sides else "one agent"
        raise InputError(
            f"{subject} needs two sides, and this env has {found}. "
            "Declare them with teams, as in {red: [player_0, player_1], blue: [player_2]}."
        )
    return sides[0], sides[1]


def groups_of(layout: Layout, side: str) -> dict[str, Group]:
    """Return, by name, the groups that have agents of a side."""
    return {name: group for name, group in layout.groups.items() if side in group.sides}


def are_alike(layout: Layout) -> bool:
    """Tell whether all sides have as many agents, with the same spaces in the same order."""
    group_of = {agent: group for group in layout.groups.values() for agent in group.agents}

    def spaces_of(agent: str) -> tuple[object, ...]:
        group = group_of[agent]
        return group.observation_space, group.action_space, group.masked

    first, *others = ([*map(spaces_of, agents)] for agents in layout.sides.values())
    return all(other == first for other in others)


def return_of(episode: Episode, side: str) -> float:
    """Return the mean return of a side's agents, which is 0 if none took part."""
    return (episode.by_side or {}).get(side, 0.0)


def points_of(episode: Episode, side: str) -> float:
    """Return 1 if the side won, 0 if another did, and 0.5 if none did or all did."""
    has_won = episode.was_won_by(side)
    has_lost = any(won for other, won in (episode.wins or {}).items() if other != side)
    return 0.5 if has_won == has_lost else float(has_won)


def points_by_return(own: float, other: float) -> float:
    """Return 1 if the `own` return is the higher, 0 if it is the lower, and else 0.5."""
    return 0.5 if abs(own - other) < 1e-9 else float(own > other)


def seen_by(
    episode: Episode, own: Collection[str], sides: Mapping[str, Collection[str]]
) -> Episode:
    """Return the episode of the `own` sides alone. `sides` has all of them, with their agents."""
    others = {agent for side, agents in sides.items() if side not in own for agent in agents}
    hidden = others | set(map(role_of, others))
    by_side = {side: mean for side, mean in (episode.by_side or {}).items() if side in own}
    by_role = {role: mean for role, mean in (episode.by_role or {}).items() if role not in hidden}
    sizes = [len(sides[side]) for side in by_side]
    wins = {side: episode.was_won_by(side) for side in own}
    info = episode.info and {
        key: each for key, each in episode.info.items() if str(key) not in others
    }
    return replace(
        episode,
        reward=fmean(by_side.values(), sizes) if by_side else 0.0,
        success=all(wins.values()),
        by_role=by_role if len(by_role) > 1 else None,
        by_side=by_side if len(own) > 1 else None,
        wins=wins,
        info=info,
        opponents=sorted(others),
    )


def seen_from_either(episode: Episode, side: str, layout: Layout, is_even: bool) -> Episode:
    """Return the episode of a player that takes either side, and took `side` in it.

    Where the sides are `is_even`, as when they are alike, all its episodes count as the first's.
    Otherwise each has its own mean, and a higher return than the other side's is no win.
    """
    seen = replace(seen_by(episode, [side], layout.sides), by_role=None)
    if is_even:
        first = next(iter(layout.sides))
        return replace(seen, wins={first: episode.was_won_by(side)})
    success = None if episode.success is None else seen.success
    return replace(seen, by_side={side: seen.reward}, success=success, wins=None)
