"""Gymnasium's spaces: which are supported, and how nested ones become flat dicts of arrays."""

import math
from collections.abc import Iterator, Mapping
from itertools import accumulate
from typing import Any

import numpy as np
from gymnasium import spaces

from touchline.base.errors import InputError
from touchline.base.memory_limit import require_memory
from touchline.envs.format.leaf_check import LeafCheck
from touchline.envs.format.misfit import require_gymnasium_space

ARRAY_SPACES = (spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)
ROOT = "observation"  # the key of an observation that is one array

DEEPEST_ACTION = 8  # levels of Dict and Tuple
MOST_ACTION_PARTS = 256
# A Dict or Tuple action is held in floats: float64 on its way to the env, and float32 in learning,
# where choices count from zero.
_LARGEST_PACKED_NUMBER = 2**53
_MOST_PACKED_OPTIONS = 2**24

_MINIGRID_FIX = (
    " For MiniGrid, set env_wrapper: minigrid.wrappers.FlatObsWrapper, which encodes the mission,"
    " or minigrid.wrappers.ImgObsWrapper, which leaves only the image."
)

_Path = tuple[Any, ...]  # the keys and indices that lead to a part of an observation


class Leaves:
    """The arrays inside an observation space, under flat keys such as `arm.joints` or `0`.

    Attributes:
        space: The whole space.
        spaces: The space of each array, by its key.
    """

    def __init__(self, space: spaces.Space, what: str = "observation") -> None:
        self.space = space
        self.spaces: dict[str, Any] = {}
        self._checks: list[LeafCheck] = []
        for path, leaf in _walk(space, ()):
            key = _key(path)
            if key in self.spaces:
                raise InputError(
                    f"Two parts of the {what} would both be named '{key}'. Rename one."
                )
            self.spaces[key] = leaf
            self._checks.append(LeafCheck(key, path, leaf))
        if not self.spaces:
            raise InputError(f"The {what} space {space} is empty.")

    def split(self, observation: Any) -> dict[str, Any]:
        """Return an observation's arrays by their keys, unchecked."""
        flat = {}
        for leaf in self._checks:
            part = observation
            for name in leaf.path:
                part = part[name]
            flat[leaf.key] = part
        return flat

    def join(self, flat: Mapping[str, Any]) -> Any:
        """Nest arrays as the space does. This is the inverse of `split`."""

        def build(space: spaces.Space, path: _Path) -> Any:
            if isinstance(space, spaces.Dict):
                return {name: build(part, (*path, name)) for name, part in space.items()}
            if isinstance(space, spaces.Tuple):
                return tuple(build(part, (*path, index)) for index, part in enumerate(space))
            return flat[_key(path)]

        return build(self.space, ())

    def blank(self) -> Any:
        """Return the observation of an absent agent: zeros, or a discrete space's first member."""
        flat = {}
        for key, leaf in self.spaces.items():
            flat[key] = np.zeros(leaf.shape, leaf.dtype) + getattr(leaf, "start", 0)
        return self.join(flat)

    def check(self, observation: Any, source: str = "The env") -> None:
        """Raise `Misfit`, naming `source`, unless the observation can be written as it is."""
        for leaf in self._checks:
            leaf.take(observation, source)

    def write(
        self, target: Mapping[str, np.ndarray], at: Any, observation: Any, source: str = "The env"
    ) -> None:
        """Check the observation, and put each of its arrays in `target[key][at]`."""
        for leaf in self._checks:
            target[leaf.key][at] = leaf.take(observation, source)


def is_nested(space: Any) -> bool:
    """Say whether the space is a Dict or a Tuple."""
    return isinstance(space, spaces.Dict | spaces.Tuple)


def named_parts(space: Any) -> list[tuple[Any, spaces.Space]]:
    """List a Dict's or a Tuple's own parts, each after its key or index."""
    return list(space.spaces.items() if isinstance(space, spaces.Dict) else enumerate(space.spaces))


def choice_counts(space: spaces.Space) -> list[int]:
    """Count the options of each choice in the Discrete and MultiDiscrete parts of a space."""
    if isinstance(space, spaces.Discrete):
        return [int(space.n)]
    if isinstance(space, spaces.MultiDiscrete):
        return space.nvec.ravel().tolist()
    if is_nested(space):
        return [count for _, part in named_parts(space) for count in choice_counts(part)]
    return []


def choice_starts(space: spaces.Space) -> list[int]:
    """Return the index at which each choice begins, when all options are laid end to end."""
    return list(accumulate(choice_counts(space), initial=0))[:-1]


def require_action_space(space: spaces.Space) -> None:
    """Raise `InputError` unless the actions of this space are supported."""
    _require_action_kinds(space, ())
    if not is_nested(space):
        return
    leaves = Leaves(space, "action").spaces
    if len(leaves) > MOST_ACTION_PARTS:
        raise InputError(
            f"The action has {len(leaves):,} parts, and may have {MOST_ACTION_PARTS}. "
            "Join those of one kind in a Box or a MultiDiscrete."
        )
    for key, leaf in leaves.items():
        has_many_options = max(choice_counts(leaf), default=0) > _MOST_PACKED_OPTIONS
        if has_many_options or whole_number_limit(leaf) > _LARGEST_PACKED_NUMBER:
            raise InputError(
                f"The action's '{key}' is {leaf}. Inside a Dict or Tuple, a choice may have 2**24 "
                "options, and whole numbers must lie within 2**53 of zero."
            )


def whole_number_limit(space: Any) -> int:
    """Return the largest magnitude of a whole number in an array space. Floats give 0."""
    if isinstance(space, spaces.MultiBinary):
        return 1
    if space.dtype.kind == "f":
        return 0
    if isinstance(space, spaces.Box):
        ends = space.low.ravel().tolist() + space.high.ravel().tolist()
    else:
        starts = np.ravel(space.start).tolist()
        pairs = zip(starts, choice_counts(space), strict=True)
        ends = starts + [start + count - 1 for start, count in pairs]
    return max(map(abs, ends), default=0)


def is_bytes(space: spaces.Space) -> bool:
    """Say whether the space is a Box of bytes that range from 0 to 255."""
    return (
        isinstance(space, spaces.Box)
        and space.dtype == np.uint8
        and not space.low.any()
        and space.high.min() == 255
    )


def is_byte_image(space: spaces.Space) -> bool:
    """Say whether the space is an image by SB3's test: bytes, on three axes."""
    return is_bytes(space) and len(space.shape or ()) == 3


def _key(path: _Path) -> str:
    return ".".join(map(str, path)) if path else ROOT


def _require_action_kinds(space: Any, path: _Path) -> None:
    place = f" (at '{_key(path)}')" if path else ""
    require_gymnasium_space(space, f"The action space{place}")
    if isinstance(space, ARRAY_SPACES):
        return
    if not is_nested(space):
        raise InputError(
            f"{type(space).__name__} actions{place} are not supported. "
            "Use Box, Discrete, MultiDiscrete or MultiBinary, alone or inside Dict and Tuple."
        )
    if len(path) == DEEPEST_ACTION:
        raise InputError(f"Dict and Tuple actions may be nested {DEEPEST_ACTION} deep{place}.")
    for name, part in named_parts(space):
        _require_action_kinds(part, (*path, name))


def _walk(space: spaces.Space, path: _Path) -> Iterator[tuple[_Path, spaces.Space]]:
    """Yield the path and the space of each array, depth first."""
    if isinstance(space, ARRAY_SPACES):
        yield path, space
    elif isinstance(space, spaces.Dict):
        for name, part in space.items():
            yield from _walk(part, (*path, name))
    elif isinstance(space, spaces.Tuple):
        for index, part in enumerate(space):
            yield from _walk(part, (*path, index))
    else:
        require_gymnasium_space(space, "The observation space")
        message = (
            f"{type(space).__name__} observations (at '{_key(path)}') are not supported. "
            "Use Box, Discrete, MultiDiscrete or MultiBinary, alone or inside Dict and Tuple."
        )
        if type(space).__module__.startswith("minigrid."):
            message += _MINIGRID_FIX
        raise InputError(message)


def space_to_data(space: Any) -> dict[str, Any]:
    """Describe a supported space as plain data, which JSON can hold."""
    if isinstance(space, spaces.Dict):
        pairs = [[name, space_to_data(part)] for name, part in space.items()]
        return {"type": "Dict", "parts": pairs}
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
    return {
        "type": "Box",
        "low": _bound_to_data(space.low),
        "high": _bound_to_data(space.high),
        "shape": list(space.shape),
        "dtype": dtype,
    }


def space_from_data(data: Mapping[str, Any]) -> spaces.Space:
    """Rebuild the space that `space_to_data` described."""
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
            # A Box holds two bounds and two flags for each number, so at least four bytes.
            require_memory(4 * math.prod(data["shape"]), "A stored Box", "Is the file damaged?")
            low = np.full(data["shape"], data["low"], data["dtype"])
            high = np.full(data["shape"], data["high"], data["dtype"])
            return spaces.Box(low, high, dtype=data["dtype"])
    raise ValueError(f"unknown kind of space {data['type']!r}")


def _bound_to_data(bound: np.ndarray) -> Any:
    """Return one number if the bound is the same everywhere, and else nested lists."""
    if bound.size and (bound == bound.flat[0]).all():
        return bound.flat[0].tolist()
    return bound.tolist()
