"""Action masks: one flag for each option, with the choices of a MultiDiscrete laid end to end."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from touchline.envs.spaces import choice_counts
from touchline.errors import InputError

MASK_KEY = "action_mask"


def flat_mask(mask: Any) -> np.ndarray:
    """One array, also from Gymnasium's form for MultiDiscrete: a tuple with an array for each choice."""
    return np.hstack(mask).astype(bool) if isinstance(mask, tuple) else np.asarray(mask, dtype=bool).ravel()


def find_mask(observation: Any, info: Any) -> np.ndarray | None:
    for holder in (observation, info):
        if isinstance(holder, Mapping) and holder.get(MASK_KEY) is not None:
            return flat_mask(holder[MASK_KEY])
    return None


def write_mask(target: np.ndarray, mask: np.ndarray | None) -> None:
    if mask is None or mask.size != target.size:
        raise ValueError(f"expected an action mask of {target.size} entries, got {mask!r}")
    target[:] = mask


def require_maskable(space: spaces.Space) -> None:
    if not choice_counts(space):
        raise InputError("Action masks need Discrete or MultiDiscrete actions. Set action_masks: false.")


def without_legal_action(masks: np.ndarray, space: spaces.Space) -> np.ndarray:
    """Masks [..., options] -> [...], true where some choice of the action has no legal option."""
    starts = np.cumsum([0, *choice_counts(space)[:-1]])
    return np.asarray(~np.logical_or.reduceat(masks, starts, axis=-1).all(axis=-1))


def random_action(space: Any, mask: np.ndarray | None) -> Any:
    """A legal action, from the space's own generator."""
    if mask is None:
        return space.sample()
    choices = tuple(np.split(mask.astype(np.int8), np.cumsum(choice_counts(space))[:-1]))
    return space.sample(choices[0] if isinstance(space, spaces.Discrete) else choices)
