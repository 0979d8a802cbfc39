"""Action masks: one flag for each option, with the choices of a MultiDiscrete laid end to end."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from touchline.base.errors import InputError
from touchline.envs.format.misfit import Misfit
from touchline.envs.format.spaces import choice_counts, choice_starts

MASK_KEY = "action_mask"


def flat_mask(mask: Any, batched: bool = True) -> np.ndarray:
    """Turn a mask into one flat array of bools.

    Gymnasium's form for MultiDiscrete is taken too: tuples that are nested as `nvec` is. If the
    mask may be `batched`, the arrays in a tuple can be [env, option], and the result then has the
    envs one after another.
    """
    flags = _join_parts(mask, batched).ravel()
    if flags.dtype == bool:
        return flags
    is_valid = flags.dtype.kind in "iuf" and flags.min(initial=0) >= 0  # a NaN fails this too
    if not is_valid:
        raise Misfit(f"An action mask has 1 for a legal option and 0 for any other, not {mask!r}.")
    return flags.astype(bool)


def find_mask(observation: Any, info: Any) -> np.ndarray | None:
    """Return the mask [option] that an observation holds, or else its info, or else None."""
    for holder in (observation, info):
        if isinstance(holder, Mapping) and holder.get(MASK_KEY) is not None:
            return flat_mask(holder[MASK_KEY], batched=False)
    return None


def write_mask(target: np.ndarray, mask: np.ndarray | None) -> None:
    """Copy a mask into `target` [option]. Raise `Misfit` if it is missing or of another size."""
    if mask is None or mask.size != target.size:
        given = "none" if mask is None else f"one of {mask.size}"
        raise Misfit(f"Expected an action mask of {target.size} entries, and the env gave {given}.")
    target[:] = mask


def require_maskable(space: spaces.Space) -> None:
    """Raise `InputError` unless the actions of this space can be masked."""
    if not choice_counts(space):
        raise InputError(
            "Action masks need Discrete or MultiDiscrete actions. Set action_masks: false."
        )


def without_legal_action(masks: np.ndarray, space: spaces.Space) -> np.ndarray:
    """Map masks [..., option] to flags [...], true where some choice has no legal option."""
    has_option = np.logical_or.reduceat(masks, choice_starts(space), axis=-1)  # [..., choice]
    return np.asarray(~has_option.all(axis=-1))


def random_action(space: Any, mask: np.ndarray | None) -> Any:
    """Draw an action that the mask [option] allows, from the space's own generator."""
    if mask is None:
        return space.sample()
    choices = iter(np.split(mask.astype(np.int8), choice_starts(space)[1:]))

    def nest(shape: tuple[int, ...]) -> Any:
        if not shape:
            return next(choices)
        return tuple(nest(shape[1:]) for _ in range(shape[0]))

    return space.sample(nest(space.shape))


def _join_parts(mask: Any, batched: bool) -> np.ndarray:
    is_nested = isinstance(mask, tuple | list) and len(mask) > 0 and not np.isscalar(mask[0])
    if not is_nested:
        return np.asarray(mask)
    parts = [_join_parts(part, batched) for part in mask]
    if batched and isinstance(mask, tuple):
        return np.hstack(parts)  # side by side, so that each env's choices stay together
    return np.hstack([part.ravel() for part in parts])
