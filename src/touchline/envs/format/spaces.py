"""Gymnasium spaces as flat dicts of arrays, and as plain data."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from touchline.base.errors import InputError
from touchline.base.memory_limit import require_memory
from touchline.envs.format.misfit import Misfit, require_gymnasium_space

ARRAY_SPACES = (spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)
ROOT = "observation"
_MINIGRID_FIX = (
    " For MiniGrid, set env_wrapper: minigrid.wrappers.FlatObsWrapper, which encodes the mission,"
    " or minigrid.wrappers.ImgObsWrapper, which leaves only the image."
)


class Leaves:
    """The arrays inside an observation space, under flat keys such as `arm.joints` or `0`."""

    def __init__(self, space: spaces.Space) -> None:
        self.space = space
        self.spaces: dict[str, Any] = {}
        self._paths: dict[str, tuple[Any, ...]] = {}
        for path, leaf in _walk(space, ()):
            key = _key(path)
            if key in self.spaces:
                raise InputError(
                    f"Two parts of the observation would both be named '{key}'. Rename one."
                )
            self.spaces[key], self._paths[key] = leaf, path
        if not self.spaces:
            raise InputError(f"The observation space {space} is empty.")
        self._fits = [_Fit(key, self._paths[key], leaf) for key, leaf in self.spaces.items()]

    def split(self, observation: Any) -> dict[str, Any]:
        flat = {}
        for key, path in self._paths.items():
            part = observation
            for name in path:
                part = part[name]
            flat[key] = part
        return flat

    def join(self, flat: Mapping[str, Any]) -> Any:
        """The inverse of `split`."""

        def build(space: spaces.Space, path: tuple[Any, ...]) -> Any:
            if isinstance(space, spaces.Dict):
                return {name: build(part, (*path, name)) for name, part in space.items()}
            if isinstance(space, spaces.Tuple):
                return tuple(build(part, (*path, index)) for index, part in enumerate(space))
            return flat[_key(path)]

        return build(self.space, ())

    def blank(self) -> Any:
        """What stands for an absent agent: zeros, or a discrete space's first member."""
        return self.join(
            {k: np.zeros(s.shape, s.dtype) + getattr(s, "start", 0) for k, s in self.spaces.items()}
        )

    def check(self, observation: Any, what: str = "The env") -> None:
        """Raises `Misfit` unless the observation can be written as it is. `what` gave it."""
        for fit in self._fits:
            fit.take(observation, what)

    def write(
        self, target: Mapping[str, np.ndarray], at: Any, observation: Any, what: str = "The env"
    ) -> None:
        """Check the observation, and put each of its arrays in `target[key][at]`."""
        for fit in self._fits:
            target[fit.key][at] = fit.take(observation, what)


class _Fit:
    """Checks one array of an observation, which NumPy would silently broadcast, round or wrap.

    A Box's bounds are not checked: many envs overstep them, and the numbers arrive unharmed.
    """

    def __init__(self, key: str, path: tuple[Any, ...], space: Any) -> None:
        self.key, self._path, self._space = key, path, space
        self._shape, self._dtype = space.shape, space.dtype
        self._has_options = bool(choice_counts(space))
        self._members = range(0)
        if isinstance(space, spaces.Discrete):
            self._members = range(int(space.start), int(space.start) + int(space.n))
        elif self._has_options:
            self._last = space.start + (space.nvec - 1)

    def take(self, observation: Any, what: str) -> Any:
        part = observation
        try:
            for name in self._path:
                part = part[name]
        except (LookupError, TypeError) as error:
            raise Misfit(
                f"{what}'s observation lacks a part of its space, '{self.key}'."
            ) from error
        if type(part) is int and part in self._members:
            return part
        if type(part) is not np.ndarray or part.dtype != self._dtype or part.shape != self._shape:
            part = self._converted(part, what)
        if self._has_options and not self._is_member(part):
            raise Misfit(
                f"{what} gave '{self.key}' as {part}, which is outside its space, {self._space}."
            )
        return part

    def _is_member(self, value: np.ndarray) -> bool:
        if self._members:
            return int(value) in self._members
        return not np.count_nonzero((value < self._space.start) | (value > self._last))

    def _converted(self, part: Any, what: str) -> np.ndarray:
        try:
            value = np.asarray(part)
        except ValueError:  # rows of several lengths
            value = np.asarray(None)
        if value.dtype.kind not in "biuf":
            kind = type(part).__name__
            raise Misfit(f"{what} gave '{self.key}' as a {kind}, but its space is {self._space}.")
        example = ""
        if value.shape == self._shape:
            if self._dtype.kind == "f" or value.dtype == self._dtype:
                return value  # the pool's check finds floats that are not finite
            with np.errstate(invalid="ignore"):
                cast = value.astype(self._dtype)
            if not np.count_nonzero(changed := cast != value):
                return cast
            example = f", which cannot hold {value[changed].flat[0]}"
        raise Misfit(
            f"{what} gave '{self.key}' as {value.dtype} of shape {value.shape}, "
            f"but its space says {self._dtype} of shape {self._shape}{example}."
        )


def _key(path: tuple[Any, ...]) -> str:
    return ".".join(map(str, path)) if path else ROOT


def _walk(
    space: spaces.Space, path: tuple[Any, ...]
) -> Iterator[tuple[tuple[Any, ...], spaces.Space]]:
    if isinstance(space, ARRAY_SPACES):
        yield path, space
    elif isinstance(space, spaces.Dict | spaces.Tuple):
        for name, part in space.items() if isinstance(space, spaces.Dict) else enumerate(space):
            yield from _walk(part, (*path, name))
    else:
        require_gymnasium_space(space, "The observation space")
        is_minigrids = type(space).__module__.startswith("minigrid.")
        raise InputError(
            f"{type(space).__name__} observations (at '{_key(path)}') are not supported. "
            "Use Box, Discrete, MultiDiscrete or MultiBinary, alone or inside Dict and Tuple."
            + (_MINIGRID_FIX if is_minigrids else "")
        )


def choice_counts(space: spaces.Space) -> list[int]:
    """How many options each choice of a Discrete or MultiDiscrete space has; empty for other spaces."""
    if isinstance(space, spaces.Discrete):
        return [int(space.n)]
    return space.nvec.ravel().tolist() if isinstance(space, spaces.MultiDiscrete) else []


def require_action_space(space: spaces.Space) -> None:
    require_gymnasium_space(space, "The action space")
    if not isinstance(space, ARRAY_SPACES):
        raise InputError(
            f"{type(space).__name__} actions are not supported. Use Box, Discrete, MultiDiscrete or MultiBinary."
        )


def is_bytes(space: spaces.Space) -> bool:
    return (
        isinstance(space, spaces.Box)
        and space.dtype == np.uint8
        and not space.low.any()
        and space.high.min() == 255
    )


def is_byte_image(space: spaces.Space) -> bool:
    """SB3's test for an image."""
    return is_bytes(space) and len(space.shape or ()) == 3


def space_to_data(space: Any) -> dict[str, Any]:
    if isinstance(space, spaces.Dict):
        return {
            "type": "Dict",
            "parts": [[name, space_to_data(part)] for name, part in space.items()],
        }
    if isinstance(space, spaces.Tuple):
        return {"type": "Tuple", "parts": [space_to_data(part) for part in space]}
    if isinstance(space, spaces.MultiBinary):
        return {"type": "MultiBinary", "n": np.asarray(space.n).tolist()}
    dtype = str(space.dtype)
    if isinstance(space, spaces.Discrete):
        return {"type": "Discrete", "n": int(space.n), "start": int(space.start), "dtype": dtype}
    if isinstance(space, spaces.MultiDiscrete):
        return {
            "type": "MultiDiscrete",
            "nvec": space.nvec.tolist(),
            "start": space.start.tolist(),
            "dtype": dtype,
        }
    low, high = (
        (b.flat[0] if b.size and (b == b.flat[0]).all() else b).tolist()
        for b in (space.low, space.high)
    )
    return {"type": "Box", "low": low, "high": high, "shape": list(space.shape), "dtype": dtype}


def space_from_data(data: Mapping[str, Any]) -> spaces.Space:
    match data["type"]:
        case "Dict":
            return spaces.Dict([(name, space_from_data(part)) for name, part in data["parts"]])
        case "Tuple":
            return spaces.Tuple([space_from_data(part) for part in data["parts"]])
        case "MultiBinary":
            return spaces.MultiBinary(data["n"])
        case "Discrete":
            return spaces.Discrete(data["n"], start=data["start"], dtype=data["dtype"])
        case "MultiDiscrete":
            return spaces.MultiDiscrete(data["nvec"], start=data["start"], dtype=data["dtype"])
        case "Box":
            require_memory(4 * math.prod(data["shape"]), "A stored Box", "Is the file damaged?")
            low, high = (
                np.full(data["shape"], data[bound], data["dtype"]) for bound in ("low", "high")
            )
            return spaces.Box(low, high, dtype=data["dtype"])
    raise ValueError(f"unknown kind of space {data['type']!r}")
