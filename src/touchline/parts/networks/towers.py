"""The wiring of an actor or a critic: its input, then a memory if it has one, then its head.

These classes own no weights. Their network does, under the names that model files use.
"""

from typing import NamedTuple, Protocol

import torch
from torch import Tensor, nn

from touchline.base.errors import InputError
from touchline.parts.networks.encoders import Encoder
from touchline.parts.networks.layers import Mlp
from touchline.parts.networks.memory import Memory
from touchline.parts.networks.network import Team
from touchline.parts.networks.view import Tensors, View


class Trunk(NamedTuple):
    """A tower's work up to its head, which another tower may reuse."""

    encoded: Tensor  # the encoder's features, [row, width]
    recalled: Tensor  # what the head reads, [row, width]
    memory: Tensors  # the new memory, under the tower's name


class TowerInput(Protocol):
    """The first stage of a tower."""

    width: int

    def encode(self, view: View, actor: Trunk | None) -> tuple[Tensor, Tensor]:
        """Return the encoder's features, and the tower's input [row, self.width].

        `actor` is the actor's work on the same view, if that is at hand.
        """


class OwnObservation:
    """The agent's own observation, followed by its id if agents are told apart."""

    def __init__(self, encoder: Encoder, team: Team, is_the_actors: bool) -> None:
        self.width = encoder.width + team.n_ids
        self._encoder = encoder
        self._team = team
        self._is_the_actors = is_the_actors

    def encode(self, view: View, actor: Trunk | None) -> tuple[Tensor, Tensor]:
        if actor is not None and self._is_the_actors:
            encoded = actor.encoded
        else:
            encoded = self._encoder.forward(view.observations)
        if not self._team.has_ids:
            return encoded, encoded
        size = self._team.size
        ids = self._team.ids(encoded.device).repeat(encoded.shape[0] // size, 1)
        return encoded, torch.cat([encoded, ids], 1)


class GlobalState:
    """A central critic's input: the state, and beside it each agent's `own` if values differ."""

    def __init__(self, encoder: Encoder, team: Team, own: OwnObservation | None) -> None:
        self._encoder = encoder
        self._team = team
        self._own = None if team.has_one_value else own
        self.width = encoder.width + (0 if self._own is None else self._own.width)

    def encode(self, view: View, actor: Trunk | None) -> tuple[Tensor, Tensor]:
        state = self._encoder.forward(view.state)
        if self._own is None:
            return state, state
        for_each_agent = state[:, None].expand(-1, self._team.size, -1).flatten(0, 1)
        return state, torch.cat([for_each_agent, self._own.encode(view, actor)[1]], 1)


class ActorsMemory:
    """What the actor recalls, as the input of a critic that does not train it."""

    def __init__(self, actor: "Tower", width: int) -> None:
        self._actor = actor
        self.width = width

    def encode(self, view: View, actor: Trunk | None) -> tuple[Tensor, Tensor]:
        recalled = (actor or self._actor.trunk(view)).recalled.detach()
        return recalled, recalled


class Projected:
    """Another input, brought to the width of the actor's LSTM by one linear layer."""

    def __init__(self, source: TowerInput, layer: nn.Linear) -> None:
        self._source = source
        self._layer = layer
        self.width = layer.out_features

    def encode(self, view: View, actor: Trunk | None) -> tuple[Tensor, Tensor]:
        encoded, features = self._source.encode(view, actor)
        return encoded, self._layer(features)


class LastLayer:
    """The head of a tower whose hidden layers come before its memory."""

    def __init__(self, output: nn.Linear) -> None:
        self.output = output

    def hidden(self, features: Tensor) -> Tensor:
        return features

    def forward(self, features: Tensor) -> Tensor:
        return self.output.forward(features)


class Tower:
    """An actor or a critic. `name` is its key in a view's `memory` and `starts`."""

    def __init__(
        self, name: str, source: TowerInput, memory: Memory | None, head: Mlp | LastLayer
    ) -> None:
        self.name = name
        self.source = source
        self.memory = memory
        self.head = head

    @property
    def width(self) -> int:
        """The width of `hidden`."""
        return self.head.output.in_features

    def hidden(self, view: View) -> Tensor:
        """Return the last hidden layer, [row, self.width], on which to build a further head."""
        return self.head.hidden(self.trunk(view).recalled)

    def trunk(self, view: View, actor: Trunk | None = None) -> Trunk:
        """Run all but the head. A critic may reuse the `actor`'s work on the same view."""
        encoded, features = self.source.encode(view, actor)
        if self.memory is None:
            return Trunk(encoded, features, {})
        if self.name not in view.memory:
            raise InputError("A recurrent network needs its memory, which a `next_view` lacks.")
        starts = view.starts.get(self.name)
        recalled, memory = self.memory.run(features, view.memory[self.name], starts)
        return Trunk(encoded, recalled, {} if memory is None else {self.name: memory})

    def blank_memory(self, n_envs: int) -> Tensors:
        """Return the memory at an episode's start, [row, width] under the tower's name."""
        if self.memory is None:
            return {}
        return {self.name: torch.zeros(n_envs * self.memory.rows_per_env, self.memory.memory_width)}
