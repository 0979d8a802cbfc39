"""Recurrent layers over rows of several episodes. Memory is wiped wherever an episode starts."""

from typing import Any, Protocol, Self

import torch
from torch import Tensor, nn

from touchline.parts.networks.layers import Mlp, layer_norm_for


class Memory(Protocol):
    """What a tower asks of a recurrent part."""

    memory_width: int
    rows_per_env: int

    def run(
        self, features: Tensor, memory: Tensor, starts: Tensor | None
    ) -> tuple[Tensor, Tensor | None]:
        """Return the outputs [row, outputs] and the new memory, which acting needs.

        `features` is [row, inputs] and `starts` is [row], with rows in the order env, time,
        agent. `memory` is [env x agent, memory_width].
        """


def _wiped(memory: Tensor, starts: Tensor | None) -> Tensor:
    return memory if starts is None else memory * ~starts[:, None]


class Gru(nn.GRUCell):
    """A GRU, as a `Memory`."""

    def __init__(self, inputs: int, width: int, rows_per_env: int = 1) -> None:
        super().__init__(inputs, width)
        self.memory_width = width
        self.rows_per_env = rows_per_env

    def run(self, features: Tensor, memory: Tensor, starts: Tensor | None) -> tuple[Tensor, Tensor]:
        """Map features [env x time x agent, inputs] and memory [env x agent, width] to the same."""
        if features.shape[0] == memory.shape[0]:
            memory = self.forward(features, _wiped(memory, starts))
            return memory, memory
        n_envs = len(memory) // self.rows_per_env

        def by_time(rows: Tensor) -> tuple[Tensor, ...]:
            width = rows.shape[1]
            grid = rows.view(n_envs, -1, self.rows_per_env, width)
            return grid.transpose(0, 1).reshape(-1, len(memory), width).unbind()

        steps = by_time(features)
        kept = [None] * len(steps) if starts is None else by_time((~starts).float()[:, None])
        outputs = []
        for step, keep in zip(steps, kept, strict=True):
            memory = self.forward(step, memory if keep is None else memory * keep)
            outputs.append(memory.view(n_envs, -1, self.hidden_size))
        return torch.stack(outputs, 1).view(-1, self.hidden_size), memory


class GruMlp(Mlp):
    """MAPPO's recurrent network: hidden layers, a GRU, and an output layer.

    As a `Memory` it runs all but the output layer. The other arguments are `Mlp`'s.
    """

    def __init__(
        self,
        widths: list[int],
        activation_fn: str,
        gru_width: int,
        rows_per_env: int,
        **norms: bool,
    ) -> None:
        super().__init__(widths, activation_fn, output_reads=gru_width, **norms)
        self.gru = Gru(widths[-2], gru_width, rows_per_env)
        self.gru_norm = layer_norm_for(gru_width, norms.get("layer_norm", False))
        self.memory_width = gru_width
        self.rows_per_env = rows_per_env

    def run(self, features: Tensor, memory: Tensor, starts: Tensor | None) -> tuple[Tensor, Tensor]:
        """Map features [row, widths[0]] to what the output layer reads, and the new memory."""
        features, memory = self.gru.run(self.hidden(features), memory, starts)
        if self.gru_norm is not None:
            features = self.gru_norm.forward(features)
        return features, memory


class Lstm(nn.LSTM):
    """An LSTM, as a `Memory`. A row's memory is each layer's output, and then each layer's cell."""

    def __init__(self, inputs: int, width: int, layers: int = 1, rows_per_env: int = 1) -> None:
        super().__init__(inputs, width, layers)
        self.memory_width = 2 * layers * width
        self.rows_per_env = rows_per_env

    def train(self, mode: bool = True) -> Self:
        """Stay in training mode, outside which cuDNN gives no gradients. Nothing else differs."""
        return super().train(True)

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Lay a copy's weights end to end again, as cuDNN wants them."""
        super().__setstate__(state)
        self.flatten_parameters()

    def run(
        self, features: Tensor, memory: Tensor, starts: Tensor | None
    ) -> tuple[Tensor, Tensor | None]:
        """Map features [env x time x agent, inputs] to outputs [row, width].

        Only single steps give a new memory [env x agent, memory_width], as only acting needs it.
        """
        if features.shape[0] == memory.shape[0]:
            return self._run_step(features, _wiped(memory, starts))
        assert starts is not None
        rows = torch.arange(len(features), device=features.device)
        grid = rows.view(len(memory) // self.rows_per_env, -1, self.rows_per_env)
        sequences = grid.transpose(1, 2).flatten(0, 1)
        return self._run_episodes(features, memory, starts, sequences), None

    def _run_step(self, features: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        earlier = memory.split(self.hidden_size, 1)
        outputs = []
        cells = []
        for layer, weights in enumerate(self.all_weights):
            state = (earlier[layer], earlier[self.num_layers + layer])
            features, cell = torch.lstm_cell(features, state, *weights)
            outputs.append(features)
            cells.append(cell)
        return features, torch.cat(outputs + cells, 1)

    def _run_episodes(
        self, features: Tensor, memory: Tensor, starts: Tensor, sequences: Tensor
    ) -> Tensor:
        """Cut the `sequences` of rows, [sequence, time], at episode starts, and run all pieces.

        One padded call is much quicker than a call for each step.
        """
        cuts = starts[sequences]
        memory = memory * ~cuts[:, :1]
        cuts[:, 0] = True
        piece_of = cuts.flatten().cumsum(0) - 1
        piece_starts = cuts.flatten().nonzero()[:, 0]
        time_of = torch.arange(len(piece_of), device=cuts.device) - piece_starts[piece_of]
        pieces = len(piece_starts)
        longest = int(time_of.max()) + 1

        # Where each row lies in the padded [time, piece] grid.
        places = torch.empty_like(piece_of)
        places.index_copy_(0, sequences.flatten(), time_of * pieces + piece_of)
        padded = features.new_zeros(longest * pieces, self.input_size)
        padded = padded.index_copy(0, places, features).view(longest, pieces, -1)

        # A sequence's first piece goes on from its memory, and the others from zeros.
        first = memory.new_zeros(pieces, self.memory_width)
        first.index_copy_(0, piece_of.view_as(cuts)[:, 0], memory)
        outputs, cells = first.view(pieces, 2, self.num_layers, -1).permute(1, 2, 0, 3).contiguous()
        return self.forward(padded, (outputs, cells))[0].flatten(0, 1).index_select(0, places)
