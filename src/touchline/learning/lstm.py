"""An LSTM over rows of several episodes, whose memory is wiped wherever one starts."""

from typing import Any, Self

import torch
from torch import Tensor, nn


class Lstm(nn.LSTM):
    """A row's memory is one vector: each layer's output, and then each layer's cell."""

    def __init__(self, inputs: int, width: int, layers: int, rows_per_env: int) -> None:
        super().__init__(inputs, width, layers)
        self.memory_width = 2 * layers * width
        self._rows_per_env = rows_per_env

    def train(self, mode: bool = True) -> Self:
        """Stay in training mode, outside which cuDNN gives no gradients. Without dropout, nothing else differs."""
        return super().train(True)

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Lay a copy's weights end to end again, as cuDNN wants them."""
        super().__setstate__(state)
        self.flatten_parameters()

    def run(
        self, features: Tensor, memory: Tensor, starts: Tensor | None
    ) -> tuple[Tensor, Tensor | None]:
        """Features [env x time x agent, inputs] and memory [env x agent, width] -> the outputs and the new memory.

        Only single steps give a new memory, as only acting needs it.
        """
        if features.shape[0] == memory.shape[0]:
            return self._step(features, memory if starts is None else memory * ~starts[:, None])
        assert starts is not None
        rows = torch.arange(len(features), device=features.device)
        sequences = (
            rows.view(len(memory) // self._rows_per_env, -1, self._rows_per_env)
            .transpose(1, 2)
            .flatten(0, 1)
        )
        return self._episodes(features, memory, starts, sequences), None

    def _step(self, features: Tensor, memory: Tensor) -> tuple[Tensor, Tensor]:
        parts, outputs, cells = memory.split(self.hidden_size, 1), [], []
        for layer, weights in enumerate(self.all_weights):
            features, cell = torch.lstm_cell(
                features, (parts[layer], parts[self.num_layers + layer]), *weights
            )
            outputs.append(features)
            cells.append(cell)
        return features, torch.cat(outputs + cells, 1)

    def _episodes(
        self, features: Tensor, memory: Tensor, starts: Tensor, sequences: Tensor
    ) -> Tensor:
        """Cuts the `sequences` of rows, [sequence, time], at episode starts, and runs all pieces in one padded call."""
        cuts = starts[sequences]
        memory = memory * ~cuts[:, :1]
        cuts[:, 0] = True
        piece_of = cuts.flatten().cumsum(0) - 1
        time_of = (
            torch.arange(len(piece_of), device=cuts.device) - cuts.flatten().nonzero()[piece_of, 0]
        )
        pieces, longest = int(piece_of[-1]) + 1, int(time_of.max()) + 1
        places = torch.empty_like(piece_of).index_copy_(
            0, sequences.flatten(), time_of * pieces + piece_of
        )

        first = memory.new_zeros(pieces, self.memory_width).index_copy_(
            0, piece_of.view_as(cuts)[:, 0], memory
        )
        outputs, cells = first.view(pieces, 2, self.num_layers, -1).permute(1, 2, 0, 3).contiguous()
        padded = features.new_zeros(longest * pieces, self.input_size).index_copy(
            0, places, features
        )
        return (
            self.forward(padded.view(longest, pieces, -1), (outputs, cells))[0]
            .flatten(0, 1)
            .index_select(0, places)
        )
