"""The spaces in an SB3 zip, and from them those of its env.

SB3 stores what its network sees: frames already stacked, and images with their channels first.
"""

import re
from typing import Any

import numpy as np
from gymnasium import spaces

from touchline.base.errors import InputError
from touchline.envs.format.spaces import ROOT, Leaves, is_byte_image
from touchline.interop.sb3.plain_pickle import Record, as_array, as_dtype, as_mapping


def from_record(record: Record) -> spaces.Space:
    """From a pickled space. Its fields tell its kind, so a subclass will do."""
    if "spaces" not in record.state:
        return _array_space(record)
    parts = as_mapping(record.state["spaces"])
    return spaces.Dict([(key, _array_space(part)) for key, part in parts.items()])


def _array_space(record: Record) -> spaces.Space:
    fields = record.state
    dtype = as_dtype(fields["dtype"]).newbyteorder("=").type
    if "low" in fields:
        low, high = (as_array(fields[bound]).astype(dtype) for bound in ("low", "high"))
        return spaces.Box(low, high, dtype=dtype)
    if "nvec" in fields:
        start = as_array(fields["start"]) if "start" in fields else None
        return spaces.MultiDiscrete(as_array(fields["nvec"]), dtype, start=start)
    if shape := [int(as_array(side)) for side in _shape(fields)]:
        return spaces.MultiBinary(shape if len(shape) > 1 else shape[0])
    return spaces.Discrete(int(as_array(fields["n"])), start=int(as_array(fields.get("start", 0))))


def from_printed_fields(fields: dict[str, Any], needs_bounds: bool) -> spaces.Space | None:
    """From what SB3 prints beside a pickle, which cuts long arrays short and leaves a Dict out."""
    shape = tuple(_shape(fields) or ())
    if "low" in fields:
        low, high = (_numbers(fields[bound]) for bound in ("low", "high"))
        if low.size == high.size == np.prod(shape):
            low, high = (bound.astype(fields["dtype"]).reshape(shape) for bound in (low, high))
            return spaces.Box(low, high, dtype=fields["dtype"])
        return None if needs_bounds else spaces.Box(low.min(), high.max(), shape, fields["dtype"])
    if "nvec" in fields:
        return spaces.MultiDiscrete(_numbers(fields["nvec"]).reshape(shape))
    if "n" not in fields:
        return None
    if shape:
        return spaces.MultiBinary(shape if len(shape) > 1 else shape[0])
    return spaces.Discrete(int(fields["n"]), start=int(fields.get("start", 0)))


def _shape(fields: dict[str, Any]) -> Any:
    return fields.get("_shape", fields.get("shape"))  # old releases of Gym have no underscore


def _numbers(printed: str) -> np.ndarray:
    words = re.split(r"[\[\]\s]+", printed)
    return np.array([word for word in words if word not in ("", "...")], float)


def count_frames(seen: spaces.Space, env: spaces.Space) -> int:
    """How many of the env's observations are stacked in `seen`; 1 if it is no such stack."""
    stacks, frames = Leaves(seen).spaces, Leaves(env).spaces
    if stacks.keys() != frames.keys() or not all(map(_could_be_a_stack, stacks.values())):
        return 1
    counts = {int(np.prod(stacks[key].shape) // np.prod(frames[key].shape)) for key in stacks}
    count = max(counts)
    if len(counts) > 1 or count < 2:
        return 1
    for key, stack in stacks.items():
        axis = _stacking_axis(stack)
        if stack.shape[axis] % count:
            return 1
        frame = _one_frame(stack, count)
        if frames[key].shape not in (frame.shape, _channels_last(frame).shape):
            return 1
        # VecFrameStack repeats each bound, which tells most stacks from a longer observation.
        for one, many in ((frame.low, stack.low), (frame.high, stack.high)):
            if not np.array_equal(one.repeat(count, axis), many):
                return 1
    return count


def before_stacking(seen: spaces.Space, count: int, env: spaces.Space | None) -> spaces.Space:
    """The space of one observation, for a network that sees `count` of them in the space `seen`.

    An entry that the `env` has in a shape that fits is the env's own. Any other image gets its
    channels last, as nearly every env has them. The entries of a Dict keep the order in which the
    network joins them.
    """
    in_env = {} if env is None else Leaves(env).spaces

    def entry(key: str, stack: Any) -> spaces.Space:
        frame, given = _one_frame(stack, count), in_env.get(key)
        if not isinstance(frame, spaces.Box):
            return frame
        turned = _channels_last(frame)
        is_alike = isinstance(given, spaces.Box) and is_byte_image(given) == is_byte_image(frame)
        if given is not None and is_alike and given.shape in (frame.shape, turned.shape):
            return given
        return turned

    if isinstance(seen, spaces.Dict):
        return spaces.Dict([(key, entry(key, part)) for key, part in seen.items()])
    return entry(ROOT, seen)


def _could_be_a_stack(space: spaces.Space) -> bool:
    return isinstance(space, spaces.Box) and space.shape != ()


def _stacking_axis(stack: spaces.Box) -> int:
    return 0 if is_byte_image(stack) else -1


def _one_frame(stack: Any, count: int) -> Any:
    if count == 1:
        return stack
    if not _could_be_a_stack(stack) or stack.shape[_stacking_axis(stack)] % count:
        raise InputError(f"frame_stack is {count}, but the model sees {stack}, which is no stack.")
    axis = _stacking_axis(stack)
    kept = range(0, stack.shape[axis], count)
    low, high = stack.low.take(kept, axis), stack.high.take(kept, axis)
    return spaces.Box(low, high, dtype=stack.dtype.type)


def _channels_last(frame: spaces.Box) -> spaces.Box:
    if not is_byte_image(frame):
        return frame
    return spaces.Box(0, 255, (*frame.shape[1:], frame.shape[0]), np.uint8)
