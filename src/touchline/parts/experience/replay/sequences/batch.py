"""The batch that a replay of sequences gives."""

from torch import Tensor

from touchline.base.errors import InputError
from touchline.parts.experience.batch import Batch
from touchline.parts.networks.view import MEMORY, View, view_in

STATE = "state/"


class SequenceBatch(Batch):
    """A minibatch of a `SequenceReplay`. `part(name)` is a group's, and has the columns below.

    A sequence is consecutive frames of one env, so a step leads from a frame to the next. An
    episode's last observation is a frame too, from which no step is `counted`, and the next episode
    follows it. Each column is [sequence, frame, agent, ...].

    Attributes:
        actions: those taken at the frame, as the algorithm recorded them.
        rewards: what they brought. Agents that share a reward each have a copy.
        discounts: what the next frame's value counts for: gamma, or 0 after a termination.
        present: 1 for an agent that is there to act, or at a last frame to be bootstrapped from.
        counted: 1 for a step to learn from. A shared return runs on past an agent's death, so
            with a shared reward an absent agent's steps count too.
    """

    actions: Tensor
    rewards: Tensor
    discounts: Tensor
    present: Tensor
    counted: Tensor

    def part(self, name: str) -> "SequenceBatch":
        """Return a group's columns, with the global state."""
        state = {key: column for key, column in self.columns.items() if key.startswith(STATE)}
        return SequenceBatch(super().part(name).columns | state)

    def frames(self, start: int | None, stop: int | None) -> "SequenceBatch":
        """Return a slice of each sequence of a `part`. One that starts late has no memory."""
        self._require_part()
        columns = {}
        for key, column in self.columns.items():
            if not key.startswith(MEMORY):
                columns[key] = column[:, start:stop]
            elif not start:
                columns[key] = column
        return SequenceBatch(columns)

    @property
    def view(self) -> View:
        """What a network reads: [sequence x frame x agent, ...], and the first frames' memory."""
        self._require_part()
        rows = {}
        for key, column in self.columns.items():
            has_two_axes = key.startswith((STATE, MEMORY))
            rows[key] = column.flatten(0, 1 if has_two_axes else 2)
        return view_in(rows)

    @property
    def next_view(self) -> View:
        """The view of all frames but the first, for a network without memory."""
        return self.frames(1, None).view

    def _require_part(self) -> None:
        if "counted" not in self.columns:
            raise InputError("This batch holds all groups. Take one of them with part(name).")
