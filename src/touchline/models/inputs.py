"""Checks on what a user hands to a model for one agent: observations, masks, flags and actions."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from gymnasium import spaces

from touchline.base.errors import InputError
from touchline.envs.format.actions import ActionFormat
from touchline.envs.format.masks import MASK_KEY, read_mask, without_legal_action
from touchline.envs.format.spaces import Leaves, choice_counts, is_nested
from touchline.envs.format.step_format import Group

Arrays = dict[str, np.ndarray]
"""The arrays of a batch of observations by their flat keys, each [env, ...]."""


@dataclass(frozen=True)
class AgentInputs:
    """One agent's inputs. A single observation is held as a batch of one env.

    Attributes:
        batch_shape: (envs,) for a batch, and () for a single observation.
        observations: as the env gave them, each [env, ...].
        masks: [env, option], or None.
        starts: [env], where the user has marked a new episode.
        absent: [env], where the agent is not there.
    """

    batch_shape: tuple[int, ...]
    observations: Arrays
    masks: np.ndarray | None
    starts: np.ndarray
    absent: np.ndarray

    @classmethod
    def checked(
        cls, group: Group, observation: Any, mask: Any, episode_start: Any, alive: Any
    ) -> Self:
        """Make an agent's inputs from the arguments of `predict`, or refuse them."""
        observations, batch_shape = checked_arrays(group.observation_space, observation)
        n_envs = batch_shape[0] if batch_shape else 1
        starts = _checked_flags("episode_start", episode_start, n_envs)
        absent = ~_checked_flags("alive", alive, n_envs)
        if mask is None and group.masked and isinstance(observation, Mapping):
            mask = observation.get(MASK_KEY)
        masks = _checked_masks(group, mask, absent, is_batch=bool(batch_shape))
        return cls(batch_shape, observations, masks, starts, absent)

    def checked_actions(self, space: Any, action: Any) -> np.ndarray:
        """Return the agent's actions [env, *space.shape] in int64 or float32, or refuse them.

        Dict and Tuple actions are packed, as [env, size].
        """
        if is_nested(space):
            return self._checked_parts(ActionFormat(space), action)
        actions = np.asarray(action)
        expected = self.batch_shape + space.shape
        if actions.shape != expected or actions.dtype.kind not in "biuf":
            raise InputError(
                f"Expected an action for each observation, as numbers shaped {expected}, "
                f"but got {actions.dtype} shaped {actions.shape}."
            )
        actions = actions.reshape(-1, *space.shape)
        is_absent = self.absent.reshape(-1, *[1] * len(space.shape))
        is_valid = _are_members(actions, space) | is_absent
        if not is_valid.all():
            first = actions[np.argwhere(~is_valid)[0][0]]
            raise InputError(
                f"The action {first.tolist()} is outside its space, {space}. "
                "Pass actions as the env gets them."
            )
        filler = blank_action(space)
        return np.where(is_absent, 0, actions).astype(filler.dtype) + is_absent * filler

    def _checked_parts(self, packing: ActionFormat, action: Any) -> np.ndarray:
        arrays = []
        values = packing.batched_parts(action, self.batch_shape)
        for part, value in zip(packing.parts, values, strict=True):
            try:
                arrays.append(self.checked_actions(part.space, value))
            except InputError as error:
                raise InputError(f"In the action's '{part.key}': {error}") from None
        return packing.join(arrays, self.absent.shape)


def blank_action(space: Any) -> np.ndarray:
    """Return an action [*space.shape] that stands for an absent agent's, in int64 or float32."""
    if is_nested(space):
        return ActionFormat(space).blank()
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        return np.array(space.start).astype(np.int64)
    return np.zeros(space.shape, np.float32)


def checked_arrays(
    space: spaces.Space, given: Any, what: str = "observation"
) -> tuple[Arrays, tuple[int, ...]]:
    """Split one member of a space, or a batch of them, into arrays [env, ...].

    With them comes the shape of the batch, which is () for a single member.
    """
    leaves = Leaves(space)
    try:
        arrays = {key: np.asarray(part) for key, part in leaves.split(given).items()}
    except ValueError as error:
        hint = "reset() returns the observation and an info: pass only the first."
        raise InputError(f"The {what} is no array of numbers. {hint}") from error
    except (LookupError, TypeError) as error:
        raise InputError(f"The {what} lacks a part of {space}: {error!r}") from error

    first_key, first = next(iter(arrays.items()))
    is_batch = first.ndim > len(leaves.spaces[first_key].shape)
    batch_shape = first.shape[:1] if is_batch else ()
    for key, array in arrays.items():
        leaf = leaves.spaces[key]
        name = f"'{key}'" if what == "observation" else f"the {what}'s '{key}'"
        if array.shape != batch_shape + leaf.shape:
            raise InputError(
                f"Expected {name} shaped {leaf.shape}, or a batch of those, but got {array.shape}. "
                f"Pass {what}s unstacked, as the model's make_env() gives them."
            )
        if array.dtype.kind != "f":
            continue
        if not np.isfinite(array).all():
            raise InputError(f"{name} is not finite.")
        if leaf.dtype.kind != "f" and (array % 1).any():
            raise InputError(f"{name} must hold whole numbers. Pass {what}s unnormalised.")
    if not is_batch:
        arrays = {key: array[None] for key, array in arrays.items()}
    return arrays, batch_shape


def _checked_flags(name: str, given: Any, n_envs: int) -> np.ndarray:
    flags = np.asarray(given, bool)  # None is false
    if flags.shape not in ((), (1,), (n_envs,)):
        raise InputError(
            f"{name} needs one entry for each of {n_envs} envs, and has the shape {flags.shape}."
        )
    return np.broadcast_to(flags, n_envs)


def _checked_masks(
    group: Group, mask: Any, absent: np.ndarray, is_batch: bool
) -> np.ndarray | None:
    if mask is None and group.masked:
        raise InputError(
            "This model was trained with action masks: "
            "pass action_mask=, with all ones for no limit."
        )
    if mask is None:
        return None
    n_envs = len(absent)
    flat = read_mask(mask, group.action_space, n_envs if is_batch else None)
    width = sum(choice_counts(group.action_space))
    if not width:
        raise InputError("Action masks need Discrete or MultiDiscrete actions.")
    if flat.size != n_envs * width:
        raise InputError(
            f"Expected {width} mask entries for each of {n_envs} observations, got {flat.size}."
        )
    masks = flat.reshape(n_envs, width) | absent[:, None]
    if without_legal_action(masks, group.action_space).any():
        raise InputError("The action mask leaves no legal action.")
    return masks


def _are_members(actions: np.ndarray, space: Any) -> np.ndarray:
    """Tell for each number in actions [env, *space.shape] whether the space allows it."""
    if isinstance(space, spaces.Box):
        # In the space's own type, a bound such as 0.1 is equal to itself.
        numbers = actions.astype(space.dtype)
        return np.isfinite(numbers) & (numbers >= space.low) & (numbers <= space.high)
    if isinstance(space, spaces.MultiBinary):
        return (actions == 0) | (actions == 1)
    counts = np.reshape(choice_counts(space), space.shape)
    last = space.start + (counts - 1).astype(space.dtype)
    return (actions >= space.start) & (actions <= last) & (actions % 1 == 0)
