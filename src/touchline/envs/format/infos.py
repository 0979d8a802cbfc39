"""The channel by which a pool hands on its envs' infos.

Nothing is copied, or sent from a worker, until a reader asks for it.
"""

from collections.abc import Iterable, Mapping
from copy import deepcopy
from typing import Any, NamedTuple

import numpy as np

# A team's info has an info for each agent, by name.
Info = dict[Any, Any]
# A selection is some keys of an info, or True for all of them, or False for no info at all.
Selection = frozenset[str] | bool

# Dicts inside an info are walked to this depth. Deeper ones go whole, as one may hold itself.
DEEPEST_WALK = 2
_IMMUTABLE = (int, float, bool, str)


class InfoRequest(NamedTuple):
    """The infos that a slice is to put in its report.

    Attributes:
        steps: What `Report.step_infos` is to hold of each step's info.
        episodes: What `Episode.info` is to hold of an episode's last info.
        gym_style: Whether to fill `Report.infos`, as `Pool.step` returns them.
    """

    steps: Selection = False
    episodes: Selection = False
    gym_style: bool = False


class InfoChannel:
    """Collects readers' requests for infos, and holds those of the latest step.

    Any number of readers may ask, between any two steps. Each gets at least what it asked for.

    Attributes:
        request: All that has been asked for, or None if nothing has.
        latest: The info that each env's `step()` returned. Where an episode ended, it is that
            episode's last. It is None for an env that took no step, as after its worker was lost.
    """

    def __init__(self) -> None:
        self.request: InfoRequest | None = None
        self.latest: list[Info | None] = []

    def ask_for_steps(self, keys: Iterable[str] | None = None) -> None:
        """Fill `latest` at each step, with whole infos or with those of `keys` that they have."""
        request = self.request or InfoRequest()
        self.request = request._replace(steps=_widen(request.steps, keys))

    def ask_for_episodes(self, keys: Iterable[str] | None = None) -> None:
        """Give each scored `Episode` its last `info`, whole or with those of `keys` that it has."""
        request = self.request or InfoRequest()
        self.request = request._replace(episodes=_widen(request.episodes, keys))

    def ask_for_gym_style(self) -> None:
        """Fill `Report.infos` at each step."""
        request = self.request or InfoRequest()
        self.request = request._replace(gym_style=True)


def select_info(info: Mapping[Any, Any], selection: Selection, is_team: bool) -> Info:
    """Copy the selected entries of an info, since an env may reuse one dict for ever.

    For a team, the keys are looked for in each agent's info, and beside the agents.
    """
    if isinstance(selection, bool):
        return copy_info(info)
    selected = {}
    for key, value in info.items():
        if key in selection:
            selected[key] = _copy_value(value)
        elif is_team and isinstance(value, Mapping):
            selected[key] = select_info(value, selection, is_team=False)
    return selected


def copy_info(info: Mapping[Any, Any], depth: int = 0) -> Info:
    """Copy an info deeply. An entry that cannot be copied, such as a lock, gets a stand-in."""
    return {key: _copy_value(value, depth) for key, value in info.items()}


def stand_in(value: Any) -> str:
    """Return the text that takes the place of an entry which cannot be copied or sent."""
    return f"<{type(value).__name__} that cannot be copied>"


def _copy_value(value: Any, depth: int = 0) -> Any:
    # Infos mostly hold numbers, dicts and arrays, for which deepcopy is slow.
    if type(value) in _IMMUTABLE:
        return value
    if type(value) is dict and depth < DEEPEST_WALK:
        return copy_info(value, depth + 1)
    if type(value) is np.ndarray and value.dtype != object:
        return value.copy()
    try:
        return deepcopy(value)
    except Exception:  # an entry that nobody reads must not stop a run
        return stand_in(value)


def _widen(selection: Selection, keys: Iterable[str] | None) -> Selection:
    if keys is None or selection is True:
        return True
    if selection is False:
        return frozenset(keys)
    return selection.union(keys)
