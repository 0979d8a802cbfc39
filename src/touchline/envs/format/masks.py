"""Action masks: one flag for each option, with the choices of a MultiDiscrete laid end to end."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from touchline.base.errors import InputError
from touchline.envs.format.misfit import Misfit
from touchline.envs.format.spaces import choice_counts

MASK_KEY = "action_mask"


def flat_mask(mask: Any, batched: bool = True) -> np.ndarray:
    """One flat array, also from Gymnasium's form for MultiDiscrete: tuples nested as `nvec` is.

    If it may be `batched`, arrays in a tuple can be [env, options], and the envs come one by one.
    """
    flags = _joined(mask, batched).ravel()
    if flags.dtype != bool and (flags.dtype.kind not in "iuf" or not flags.min(initial=0) >= 0):
        raise Misfit(f"An action mask has 1 for a legal option and 0 for any other, not {mask!r}.")
    return flags.astype(bool, copy=False)


def _joined(mask: Any, batched: bool) -> np.ndarray:
    if not isinstance(mask, tuple | list) or not mask or np.isscalar(mask[0]):
        return np.asarray(mask)
    parts = [_joined(part, batched) for part in mask]
    return np.hstack(parts if batched and isinstance(mask, tuple) else [p.ravel() for p in parts])


def find_mask(observation: Any, info: Any) -> np.ndarray | None:
    for holder in (observation, info):
        if isinstance(holder, Mapping) and holder.get(MASK_KEY) is not None:
            return flat_mask(holder[MASK_KEY], batched=False)
    return None


def write_mask(target: np.ndarray, mask: np.ndarray | None) -> None:
    if mask is None or mask.size != target.size:
        given = "none" if mask is None else f"one of {mask.size}"
        raise Misfit(f"Expected an action mask of {target.size} entries, and the env gave {given}.")
    target[:] = mask


def require_maskable(space: spaces.Space) -> None:
    if not choice_counts(space):
        raise InputError(
            "Action masks need Discrete or MultiDiscrete actions. Set action_masks: false."
        )


def without_legal_action(masks: np.ndarray, space: spaces.Space) -> np.ndarray:
    """Masks [..., options] -> [...], true where some choice of the action has no legal option."""
    starts = np.cumsum([0, *choice_counts(space)[:-1]])
    return np.asarray(~np.logical_or.reduceat(masks, starts, axis=-1).all(axis=-1))


def random_action(space: Any, mask: np.ndarray | None) -> Any:
    """A legal action, from the space's own generator."""
    if mask is None:
        return space.sample()
    choices = iter(np.split(mask.astype(np.int8), np.cumsum(choice_counts(space))[:-1]))

    def nested(shape: tuple[int, ...]) -> Any:
        return tuple(nested(shape[1:]) for _ in range(shape[0])) if shape else next(choices)

    return space.sample(nested(space.shape))
