"""Checks a dataset's episodes against the env's spaces, and joins them as `Demonstrations`."""

import logging
from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from touchline.base.errors import InputError
from touchline.envs.format.actions import ActionFormat
from touchline.envs.format.masks import MASK_KEY, read_mask, without_legal_action
from touchline.envs.format.spaces import Leaves, choice_counts, choice_starts
from touchline.envs.format.step_format import Group
from touchline.parts.experience.demonstrations.dataset import Demonstrations

logger = logging.getLogger("touchline")


class EpisodeReader:
    """Takes Minari's episodes one by one. `stored` are the leaves of the dataset's observations.

    Attributes:
        steps: those taken so far.
    """

    def __init__(self, dataset: str, group: Group, stored: Leaves) -> None:
        self.steps = 0
        self._dataset = dataset
        self._group = group
        self._stored = stored
        self._leaves = Leaves(group.observation_space).spaces
        self._format = ActionFormat(group.action_space)
        self._action_spaces = [part.space for part in self._format.parts] or [group.action_space]
        self._clipped = 0  # actions
        self._frames: dict[str, list[np.ndarray]] = {key: [] for key in self._leaves}
        self._masks: list[np.ndarray] = []
        self._actions: list[np.ndarray] = []
        self._rewards: list[np.ndarray] = []
        self._terminated: list[bool] = []

    def add(self, episode: Mapping[str, Any]) -> None:
        """Take an episode, or refuse it. One that ends in its middle counts as several."""
        try:
            self._add(episode)
        except InputError as error:
            raise InputError(f"Episode {episode['id']} of {self._dataset}: {error}") from None

    def finish(self) -> Demonstrations:
        """Return all that has been taken."""
        if self._clipped:
            message = "%s of the actions in %s lie outside their Box, and are clipped to it."
            logger.warning(message, f"{self._clipped:,}", self._dataset)
        return Demonstrations(
            frames={key: np.concatenate(parts) for key, parts in self._frames.items()},
            masks=np.concatenate(self._masks) if self._group.masked else None,
            actions=np.concatenate(self._actions),
            rewards=np.concatenate(self._rewards),
            lengths=np.array([len(rewards) for rewards in self._rewards]),
            terminated=np.array(self._terminated),
        )

    def _add(self, episode: Mapping[str, Any]) -> None:
        length = len(episode["rewards"])
        if not length:
            return
        rewards = _numbers(np.ravel(episode["rewards"]), (length,), np.float32, "the rewards")
        terminated = _numbers(np.ravel(episode["terminations"]), (length,), bool, "terminations")
        truncated = _numbers(np.ravel(episode["truncations"]), (length,), bool, "truncations")
        stored = self._stored.split(episode["observations"])
        frames = {
            key: _members(stored[key], space, length + 1, f"'{key}'")
            for key, space in self._leaves.items()
        }
        parts = self._action_parts(episode["actions"], length)
        actions = self._format.join(parts, (length,)) if self._format.parts else parts[0]
        masks = self._checked_masks(episode, parts) if self._group.masked else None

        ended = terminated | truncated
        ended[-1] = True  # a recording that just stops has been truncated
        first = 0
        for stop in (np.flatnonzero(ended) + 1).tolist():
            for key, array in frames.items():
                self._frames[key].append(array[first : stop + 1])
            if masks is not None:
                self._masks.append(masks[first : stop + 1])
            self._actions.append(actions[first:stop])
            self._rewards.append(rewards[first:stop])
            self._terminated.append(bool(terminated[stop - 1]))
            first = stop
        self.steps += length

    def _action_parts(self, actions: Any, length: int) -> list[np.ndarray]:
        parts = []
        is_outside = np.zeros(length, bool)
        for values, space in zip(self._format.parts_of(actions), self._action_spaces, strict=True):
            part = _members(values, space, length, "the actions")
            if isinstance(space, spaces.Box):
                inside = part.clip(space.low, space.high)
                is_outside |= (inside != part).reshape(length, -1).any(1)
                part = inside
            parts.append(part)
        self._clipped += int(is_outside.sum())
        return parts

    def _checked_masks(self, episode: Mapping[str, Any], parts: list[np.ndarray]) -> np.ndarray:
        """Return the masks [frame, option], which must allow every action that was taken."""
        holders = [episode["observations"], episode.get("infos")]
        given = [
            each[MASK_KEY] for each in holders if isinstance(each, Mapping) and MASK_KEY in each
        ]
        if not given:
            raise InputError(
                f"the env has action masks, and the episode has no '{MASK_KEY}' in its "
                "observations or infos. Record them, or set action_masks: false."
            )
        space = self._group.action_space
        length = len(parts[0])
        shape = (length + 1, sum(choice_counts(space)))
        flags = read_mask(_with_tuples(given[0]), space, length + 1)
        if flags.size != np.prod(shape):
            raise InputError(
                f"its action masks must be shaped {shape}, and have {flags.size} entries."
            )
        masks = flags.reshape(shape).copy()

        choices = [
            (part - own.start).astype(np.int64).reshape(length, -1)
            for part, own in zip(parts, self._action_spaces, strict=True)
            if choice_counts(own)
        ]
        is_legal = np.take_along_axis(masks[:-1], np.hstack(choices) + choice_starts(space), 1).all(
            1
        )
        if not is_legal.all():
            raise InputError(
                f"the action of step {is_legal.argmin()} is one that its mask rules out."
            )
        masks[without_legal_action(masks, space)] = True  # as a last one may be
        return masks


def _with_tuples(value: Any) -> Any:
    """Undo what Minari does to a tuple in an info: its keys are `_index_0`, or in Arrow `0`."""
    if not isinstance(value, Mapping):
        return value
    parts = {key: _with_tuples(part) for key, part in value.items()}
    for prefix in ("_index_", ""):
        keys = [f"{prefix}{index}" for index in range(len(parts))]
        if keys and set(keys) == parts.keys():
            return tuple(parts[key] for key in keys)
    return parts


def _numbers(values: Any, shape: tuple[int, ...], dtype: Any, name: str) -> np.ndarray:
    """Return the values in `dtype`, unless that would change more than a float's last digits."""
    array = np.asarray(values)
    if array.shape != shape or array.dtype.kind not in "biuf":
        raise InputError(f"{name} must be numbers shaped {shape}, not {array.dtype} {array.shape}.")
    with np.errstate(invalid="ignore", over="ignore"):
        cast = array.astype(dtype, copy=False)
        is_kept = np.isfinite(cast.astype(np.float32)) if cast.dtype.kind == "f" else cast == array
    if not is_kept.all():
        step = np.argwhere(~is_kept)[0]
        raise InputError(f"at step {step[0]}, there is {array[tuple(step)]} in {name}.")
    return cast


def _members(values: Any, space: Any, count: int, name: str) -> np.ndarray:
    """Return `count` members of an array space. A Box's bounds are not checked."""
    array = _numbers(values, (count, *space.shape), space.dtype, name)
    if isinstance(space, spaces.Box):
        return array
    first = getattr(space, "start", 0)
    counts = np.reshape(choice_counts(space), space.shape) if choice_counts(space) else np.array(2)
    is_outside = (array < first) | (array > first + (counts - 1).astype(space.dtype))
    if is_outside.any():
        step = np.argwhere(is_outside)[0][0]
        raise InputError(f"at step {step}, {array[step]} in {name} is outside {space}.")
    return array
