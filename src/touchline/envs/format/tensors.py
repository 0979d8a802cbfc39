"""What is done alike to arrays and to the tensors of a batched env. It does not import torch.

The observations of a batch on a GPU may stay there. The pool's arrays for them are then tensors.
"""

import sys
from typing import Any

import numpy as np


def is_tensor(value: Any) -> bool:
    """Say whether a value is one of torch's tensors."""
    return hasattr(value, "detach") and hasattr(value, "numpy")


def on_host(value: Any) -> Any:
    """Return a tensor as a NumPy array, copied from its device, and anything else as it is."""
    return value.numpy(force=True) if is_tensor(value) else value


def copy_of(array: Any) -> Any:
    """Return a copy of an array or a tensor, in the same place."""
    return array.copy() if isinstance(array, np.ndarray) else array.clone()


def placed_like(array: Any, example: Any) -> Any:
    """Return an array or a tensor as what can be assigned to the example."""
    if isinstance(example, np.ndarray):
        return array if isinstance(array, np.ndarray) else on_host(array)
    if not is_tensor(array):
        array = sys.modules["torch"].from_numpy(np.array(array))  # the example shows it is loaded
    return array.to(example.device, example.dtype)


def blank_on_device(array: np.ndarray, example: Any) -> Any:
    """Return zeros of the array's shape and type, on the device of the tensor `example`."""
    dtype = getattr(sys.modules["torch"], array.dtype.name)
    return example.new_zeros(array.shape, dtype=dtype)


def are_equal(first: Any, second: Any) -> bool:
    """Say whether two arrays, or two tensors, hold the same numbers. NaN equals NaN."""
    return bool(((first == second) | ((first != first) & (second != second))).all())
