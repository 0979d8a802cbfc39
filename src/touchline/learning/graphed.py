"""Functions of tensors on a GPU, replayed as CUDA graphs: one launch in place of hundreds."""

import logging
import warnings
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only

from touchline.learning.pipeline import Tensors

_WARM_UP_CALLS = 3

logger = logging.getLogger("touchline")


class Graphed:
    """For each set of shapes, the first calls run as they are. They count, so there is nothing to undo."""

    def __init__(self, function: Callable[[Tensors], Any]) -> None:
        self._function = function
        self._stream: torch.cuda.Stream | None = None
        self._calls: dict[Any, int] = {}
        self._graphs: dict[Any, tuple[Tensors, torch.cuda.CUDAGraph, Any] | None] = {}

    def __call__(self, inputs: Tensors) -> Any:
        shapes = tuple((name, tensor.shape) for name, tensor in inputs.items())
        with torch.cuda.device(next(iter(inputs.values())).device):
            if shapes not in self._graphs:
                # Torch's own capture stream belongs to whichever card the process captured on first.
                self._stream = self._stream or torch.cuda.Stream()
                self._calls[shapes] = self._calls.get(shapes, 0) + 1
                if self._calls[shapes] <= _WARM_UP_CALLS:
                    return self._on_a_side_stream(inputs)
                self._graphs[shapes] = self._capture(
                    {name: tensor.clone() for name, tensor in inputs.items()}
                )
            if (captured := self._graphs[shapes]) is None:
                return self._function(inputs)
            held, graph, outputs = captured
            for name, tensor in inputs.items():
                held[name].copy_(tensor)
            graph.replay()
        return tree_map_only(Tensor, torch.clone, outputs)  # the next replay overwrites them

    def _on_a_side_stream(self, inputs: Tensors) -> Any:
        """As torch asks of a warm-up."""
        torch.cuda.synchronize()
        with torch.cuda.stream(self._stream), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "This instance was constructed with capturable=True")
            outputs = self._function(inputs)
        torch.cuda.synchronize()
        return outputs

    def _capture(self, held: Tensors) -> tuple[Tensors, torch.cuda.CUDAGraph, Any] | None:
        graph = torch.cuda.CUDAGraph()
        # Other threads, such as another run's, may go on using CUDA meanwhile.
        capturing = torch.cuda.graph(graph, stream=self._stream, capture_error_mode="thread_local")
        try:
            # The outer one puts the stream back, which a capture that fails does not.
            with torch.cuda.stream(torch.cuda.current_stream()), capturing:
                return held, graph, self._function(held)
        except RuntimeError as error:
            logger.warning(
                "Going on without a CUDA graph: %s.",
                str(error.__context__ or error).splitlines()[0],
            )
            return None
