"""The layers between an encoder's features and a network's output."""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from touchline.learning.numpy_pass import ACTIVATIONS, NumpyPass

# LayerNorm removes its input's mean and scale, which would leave next to nothing of fewer numbers than this.
_FEWEST_TO_NORMALISE = 4


class Gru(nn.GRUCell):
    """A GRU over sequences, whose memory is wiped wherever an episode starts."""

    def __init__(self, inputs: int, width: int, rows_per_env: int) -> None:
        super().__init__(inputs, width)
        self.memory_width, self._rows_per_env = width, rows_per_env

    def run(self, features: Tensor, memory: Tensor, starts: Tensor | None) -> tuple[Tensor, Tensor]:
        """Features [env x time x agent, inputs] and memory [env x agent, width] -> the outputs and the last memory."""
        if features.shape[0] == memory.shape[0]:
            memory = self.forward(features, memory if starts is None else memory * ~starts[:, None])
            return memory, memory
        shape = (len(memory) // self._rows_per_env, -1, self._rows_per_env)
        width = self.hidden_size

        def by_time(rows: Tensor) -> tuple[Tensor, ...]:
            return (
                rows.view(*shape, rows.shape[1])
                .transpose(0, 1)
                .reshape(-1, len(memory), rows.shape[1])
                .unbind()
            )

        steps = by_time(features)
        kept = [None] * len(steps) if starts is None else by_time((~starts).float()[:, None])
        outputs = []
        for step, keep in zip(steps, kept, strict=True):
            memory = self.forward(step, memory if keep is None else memory * keep)
            outputs.append(memory.view(shape[0], -1, width))
        return torch.stack(outputs, 1).view(-1, width), memory


class Mlp(nn.Module):
    """[row, widths[0]] -> [row, widths[-1]], with no activation on the output, and perhaps a GRU before it."""

    def __init__(
        self,
        widths: list[int],
        activation_fn: str,
        *,
        layer_norm: bool = False,
        norm_first: bool = False,
        input_layer_norm: bool = False,
        gru_hidden_size: int | None = None,
        rows_per_env: int = 1,
    ) -> None:
        """LayerNorm follows each activation, as in MAPPO, or with `norm_first` comes before it, as in PQN."""
        super().__init__()
        *hidden, outputs = widths

        def norm(width: int, wanted: bool = layer_norm) -> nn.LayerNorm | None:
            return nn.LayerNorm(width) if wanted and width >= _FEWEST_TO_NORMALISE else None

        size, self._norm_first = gru_hidden_size, norm_first
        linears = [
            *(nn.Linear(*pair) for pair in pairwise(hidden)),
            nn.Linear(size or hidden[-1], outputs),
        ]
        activations = [getattr(nn, activation_fn)() for _ in linears[:-1]]
        norms = [norm(width) for width in hidden[1:]]
        self.input_norm = norm(hidden[0], input_layer_norm)
        self.layers, self.activations = nn.ModuleList(linears), nn.ModuleList(activations)
        self.norms = nn.ModuleList(each for each in norms if each is not None)
        self.gru = None if size is None else Gru(hidden[-1], size, rows_per_env)
        self.gru_norm = None if size is None else norm(size)
        # Plain lists, since looking up and calling each module would cost more than its arithmetic when acting.
        self._hidden = list(zip(linears, activations, norms, strict=False))
        self._linears = linears
        is_plain = activation_fn in ACTIVATIONS and not (layer_norm or input_layer_norm or size)
        self._in_numpy = NumpyPass(linears, activation_fn) if is_plain else None

    @property
    def output(self) -> nn.Linear:
        return self._linears[-1]

    def forward(
        self, features: Tensor, memory: Tensor | None = None, starts: Tensor | None = None
    ) -> tuple[Tensor, Tensor | None]:
        if self._in_numpy is not None and self._in_numpy.suits(features):
            return self._in_numpy(features), None
        features, memory = self.hidden(features, memory, starts)
        return self.output.forward(features), memory

    def hidden(
        self, features: Tensor, memory: Tensor | None = None, starts: Tensor | None = None
    ) -> tuple[Tensor, Tensor | None]:
        """What the output layer reads, and the GRU's new memory."""
        if self.input_norm is not None:
            features = self.input_norm.forward(features)
        for linear, activation, norm in self._hidden:
            features = functional.linear(features, *linear._parameters.values())  # type: ignore[arg-type]
            if norm is None:
                features = activation.forward(features)
            else:
                features = (
                    activation(norm(features)) if self._norm_first else norm(activation(features))
                )
        if self.gru is None:
            return features, None
        assert memory is not None
        features, memory = self.gru.run(features, memory, starts)
        return features if self.gru_norm is None else self.gru_norm.forward(features), memory
