"""The channel by which a pool hands on its envs' infos. Nothing is copied or sent until it is asked for."""

from collections.abc import Iterable, Mapping
from copy import deepcopy
from typing import Any, NamedTuple

import numpy as np

Info = dict[Any, Any]  # a team's has an info for each agent, by name
Keys = frozenset[str] | bool  # these entries of an info, or all of them, or no info at all


class InfoRequest(NamedTuple):
    """What a slice is to put in its report."""

    steps: Keys = False
    episodes: Keys = False


class InfoChannel:
    """Any number of readers may ask, between any two steps. Each gets at least what it asked for.

    `latest` has what each env's `step()` returned, so where an episode ended it is that episode's
    last info. It is None for an env that took no step, as after its worker was lost.
    """

    def __init__(self) -> None:
        self.request: InfoRequest | None = None
        self.latest: list[Info | None] = []

    def ask_for_steps(self, keys: Iterable[str] | None = None) -> None:
        """Fill `latest` at each step, with whole infos or with those of `keys` that they have."""
        request = self.request or InfoRequest()
        self.request = request._replace(steps=_widened(request.steps, keys))

    def ask_for_episodes(self, keys: Iterable[str] | None = None) -> None:
        """Give each scored `Episode` its last `info`, whole or with those of `keys` that it has."""
        request = self.request or InfoRequest()
        self.request = request._replace(episodes=_widened(request.episodes, keys))


def _widened(before: Keys, keys: Iterable[str] | None) -> Keys:
    if keys is None or before is True:
        return True
    return frozenset(keys).union(before or ())


def selected(info: Mapping[Any, Any], keys: Keys, is_team: bool) -> Info:
    """A copy of what was asked for, since an env may reuse one dict for ever."""
    if isinstance(keys, bool):
        return copied(dict(info))
    if is_team:
        agents = {agent: own for agent, own in info.items() if isinstance(own, Mapping)}
        return {agent: selected(own, keys, False) for agent, own in agents.items()}
    return copied({key: value for key, value in info.items() if key in keys})


def copied(value: Any) -> Any:
    """`deepcopy`, with short cuts for what infos mostly hold."""
    if type(value) in (int, float, bool, str):
        return value
    if type(value) is dict:
        return {key: copied(item) for key, item in value.items()}
    return value.copy() if type(value) is np.ndarray and value.dtype != object else deepcopy(value)
