"""What a slice asks of a library's batch of envs.

Libraries differ in when they reset an env. A `Batch` hides that: its `step` shows where each action
led, and its `restart` then gives the first observations of the envs that have ended.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import numpy as np

from touchline.envs.format.infos import Info
from touchline.envs.format.step_format import Groups

# An observation's arrays by their flat keys, each [env, ...]. Tensors may stand for them.
Arrays = dict[str, Any]
InfoOf = Callable[[int], Info]  # from an env's index in its batch to its info


class Seen(NamedTuple):
    """What the agents of some envs see. The arrays are checked, and may be the library's own.

    Attributes:
        observations: Each agent's arrays.
        info_of: Builds an env's info, which for thousands of envs is too slow to do unasked.
        masks: The action masks [env, option], if there are any.
    """

    observations: dict[str, Arrays]
    info_of: InfoOf
    masks: np.ndarray | None = None


class Step(NamedTuple):
    """The outcome of a step in every env of a batch. All agents of an env end together.

    Attributes:
        seen: Where the actions led. In an env that has ended, that is its last observation.
        rewards: [env, agent], to learn from.
        scores: [env, agent], the rewards before any scaling or clipping.
        terminated: [env].
        truncated: [env].
        lost_life: [env], the endings after which a scored game goes on, if there can be any.
    """

    seen: Seen
    rewards: np.ndarray
    scores: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray
    lost_life: np.ndarray | None = None


class Batch(Protocol):
    """Some envs that are stepped at once.

    Attributes:
        size: The number of envs.
        agents: A group of one for each agent, which has its spaces.
        is_team: Whether infos are dicts by agent.
        restarts_any: Whether `restart` also takes envs whose episodes have not ended.
        restarts_late: Whether `restart` may return None.
        fps: The frames that a second of play has, if that is known.
    """

    size: int
    agents: Groups
    is_team: bool = False
    restarts_any: bool = True
    restarts_late: bool = False
    fps: float | None = None

    def keep_tensors(self) -> None:
        """Leave observations on the GPU from now on, if they come from one."""
        return  # most batches are on the host

    def reset(self, seed: int | None) -> Seen:
        """Start a new episode in every env."""

    def step(self, actions: dict[str, Any]) -> Step:
        """Step every env on each agent's actions [env, ...], which the batch may keep.

        Dict and Tuple actions are nested as their space is, with the env axis in each part.
        """

    def restart(self, envs: np.ndarray) -> Seen | None:
        """Start new episodes in the envs with these indices, and return only their rows.

        None means that these envs spend the next step on their reset, and ignore its actions.
        """

    def draw(self) -> list[Any]:
        """Return each env's picture."""

    def has(self, name: str) -> bool:
        """Say whether the envs have the attribute `name`."""

    def get(self, name: str) -> Any:
        """Return an attribute that the envs have."""

    def call(self, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Any]:
        """Call a method once or read an attribute, and return that answer for each env."""
        found = self.get(name)
        return [found(*args, **kwargs) if callable(found) else found] * self.size

    def snapshot(self) -> Any:
        """Return the state of all envs as plain data and arrays, or None if it cannot be had."""
        return None

    def restore(self, snapshot: Any) -> None:
        """Go back to what `snapshot` returned."""
        raise TypeError("This batch takes no snapshots.")

    def close(self) -> None:
        """Release whatever the envs hold."""
