"""From the space that an SB3 network sees to that of its env's single frames.

SB3 stores what its network sees: frames already stacked, and images with their channels first.
"""

import math
from typing import Any

import numpy as np
from gymnasium import spaces

from touchline.base.errors import InputError
from touchline.envs.format.spaces import ROOT, Leaves, is_byte_image


def count_frames(seen: spaces.Space, env: spaces.Space) -> int:
    """Return how many of the env's observations are stacked in `seen`; 1 if it is no such stack."""
    stacks = Leaves(seen).spaces
    frames = Leaves(env).spaces
    if stacks.keys() != frames.keys() or not all(map(_could_be_a_stack, stacks.values())):
        return 1
    counts = {math.prod(stacks[key].shape) // math.prod(frames[key].shape) for key in stacks}
    count = max(counts)
    if len(counts) > 1 or count < 2:
        return 1
    is_stacked = all(_is_a_stack_of(stacks[key], frames[key], count) for key in stacks)
    return count if is_stacked else 1


def before_stacking(seen: spaces.Space, count: int, env: spaces.Space | None) -> spaces.Space:
    """Return the space of one observation, for a network that sees `count` of them in `seen`.

    An entry that the `env` has in a shape that fits is the env's own. Any other image gets its
    channels last, as nearly every env has them. The entries of a Dict keep the order in which the
    network joins them.
    """
    in_env = {} if env is None else Leaves(env).spaces
    if not isinstance(seen, spaces.Dict):
        return _entry(seen, count, in_env.get(ROOT))
    return spaces.Dict([(key, _entry(part, count, in_env.get(key))) for key, part in seen.items()])


def _entry(stack: Any, count: int, in_env: spaces.Space | None) -> spaces.Space:
    frame = _one_frame(stack, count)
    if not isinstance(frame, spaces.Box):
        return frame
    turned = _channels_last(frame)
    if isinstance(in_env, spaces.Box):
        is_the_same_kind = is_byte_image(in_env) == is_byte_image(frame)
        if is_the_same_kind and in_env.shape in (frame.shape, turned.shape):
            return in_env
    return turned


def _is_a_stack_of(stack: spaces.Box, in_env: spaces.Space, count: int) -> bool:
    axis = _stacking_axis(stack)
    if stack.shape[axis] % count:
        return False
    frame = _one_frame(stack, count)
    if in_env.shape not in (frame.shape, _channels_last(frame).shape):
        return False
    # VecFrameStack repeats each bound, which tells most stacks from a longer observation.
    repeats_low = np.array_equal(frame.low.repeat(count, axis), stack.low)
    repeats_high = np.array_equal(frame.high.repeat(count, axis), stack.high)
    return repeats_low and repeats_high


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
    low = stack.low.take(kept, axis)
    high = stack.high.take(kept, axis)
    return spaces.Box(low, high, dtype=stack.dtype.type)


def _channels_last(frame: spaces.Box) -> spaces.Box:
    if not is_byte_image(frame):
        return frame
    return spaces.Box(0, 255, (*frame.shape[1:], frame.shape[0]), np.uint8)
