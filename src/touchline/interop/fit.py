"""Whether a model can play an env, and if not, what differs, with the model's side first."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from touchline.base.errors import InputError
from touchline.envs.format.spaces import Leaves
from touchline.envs.format.step_format import Group, Layout

_MOST_LISTED = 6


def refuse(differences: Iterable[str], lead: str = "The env does not fit the model") -> None:
    """Raises InputError if there are any differences."""
    if found := list(dict.fromkeys(differences)):
        listed = _some(found, "; ")
        raise InputError(f"{lead}. What differs, with the model's side first: {listed}.")


def in_layouts(model: Layout, env: Layout) -> Iterator[str]:
    if model.is_team != env.is_team or sorted(_agents(model)) != sorted(_agents(env)):
        yield f"agents: {_players(model)} against {_players(env)}"
    elif _grouping(model) != _grouping(env):
        yield f"agents that share a policy: {_grouping(model)} against {_grouping(env)}"
    if model.is_team != env.is_team:
        return
    # By agent, since other spaces may have split a group or joined two.
    in_env = {agent: group for group in env.groups.values() for agent in group.agents}
    for name, group in model.groups.items():
        whose = f"{name}'s " if len(model.groups) > 1 else ""
        for agent in group.agents:
            if agent in in_env:
                yield from (whose + difference for difference in _in_groups(group, in_env[agent]))


def in_observations(model: spaces.Space, env: spaces.Space) -> Iterator[str]:
    """Bounds are left out, as they may change with the env's arguments."""
    ours, theirs = Leaves(model).spaces, Leaves(env).spaces
    for key in ours | theirs:
        if key not in ours or key not in theirs:
            yield f"{key}: {_brief(ours.get(key))} against {_brief(theirs.get(key))}"
        elif difference := _in_arrays(ours[key], theirs[key]):
            yield f"{key}: {difference}"


def in_order(model: spaces.Space, env: spaces.Space) -> Iterator[str]:
    """A model finds entries by name, but a new network joins them in the env's order."""
    ours, theirs = list(Leaves(model).spaces), list(Leaves(env).spaces)
    if ours != theirs and set(ours) == set(theirs):
        yield f"the order of the entries: {ours} against {theirs}"


def in_actions(model: Any, env: Any) -> Iterator[str]:
    if difference := _in_arrays(model, env):
        yield f"actions: {difference}"
    elif isinstance(model, spaces.Box) and not _have_the_same_bounds(model, env):
        yield f"the actions' bounds: {_bounds(model)} against {_bounds(env)}"


def in_weights(model: Mapping[str, Any], built: Mapping[str, Any]) -> Iterator[str]:
    """Between a model's tensors and those of a network that is to take them."""
    ours = {name: tuple(tensor.shape) for name, tensor in model.items()}
    theirs = {name: tuple(tensor.shape) for name, tensor in built.items()}
    for name in ours | theirs:
        if ours.get(name) != theirs.get(name):
            yield f"{name}: {ours.get(name, 'absent')} against {theirs.get(name, 'absent')}"


def _in_groups(model: Group, env: Group) -> Iterator[str]:
    yield from in_observations(model.observation_space, env.observation_space)
    yield from in_actions(model.action_space, env.action_space)
    if model.masked != env.masked:
        sides = "used against absent" if model.masked else "unused against present"
        advice = "" if model.masked else " (action_masks: false turns them off)"
        yield f"action masks: {sides}{advice}"


def _in_arrays(model: Any, env: Any) -> str | None:
    if isinstance(model, spaces.Box) and isinstance(env, spaces.Box):
        if model.shape != env.shape:
            return f"{model.shape} against {env.shape}"
        return None if model.dtype.kind == env.dtype.kind else f"{model.dtype} against {env.dtype}"
    # As text, since that leaves out the width of the integers, which changes no action.
    return None if _brief(model) == _brief(env) else f"{_brief(model)} against {_brief(env)}"


def _brief(space: Any) -> str:
    if space is None:
        return "absent"
    if isinstance(space, spaces.Box):
        return str(space.shape)
    if isinstance(space, spaces.MultiBinary):
        return f"MultiBinary({', '.join(map(str, space.shape))})"
    start = f", start={space.start.tolist()}" if space.start.any() else ""
    if isinstance(space, spaces.Discrete):
        return f"Discrete({space.n}{start})"
    return f"MultiDiscrete({space.nvec.tolist()}{start})"


def _have_the_same_bounds(model: spaces.Box, env: spaces.Box) -> bool:
    return np.allclose(model.low, env.low) and np.allclose(model.high, env.high)


def _bounds(box: spaces.Box) -> str:
    def side(bound: np.ndarray) -> str:
        numbers = [f"{number:g}" for number in bound.flat]
        return numbers[0] if len(set(numbers)) == 1 else f"[{_some(numbers)}]"

    return f"{side(box.low)} to {side(box.high)}"


def _agents(layout: Layout) -> list[str]:
    return [agent for group in layout.groups.values() for agent in group.agents]


def _players(layout: Layout) -> str:
    agents = _agents(layout)
    return f"a team of {len(agents)} ({_some(agents)})" if layout.is_team else "a single agent"


def _grouping(layout: Layout) -> dict[str, list[str]]:
    return {name: list(group.agents) for name, group in layout.groups.items()}


def _some(items: Sequence[str], separator: str = ", ") -> str:
    more = [f"and {len(items) - _MOST_LISTED} more"] if len(items) > _MOST_LISTED else []
    return separator.join([*items[:_MOST_LISTED], *more])
