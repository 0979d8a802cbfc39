"""Whether a model can play an env, and if not, what differs.

Each `in_...` function yields the differences as text, with the model's side first.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from touchline.base.errors import InputError
from touchline.envs.format.spaces import Leaves, is_nested, named_parts
from touchline.envs.format.step_format import Group, Layout

USUAL_LEAD = "The env does not fit the model"
_MOST_LISTED = 6


def refuse(differences: Iterable[str], lead: str = USUAL_LEAD) -> None:
    """Raise InputError if there are any differences."""
    distinct = list(dict.fromkeys(differences))
    if distinct:
        listed = _first_few(distinct, "; ")
        raise InputError(f"{lead}. What differs, with the model's side first: {listed}.")


def in_layouts(model: Layout, env: Layout) -> Iterator[str]:
    """Compare the agents, their groups, their spaces and their masks."""
    is_the_same_kind = model.is_team == env.is_team
    if not is_the_same_kind or sorted(_agents(model)) != sorted(_agents(env)):
        yield f"agents: {_describe_agents(model)} against {_describe_agents(env)}"
    elif _grouping(model) != _grouping(env):
        yield f"agents that share a policy: {_grouping(model)} against {_grouping(env)}"
    if not is_the_same_kind:
        return

    # Spaces are compared by agent, since other spaces may have split a group or joined two.
    group_in_env = {agent: group for group in env.groups.values() for agent in group.agents}
    for name, group in model.groups.items():
        whose = f"{name}'s " if len(model.groups) > 1 else ""
        for agent in group.agents:
            if agent in group_in_env:
                for difference in in_groups(group, group_in_env[agent]):
                    yield whose + difference


def in_observations(model: spaces.Space, env: spaces.Space) -> Iterator[str]:
    """Compare two observation spaces, but not their bounds, which the env's arguments may move."""
    in_model = Leaves(model).spaces
    in_env = Leaves(env).spaces
    for key in in_model | in_env:
        if key not in in_model or key not in in_env:
            yield f"{key}: {_describe(in_model.get(key))} against {_describe(in_env.get(key))}"
        elif difference := _in_arrays(in_model[key], in_env[key]):
            yield f"{key}: {difference}"


def in_order(model: spaces.Space, env: spaces.Space) -> Iterator[str]:
    """Compare the order of an observation's entries.

    A model finds entries by name, but a new network joins them in the env's order.
    """
    in_model = list(Leaves(model).spaces)
    in_env = list(Leaves(env).spaces)
    if in_model != in_env and set(in_model) == set(in_env):
        yield f"the order of the entries: {in_model} against {in_env}"


def in_actions(model: Any, env: Any, place: str = "") -> Iterator[str]:
    """Compare two action spaces, with their bounds and the order of their parts."""
    if is_nested(model) and _describe(model) == _describe(env):
        for (name, part), (_, other) in zip(named_parts(model), named_parts(env), strict=True):
            yield from in_actions(part, other, f"{place}[{name!r}]")
    elif difference := _in_arrays(model, env):
        yield f"actions{place}: {difference}"
    elif isinstance(model, spaces.Box) and not _have_the_same_bounds(model, env):
        whose = f"the bounds of actions{place}" if place else "the actions' bounds"
        yield f"{whose}: {_describe_bounds(model)} against {_describe_bounds(env)}"


def in_weights(model: Mapping[str, Any], built: Mapping[str, Any]) -> Iterator[str]:
    """Compare the shapes of a model's tensors with those of a network that is to take them."""
    stored = {name: tuple(tensor.shape) for name, tensor in model.items()}
    needed = {name: tuple(tensor.shape) for name, tensor in built.items()}
    for name in stored | needed:
        if stored.get(name) != needed.get(name):
            yield f"{name}: {stored.get(name, 'absent')} against {needed.get(name, 'absent')}"


def in_groups(model: Group, env: Group) -> Iterator[str]:
    """Compare what one agent of each group sees and does."""
    yield from in_observations(model.observation_space, env.observation_space)
    yield from in_actions(model.action_space, env.action_space)
    if model.masked and not env.masked:
        yield "action masks: used against absent"
    elif env.masked and not model.masked:
        yield "action masks: unused against present (action_masks: false turns them off)"


def _in_arrays(model: Any, env: Any) -> str | None:
    if isinstance(model, spaces.Box) and isinstance(env, spaces.Box):
        if model.shape != env.shape:
            return f"{model.shape} against {env.shape}"
        if model.dtype.kind != env.dtype.kind:
            return f"{model.dtype} against {env.dtype}"
    # The descriptions leave out the width of the integers, which changes no action.
    elif _describe(model) != _describe(env):
        return f"{_describe(model)} against {_describe(env)}"
    return None


def _have_the_same_bounds(model: spaces.Box, env: spaces.Box) -> bool:
    return np.allclose(model.low, env.low) and np.allclose(model.high, env.high)


def _agents(layout: Layout) -> list[str]:
    return [agent for group in layout.groups.values() for agent in group.agents]


def _grouping(layout: Layout) -> dict[str, list[str]]:
    return {name: list(group.agents) for name, group in layout.groups.items()}


def _describe(space: Any) -> str:
    if space is None:
        return "absent"
    if isinstance(space, spaces.Box):
        return str(space.shape)
    if isinstance(space, spaces.Dict):
        return f"a Dict of {list(space.spaces)}"
    if isinstance(space, spaces.Tuple):
        return f"a Tuple of {len(space)}"
    if isinstance(space, spaces.MultiBinary):
        return f"MultiBinary({', '.join(map(str, space.shape))})"
    start = f", start={space.start.tolist()}" if space.start.any() else ""
    if isinstance(space, spaces.Discrete):
        return f"Discrete({space.n}{start})"
    return f"MultiDiscrete({space.nvec.tolist()}{start})"


def _describe_bounds(box: spaces.Box) -> str:
    def describe_side(bound: np.ndarray) -> str:
        numbers = [f"{number:g}" for number in bound.flat]
        return numbers[0] if len(set(numbers)) == 1 else f"[{_first_few(numbers)}]"

    return f"{describe_side(box.low)} to {describe_side(box.high)}"


def _describe_agents(layout: Layout) -> str:
    if not layout.is_team:
        return "a single agent"
    agents = _agents(layout)
    return f"a team of {len(agents)} ({_first_few(agents)})"


def _first_few(items: Sequence[str], separator: str = ", ") -> str:
    listed = list(items[:_MOST_LISTED])
    if len(items) > _MOST_LISTED:
        listed.append(f"and {len(items) - _MOST_LISTED} more")
    return separator.join(listed)
