"""Actions as arrays. A Dict or Tuple action is packed into one vector, with its parts in order."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from touchline.base.errors import InputError
from touchline.envs.format.spaces import Leaves, is_nested, require_action_space, whole_number_limit

_FLOAT32_WHOLE_NUMBERS = 2**24


class ActionPart(NamedTuple):
    """One array inside a Dict or Tuple action.

    Attributes:
        key: Its flat name, such as `arm.joints` or `0`.
        space: A Box, Discrete, MultiDiscrete or MultiBinary.
        span: Where its numbers lie in the packed vector.
    """

    key: str
    space: Any
    span: slice


class ActionFormat:
    """How the actions of a space lie in an array, and how they are given to an env.

    An action that is one array lies there as it is. A Dict or Tuple action is packed: the numbers
    of its parts, as the env gets them, lie end to end in floats that hold them all exactly.

    Attributes:
        space: The action space.
        parts: The arrays of a Dict or Tuple action, depth first. Other actions have none.
        shape: The shape of one action in the array.
        dtype: The array's.
    """

    def __init__(self, space: Any) -> None:
        self.space = space
        self.parts: list[ActionPart] = []
        self.shape: tuple[int, ...] = space.shape
        self.dtype: np.dtype = space.dtype
        self._takes_ints = isinstance(space, spaces.Discrete)
        if not is_nested(space):
            return
        require_action_space(space)
        size = 0
        for key, leaf in Leaves(space, "action").spaces.items():
            span = slice(size, size + math.prod(leaf.shape))
            self.parts.append(ActionPart(key, leaf, span))
            size = span.stop
        self.shape = (size,)
        fits_float32 = all(_fits_float32(part.space) for part in self.parts)
        self.dtype = np.dtype(np.float32 if fits_float32 else np.float64)

    def for_env(self, action: np.ndarray) -> Any:
        """Return one action [*shape] as a copy that an env may keep. A Discrete's is an int."""
        if not self.parts:
            return int(action) if self._takes_ints else np.array(action)
        arrays = self.split(action)
        return self.nest([array if array.ndim else _scalar(array) for array in arrays])

    def unpack(self, actions: np.ndarray) -> Any:
        """Return actions [..., *shape] nested as the space is, with each part in its own type."""
        if not self.parts:
            return actions
        return self.nest([array[()] for array in self.split(actions)])

    def split(self, actions: np.ndarray) -> list[np.ndarray]:
        """Return a copy [..., *part.shape] of each part of packed actions [..., size]."""
        batch_shape = actions.shape[:-1]
        return [
            actions[..., span].astype(space.dtype).reshape(batch_shape + space.shape)
            for _, space, span in self.parts
        ]

    def nest(self, values: Sequence[Any]) -> Any:
        """Put one value for each part into dicts and tuples, as the space has them."""
        return _nested(self.space, iter(values))

    def parts_of(self, action: Any) -> list[Any]:
        """Return the value of each part, which undoes `nest`, or refuse another structure."""
        return list(_values_in(action, self.space, "The action"))

    def pack(self, action: Any, batch_shape: tuple[int, ...] = ()) -> np.ndarray:
        """Return actions as [*batch_shape, *shape], unless NumPy would broadcast or round them.

        A batch of Dict or Tuple actions has the batch's axis in each part, or is a list of actions.
        """
        if not self.parts:
            return _checked(action, self.space, batch_shape, "actions")
        arrays = [
            _checked(value, part.space, batch_shape, f"the actions' '{part.key}'")
            for part, value in zip(self.parts, self.batched_parts(action, batch_shape), strict=True)
        ]
        return self.join(arrays, batch_shape)

    def batched_parts(self, action: Any, batch_shape: tuple[int, ...]) -> list[Any]:
        """Do what `parts_of` does, but take a list in a batch's place to hold each env's action."""
        if not (batch_shape and isinstance(action, list)):
            return self.parts_of(action)
        # With as many parts as envs, a list of a Tuple's parts would pass for its transpose.
        if not action or not all(isinstance(each, Mapping | tuple) for each in action):
            raise InputError(
                "A batch of Dict or Tuple actions is a dict or tuple of arrays [env, ...], "
                "or a list with a dict or tuple for each env."
            )
        return list(zip(*map(self.parts_of, action), strict=True))

    def join(self, arrays: Sequence[np.ndarray], batch_shape: tuple[int, ...]) -> np.ndarray:
        """Pack the parts, each [*batch_shape, *part.shape], unchecked. This undoes `split`."""
        packed = np.empty(batch_shape + self.shape, self.dtype)
        for part, array in zip(self.parts, arrays, strict=True):
            target = packed[..., part.span]
            target[...] = np.reshape(array, target.shape)
        return packed

    def blank(self) -> np.ndarray:
        """Return an action [*shape] of zeros, with each discrete choice at its first option."""
        if not self.parts:
            return _first_options(self.space)
        return self.join([_first_options(part.space) for part in self.parts], ())


def _first_options(space: Any) -> np.ndarray:
    return np.full(space.shape, getattr(space, "start", 0), space.dtype)


def _fits_float32(space: Any) -> bool:
    if space.dtype.kind == "f":
        return bool(space.dtype.itemsize <= 4)
    return whole_number_limit(space) <= _FLOAT32_WHOLE_NUMBERS


def _scalar(array: np.ndarray) -> Any:
    """Return a Discrete's choice as an int. A Box of no axes stays an array, as Gymnasium's is."""
    return array if array.dtype.kind == "f" else int(array)


def _nested(space: spaces.Space, values: Iterator[Any]) -> Any:
    if isinstance(space, spaces.Dict):
        return {name: _nested(part, values) for name, part in space.spaces.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(_nested(part, values) for part in space.spaces)
    return next(values)


def _values_in(action: Any, space: spaces.Space, subject: str) -> Iterator[Any]:
    if isinstance(space, spaces.Dict):
        if not isinstance(action, Mapping) or set(action) != set(space.spaces):
            given = list(action) if isinstance(action, Mapping) else f"a {type(action).__name__}"
            raise InputError(f"{subject} must be a dict of {list(space.spaces)}, not {given}.")
        for name, part in space.spaces.items():
            yield from _values_in(action[name], part, f"{subject}[{name!r}]")
    elif isinstance(space, spaces.Tuple):
        if not isinstance(action, tuple | list) or len(action) != len(space.spaces):
            raise InputError(f"{subject} must be a tuple of {len(space.spaces)} parts.")
        for index, part in enumerate(space.spaces):
            yield from _values_in(action[index], part, f"{subject}[{index}]")
    else:
        yield action


def _checked(value: Any, space: Any, batch_shape: tuple[int, ...], name: str) -> np.ndarray:
    array = np.asarray(value)
    if array.shape != batch_shape + space.shape:
        raise InputError(
            f"Expected {name} of shape {batch_shape + space.shape}, got {array.shape}."
        )
    cast = array.astype(space.dtype)
    if cast.dtype.kind != "f" and (array != cast).any():
        raise InputError(f"{space} takes whole numbers, got {array}.")
    return cast
