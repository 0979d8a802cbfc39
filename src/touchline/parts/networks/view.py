"""What a network is given, and the same as named columns of a batch."""

from collections.abc import Callable, Mapping
from types import MappingProxyType
from typing import NamedTuple

from torch import Tensor

Tensors = dict[str, Tensor]
"""Tensors by name."""

NOTHING: Mapping[str, Tensor] = MappingProxyType({})
MEMORY = "memory/"
_MAPPINGS = ("observations", "state", "starts", "memory")


class View(NamedTuple):
    """What a network sees. A row is one agent in one env step.

    Rows come env by env, with all of the group's agents. If there are more rows than memories,
    each env's steps follow each other.

    Attributes:
        observations: normalised and stacked, each [row, ...]. A plain Box is under "observation".
        action_masks: [row, option], true where an action is legal; None without masks.
        state: what a central critic sees, each [env step, ...].
        starts: for a recurrent "actor" and "critic", the rows that begin an episode, [row].
        memory: what each of them remembers, [row, width].
        alive: [row], the agents that are there, if the network `reads_alive`. None means all.
    """

    observations: Mapping[str, Tensor]
    action_masks: Tensor | None = None
    state: Mapping[str, Tensor] = NOTHING
    starts: Mapping[str, Tensor] = NOTHING
    memory: Mapping[str, Tensor] = NOTHING
    alive: Tensor | None = None

    def map(self, change: Callable[[Tensor], Tensor]) -> "View":
        """Return a view with `change` applied to each tensor."""
        return view_in({name: change(column) for name, column in self.columns().items()})

    def columns(self, prefix: str = "") -> Tensors:
        """Return the tensors under names that cannot clash with a batch's other columns."""
        columns = {
            f"{prefix}{part}/{key}": tensor
            for part in _MAPPINGS
            for key, tensor in getattr(self, part).items()
        }
        if self.action_masks is not None:
            columns[f"{prefix}action_masks"] = self.action_masks
        if self.alive is not None:
            columns[f"{prefix}alive"] = self.alive
        return columns


def view_in(columns: Mapping[str, Tensor], prefix: str = "") -> View:
    """Find the view among columns that `View.columns` named. Other columns are passed over."""
    parts: dict[str, Tensors] = {prefix + part: {} for part in _MAPPINGS}
    for name, column in columns.items():
        part, slash, key = name.partition("/")
        if slash and part in parts:
            parts[part][key] = column
    observations, state, starts, memory = parts.values()
    masks = columns.get(f"{prefix}action_masks")
    return View(observations, masks, state, starts, memory, columns.get(f"{prefix}alive"))
