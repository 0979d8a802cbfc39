"""Action masks: one flag for each option, with all of an action's choices laid end to end."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from touchline.base.errors import InputError
from touchline.envs.format.actions import ActionFormat
from touchline.envs.format.misfit import Misfit
from touchline.envs.format.spaces import choice_counts, choice_starts, is_nested, named_parts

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


def read_mask(mask: Any, space: Any, envs: int | None = None) -> np.ndarray:
    """Do what `flat_mask` does for one env's mask, or for that of a batch of `envs`.

    For Dict and Tuple actions the mask may also be nested as the `space` is. A part whose mask is
    None, or is left out of a dict, is then unlimited.
    """
    if not is_nested(space):
        return flat_mask(mask, batched=envs is not None)
    return _nested_mask(mask, space, envs, "The action mask").ravel()


def masks_by_part(mask: Any, space: Any, subject: str) -> list[tuple[Any, Any, Any]] | None:
    """List the name, space and mask of a Dict's or Tuple's own parts; None if the mask is flat."""
    if isinstance(space, spaces.Dict) and isinstance(mask, Mapping):
        # Beside each entry of a vector env's info lie the flags of the envs that gave it.
        known = {*space.spaces, *(f"_{name}" for name in space.spaces)}
        if unknown := [name for name in mask if name not in known]:
            raise Misfit(f"{subject} has {unknown}, but the action's parts are {list(space)}.")
        return [(name, part, mask.get(name)) for name, part in named_parts(space)]
    if isinstance(space, spaces.Tuple) and _holds_masks(mask):
        if len(mask) != len(space):
            raise Misfit(
                f"{subject} has {len(mask)} parts, and the action has {len(space)}. "
                "Give None for a part without a mask."
            )
        return [(index, part, mask[index]) for index, part in named_parts(space)]
    return None


def find_mask(observation: Any, info: Any, space: Any = None) -> np.ndarray | None:
    """Return the mask [option] that an observation holds, or else its info, or else None."""
    for holder in (observation, info):
        if isinstance(holder, Mapping) and holder.get(MASK_KEY) is not None:
            return read_mask(holder[MASK_KEY], space)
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
    """Draw an action that the mask [option] allows, from the space's own generator.

    A Dict or Tuple action is packed, as the pool's arrays hold it.
    """
    if is_nested(space):
        return _random_packed_action(ActionFormat(space), mask)
    if mask is None:
        return space.sample()
    choices = iter(np.split(mask.astype(np.int8), choice_starts(space)[1:]))

    def nest(shape: tuple[int, ...]) -> Any:
        if not shape:
            return next(choices)
        return tuple(nest(shape[1:]) for _ in range(shape[0]))

    return space.sample(nest(space.shape))


def _random_packed_action(actions: ActionFormat, mask: np.ndarray | None) -> np.ndarray:
    drawn = []
    first = 0
    for part in actions.parts:
        options = sum(choice_counts(part.space))
        own = mask[first : first + options] if options and mask is not None else None
        drawn.append(random_action(part.space, own))
        first += options
    return actions.join(drawn, ())


def _nested_mask(mask: Any, space: Any, envs: int | None, subject: str) -> np.ndarray:
    """Return the mask [option] of a space or of a part of one, or for a batch [env, option]."""
    options = sum(choice_counts(space))
    shape = (options,) if envs is None else (envs, options)
    if mask is None:
        return np.ones(shape, bool)
    if envs is not None and _is_by_env(mask):
        if len(mask) != envs:
            raise Misfit(f"{subject} is a list of {len(mask)} masks, for {envs} envs.")
        return np.stack([_nested_mask(each, space, None, subject) for each in mask])

    parts = masks_by_part(mask, space, subject)
    if parts is not None:
        columns = [np.ones((*shape[:-1], 0), bool)]
        for name, part, own in parts:
            flags = _nested_mask(own, part, envs, f"{subject}[{name!r}]")
            if envs is not None and isinstance(mask, Mapping) and f"_{name}" in mask:
                flags = flags | ~np.asarray(mask[f"_{name}"], bool)[:, None]
            columns.append(flags)
        return np.concatenate(columns, -1)

    if not options:
        raise Misfit(
            f"{subject} is for a {type(space).__name__} with no Discrete or MultiDiscrete in it, "
            "which cannot be masked. Give None, or set action_masks: false."
        )
    flags = flat_mask(mask, batched=envs is not None)
    if flags.size != np.prod(shape):
        raise Misfit(f"{subject} must be shaped {shape}, and has {flags.size} entries.")
    return flags.reshape(shape)


def _holds_masks(mask: Any) -> bool:
    return isinstance(mask, tuple | list) and len(mask) > 0 and not np.isscalar(mask[0])


def _is_by_env(mask: Any) -> bool:
    """Say whether a batch's mask holds each env's own, as a list or an array of objects does."""
    if isinstance(mask, np.ndarray):
        return mask.dtype == object
    return isinstance(mask, list) and _holds_masks(mask)


def _join_parts(mask: Any, batched: bool) -> np.ndarray:
    if not _holds_masks(mask):
        return np.asarray(mask)
    parts = [_join_parts(part, batched) for part in mask]
    if batched and isinstance(mask, tuple):
        return np.hstack(parts)  # side by side, so that each env's choices stay together
    return np.hstack([part.ravel() for part in parts])
