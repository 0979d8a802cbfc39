"""Turns the arrays or tensors that a batch gives into checked NumPy arrays, and into infos."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
from gymnasium import spaces

from touchline.envs.adapters.batched.protocol import Arrays
from touchline.envs.format.infos import Info
from touchline.envs.format.leaf_check import LeafCheck
from touchline.envs.format.masks import MASK_KEY, flat_mask, read_mask
from touchline.envs.format.misfit import Misfit
from touchline.envs.format.spaces import Leaves, choice_counts, is_nested
from touchline.envs.format.tensors import is_tensor, on_host

_DEEPEST_INFO = 8  # deeper dicts go whole to every env, as one may hold itself
_TYPES_THAT_MAY_STAY = (np.float32, np.float64, np.uint8)


def read_numbers(value: Any, name: str, size: int, dtype: type) -> np.ndarray:
    """Return a copy [env] of the rewards or flags, which may also come as [env, 1]."""
    array = np.asarray(on_host(value))
    if array.dtype.kind not in "biuf" or array.shape not in ((size,), (size, 1)):
        raise Misfit(
            f"{name} must be one number for each of {size} envs, "
            f"not {array.dtype} of shape {array.shape}."
        )
    return array.astype(dtype).reshape(size)


def read_masks(holders: tuple[Any, ...], space: spaces.Space, size: int) -> np.ndarray | None:
    """Return the masks [env, option] of the first observation or info that has any."""
    for holder in holders:
        if not isinstance(holder, Mapping) or holder.get(MASK_KEY) is None:
            continue
        if is_nested(space):
            return read_mask(_all_on_host(holder[MASK_KEY], depth=0), space, size).reshape(size, -1)
        return _flat_masks(holder[MASK_KEY], sum(choice_counts(space)), size)
    return None


def rows_of(arrays: Arrays, envs: np.ndarray) -> Arrays:
    """Copy some envs' rows."""
    return {key: array[envs] for key, array in arrays.items()}


class ObservationReader:
    """Makes the checks of `LeafCheck` on the observations of many envs at once.

    Attributes:
        may_keep_tensors: Whether the space has only numbers that need no check on the host.
        keeps_tensors: Whether tensors on a GPU are left there. Otherwise all become NumPy arrays.
    """

    def __init__(self, space: spaces.Space) -> None:
        self.leaves = Leaves(space)
        self.may_keep_tensors = all(
            isinstance(leaf, spaces.Box) and leaf.dtype in _TYPES_THAT_MAY_STAY
            for leaf in self.leaves.spaces.values()
        )
        self.keeps_tensors = False

    def read(self, observations: Any, size: int) -> Arrays:
        """Return the arrays [env, ...] by their keys, or raise `Misfit`."""
        try:
            parts = self.leaves.split(observations)
        except (LookupError, TypeError) as error:
            raise Misfit(f"The observations lack a part of their space: {error!r}.") from error
        return {key: self._read_leaf(key, part, size) for key, part in parts.items()}

    def _read_leaf(self, key: str, part: Any, size: int) -> Any:
        space = self.leaves.spaces[key]
        shape = (size, *space.shape)
        if self.keeps_tensors and _fits_as_it_is(part, shape, space.dtype):
            return part.detach()
        array = part if type(part) is np.ndarray else np.asarray(on_host(part))
        if array.shape != shape or array.dtype.kind not in "biuf":
            raise Misfit(
                f"The batch gave '{key}' as {array.dtype} of shape {array.shape}, "
                f"but for {size} envs its space says {space.dtype} of shape {shape}."
            )
        for env in _suspects(array, space)[:1]:
            LeafCheck(key, (), space).take(array[env], f"Env {env} of the batch")
        return array


class BatchInfo:
    """Splits a batch's info by env.

    An array with a row for each env gives that row, where any mask `_KEY` beside it is set. Any
    other entry is shared by all envs.
    """

    def __init__(self, info: Any, size: int, without: tuple[str, ...] = ()) -> None:
        if not isinstance(info, Mapping):
            raise Misfit(f"The info of a batch must be a dict, not a {type(info).__name__}.")
        self._given = dict(info)
        self._without = without
        self._size = size

    def __call__(self, env: int) -> Info:
        """Return one env's info. Its arrays are views of the batch's."""
        return self._pick(self._entries, env, depth=0)

    @cached_property
    def _entries(self) -> Info:
        kept = {key: value for key, value in self._given.items() if key not in self._without}
        return _all_on_host(kept, depth=0)

    def _pick(self, entries: Info, env: int, depth: int) -> Info:
        info = {}
        for key, value in entries.items():
            is_mask = isinstance(key, str) and key.startswith("_") and key[1:] in entries
            has_entry = entries.get(f"_{key}")
            if is_mask or (has_entry is not None and not has_entry[env]):
                continue
            if isinstance(value, dict) and depth < _DEEPEST_INFO:
                value = self._pick(value, env, depth + 1)
            elif isinstance(value, np.ndarray) and value.shape[:1] == (self._size,):
                value = value[env]
            is_number = isinstance(value, np.generic | np.ndarray) and not value.shape
            info[key] = value.item() if is_number else value
        return info


def _all_on_host(value: Any, depth: int) -> Any:
    if isinstance(value, Mapping) and depth <= _DEEPEST_INFO:
        return {key: _all_on_host(part, depth + 1) for key, part in value.items()}
    if type(value) is tuple and depth <= _DEEPEST_INFO:
        return tuple(_all_on_host(part, depth + 1) for part in value)
    if hasattr(value, "__array_namespace__"):  # such as JAX's arrays
        return np.asarray(value)
    return on_host(value)


def _fits_as_it_is(part: Any, shape: tuple[int, ...], dtype: np.dtype) -> bool:
    """Say whether a part is a tensor on a GPU, whose numbers need no look from the host."""
    if not is_tensor(part) or part.is_cpu or part.shape != shape:
        return False
    return part.is_floating_point() if dtype.kind == "f" else str(part.dtype) == f"torch.{dtype}"


def _suspects(array: np.ndarray, space: Any) -> list[int]:
    """List the envs with a number that the space's type cannot hold, or that is no option of it."""
    has_options = isinstance(space, spaces.Discrete | spaces.MultiDiscrete)
    if not has_options and (space.dtype.kind == "f" or array.dtype == space.dtype):
        return []
    with np.errstate(invalid="ignore"):
        is_wrong = array.astype(space.dtype) != array
    if has_options:
        counts = space.n if isinstance(space, spaces.Discrete) else space.nvec
        is_wrong |= (array < space.start) | (array > space.start + (counts - 1))
    return is_wrong.nonzero()[0].tolist()


def _flat_masks(given: Any, options: int, size: int) -> np.ndarray:
    given = on_host(given)
    if isinstance(given, np.ndarray) and given.dtype == object:
        # Gymnasium keeps tuples so, with None for an env that gave no mask.
        blank = np.zeros(options, bool)
        given = [blank if mask is None else flat_mask(mask, batched=False) for mask in given]
    masks = flat_mask(given)
    if options and masks.size != size * options:
        raise Misfit(
            f"Expected action masks of {options} entries for each of {size} envs, "
            f"and the batch gave {masks.size} in all."
        )
    return masks.reshape(size, -1)
