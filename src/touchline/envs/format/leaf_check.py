"""Checks one array of an observation, which NumPy would silently broadcast, round or wrap."""

from typing import Any

import numpy as np
from gymnasium import spaces

from touchline.envs.format.misfit import Misfit


class LeafCheck:
    """Takes one array out of observations, and makes sure that it fits its space.

    A Box's bounds are not checked: many envs overstep them, and the numbers arrive unharmed.

    Args:
        key: The array's flat name, for messages.
        path: The keys and indices that lead to it in an observation.
        space: Its space, which is a Box, Discrete, MultiDiscrete or MultiBinary.
    """

    def __init__(self, key: str, path: tuple[Any, ...], space: Any) -> None:
        self.key = key
        self.path = path
        self._space = space
        self._shape = space.shape
        self._dtype = space.dtype
        self._has_options = isinstance(space, spaces.Discrete | spaces.MultiDiscrete)
        self._members = range(0)  # those of a Discrete
        if isinstance(space, spaces.Discrete):
            self._members = range(int(space.start), int(space.start) + int(space.n))
        elif isinstance(space, spaces.MultiDiscrete):
            self._last_options = space.start + (space.nvec - 1)

    def take(self, observation: Any, source: str) -> Any:
        """Return the array, ready to be written. Raise `Misfit`, naming `source`, if it is not."""
        part = observation
        try:
            for name in self.path:
                part = part[name]
        except (LookupError, TypeError) as error:
            message = f"{source}'s observation lacks a part of its space, '{self.key}'."
            raise Misfit(message) from error
        if type(part) is int and part in self._members:
            return part
        if type(part) is not np.ndarray or part.dtype != self._dtype or part.shape != self._shape:
            part = self._convert(part, source)
        if self._has_options and not self._is_member(part):
            raise Misfit(
                f"{source} gave '{self.key}' as {part}, which is outside its space, {self._space}."
            )
        return part

    def _is_member(self, value: np.ndarray) -> bool:
        if self._members:
            return int(value) in self._members
        outside = (value < self._space.start) | (value > self._last_options)
        return not np.count_nonzero(outside)

    def _convert(self, part: Any, source: str) -> np.ndarray:
        """Make an array of the space's shape, whose numbers the space's type can hold."""
        value = _as_numbers(part)
        if value is None:
            kind = type(part).__name__
            raise Misfit(f"{source} gave '{self.key}' as a {kind}, but its space is {self._space}.")
        if value.shape != self._shape:
            raise Misfit(f"{self._describe_mismatch(value, source)}.")
        if self._dtype.kind == "f" or value.dtype == self._dtype:
            return value  # the pool's check finds floats that are not finite
        with np.errstate(invalid="ignore"):
            cast = value.astype(self._dtype)
        changed = cast != value
        if np.count_nonzero(changed):
            example = value[changed].flat[0]
            raise Misfit(f"{self._describe_mismatch(value, source)}, which cannot hold {example}.")
        return cast

    def _describe_mismatch(self, value: np.ndarray, source: str) -> str:
        return (
            f"{source} gave '{self.key}' as {value.dtype} of shape {value.shape}, "
            f"but its space says {self._dtype} of shape {self._shape}"
        )


def _as_numbers(part: Any) -> np.ndarray | None:
    try:
        value = np.asarray(part)
    except ValueError:  # it has rows of several lengths
        return None
    return value if value.dtype.kind in "biuf" else None
