"""Functions of tensors on a GPU, replayed as CUDA graphs: one launch in place of hundreds."""

import logging
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only

from touchline.parts.experience.batch import Batch
from touchline.parts.networks.view import Tensors, View, view_in
from touchline.parts.optimise.drivers.native import CannotCompile

_WARM_UP_CALLS = 3

logger = logging.getLogger("touchline")


class _Captured(NamedTuple):
    inputs: Tensors
    graph: torch.cuda.CUDAGraph
    outputs: Any


class Graphed:
    """A function of named tensors, with a graph for each set of their shapes.

    The first calls with each set run as they are. They count, so no warm-up needs undoing.
    """

    def __init__(self, function: Callable[[Tensors], Any]) -> None:
        self._function = function
        self._stream: torch.cuda.Stream | None = None
        self._calls: dict[Any, int] = {}
        self._graphs: dict[Any, _Captured | None] = {}

    def __call__(self, inputs: Tensors) -> Any:
        shapes = tuple((name, tensor.shape) for name, tensor in inputs.items())
        with torch.cuda.device(next(iter(inputs.values())).device):
            if shapes not in self._graphs:
                # Torch's own capture stream belongs to the card that the process captured on first.
                self._stream = self._stream or torch.cuda.Stream()
                self._calls[shapes] = self._calls.get(shapes, 0) + 1
                if self._calls[shapes] <= _WARM_UP_CALLS:
                    return self._warm_up(inputs)
                self._graphs[shapes] = self._capture(inputs)
            captured = self._graphs[shapes]
            if captured is None:
                return self._function(inputs)
            for name, tensor in inputs.items():
                captured.inputs[name].copy_(tensor)
            captured.graph.replay()
        # Copies, as the next replay overwrites the outputs.
        return tree_map_only(Tensor, torch.clone, captured.outputs)

    def _warm_up(self, inputs: Tensors) -> Any:
        """Run the function on a side stream, as torch asks of a warm-up."""
        torch.cuda.synchronize()
        with torch.cuda.stream(self._stream), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "This instance was constructed with capturable=True")
            outputs = self._function(inputs)
        torch.cuda.synchronize()
        return outputs

    def _capture(self, inputs: Tensors) -> _Captured | None:
        held = {name: tensor.clone() for name, tensor in inputs.items()}
        graph = torch.cuda.CUDAGraph()
        # Other threads, such as another run's, may go on using CUDA meanwhile.
        capturing = torch.cuda.graph(graph, stream=self._stream, capture_error_mode="thread_local")
        try:
            # The outer context puts the stream back, which a capture that fails does not.
            with torch.cuda.stream(torch.cuda.current_stream()), capturing:
                return _Captured(held, graph, self._function(held))
        except RuntimeError as error:
            reason = str(error.__context__ or error).splitlines()[0]
            logger.warning("Going on without a CUDA graph: %s.", reason)
            return None


def graphed_acting(function: Callable[..., Any]) -> Callable[..., Any]:
    """Replay a function of a view, and perhaps of one tensor of random draws, as a graph."""

    def on_columns(columns: Tensors) -> Any:
        draws = [columns["draws"]] if "draws" in columns else []
        return function(view_in(columns), *draws)

    graphed = Graphed(on_columns)

    def act(view: View, draws: Tensor | None = None) -> Any:
        return graphed(view.columns() if draws is None else view.columns() | {"draws": draws})

    return act


class GraphedStep:
    """Records the eager update. Rows are gathered outside the graph, as the data moves."""

    def __init__(
        self, eager_step: Callable[[Batch, Tensors], Tensor], optimiser: torch.optim.Optimizer
    ) -> None:
        if not optimiser.defaults.get("fused"):
            raise CannotCompile("a CUDA graph needs fused Adam")
        self._eager_step = eager_step
        self._optimiser = optimiser

    def step_for(
        self, data: Batch, rows: Tensor, coefficients: Tensors
    ) -> Callable[[Batch, Tensor, Tensors], Tensor]:
        """Return a function that makes one update on inputs of this form."""
        example = data.minibatch(rows)
        kind = type(example)
        column_names = list(example.columns)
        input_names = {name: f"coefficients/{name}" for name in coefficients}

        def recorded(inputs: Tensors) -> Tensor:
            held = {name: inputs[input_name] for name, input_name in input_names.items()}
            for group in self._optimiser.param_groups:
                group.update(lr=held[group["rate"]], capturable=True)
            return self._eager_step(kind({name: inputs[name] for name in column_names}), held)

        graphed = Graphed(recorded)

        def step(data: Batch, rows: Tensor, coefficients: Tensors) -> Tensor:
            named = {input_names[name]: value for name, value in coefficients.items()}
            return graphed(data.minibatch(rows).columns | named)

        return step
