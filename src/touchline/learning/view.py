"""What a network is given, and the same as named columns of a rollout."""

from collections.abc import Callable, Mapping
from types import MappingProxyType
from typing import NamedTuple

from torch import Tensor

from touchline.learning.pipeline import Tensors

NOTHING: Mapping[str, Tensor] = MappingProxyType({})
MEMORY = "memory/"
_MAPPINGS = ("observations", "state", "starts", "memory")


class View(NamedTuple):
    """A row is one agent in one env step. Rows come env by env, with all of the group's agents."""

    observations: Mapping[str, Tensor]  # [row, ...]
    action_masks: Tensor | None = None  # [row, options]
    state: Mapping[str, Tensor] = NOTHING  # for a central critic, [env step, ...]
    # For a recurrent "actor" and "critic": the rows that begin an episode, and what they remember, [row, width].
    # If there are more rows than memories, each env's steps follow each other.
    starts: Mapping[str, Tensor] = NOTHING
    memory: Mapping[str, Tensor] = NOTHING

    def map(self, change: Callable[[Tensor], Tensor]) -> "View":
        return view_in({name: change(column) for name, column in self.columns().items()})

    def columns(self) -> Tensors:
        """Under names that cannot clash with other columns."""
        columns = {
            f"{part}/{key}": tensor
            for part in _MAPPINGS
            for key, tensor in getattr(self, part).items()
        }
        return (
            columns if self.action_masks is None else columns | {"action_masks": self.action_masks}
        )


def view_in(columns: Mapping[str, Tensor]) -> View:
    parts: dict[str, Tensors] = {part: {} for part in _MAPPINGS}
    for name, column in columns.items():
        part, slash, key = name.partition("/")
        if slash:
            parts[part][key] = column
    return View(action_masks=columns.get("action_masks"), **parts)
