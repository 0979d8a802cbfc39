"""A plain MLP's forward pass in NumPy. On the few rows of a step, torch spends most of its time dispatching."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

ACTIVATIONS: dict[str, Callable[..., Any]] = {
    "Tanh": np.tanh,
    "ReLU": partial(np.maximum, np.zeros((), np.float32)),
}
# Up to this many multiplications OpenBLAS keeps to one thread, so the result cannot depend on the number of cores.
_LARGEST_PRODUCT = 2**18


class NumpyPass:
    """It reads the layers' own memory, and so follows their training."""

    def __init__(self, linears: list[nn.Linear], activation_fn: str) -> None:
        self._linears, self._activate = linears, ACTIVATIONS[activation_fn]
        self._tensors = [tensor for linear in linears for tensor in linear.parameters()]
        self._most_rows = _LARGEST_PRODUCT // max(linear.weight.numel() for linear in linears)
        self._bound_to: list[int] = []
        self._layers: list[tuple[np.ndarray, np.ndarray, np.ndarray]] = []

    def suits(self, features: Tensor) -> bool:
        """Only collecting runs in inference mode. Evaluation and `predict` keep to torch, which exports must match."""
        return (
            torch.is_inference_mode_enabled()
            and features.is_cpu
            and features.shape[0] <= self._most_rows
        )

    def __call__(self, features: Tensor) -> Tensor:
        """[row, inputs] -> a new tensor [row, outputs]."""
        numbers = features.numpy()
        # The compiled driver moves the weights.
        if (places := [len(numbers), *map(Tensor.data_ptr, self._tensors)]) != self._bound_to:
            self._bound_to, self._layers = (
                places,
                [_arrays(linear, len(numbers)) for linear in self._linears],
            )
        *hidden, (last_weight, last_bias, outputs) = self._layers
        for weight, bias, result in hidden:
            numbers = self._activate(np.add(numbers.dot(weight, result), bias, result), out=result)
        return torch.from_numpy(numbers.dot(last_weight, outputs) + last_bias)


def _arrays(linear: nn.Linear, rows: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """With room for the result, in torch's memory, whose alignment is always the same."""
    room = torch.empty(rows, linear.out_features)
    return linear.weight.detach().numpy().T, linear.bias.detach().numpy()[None], room.numpy()
