"""A Gymnasium env as a team of one."""

from collections.abc import Mapping
from copy import deepcopy
from typing import Any

import gymnasium as gym
import numpy as np

from touchline.envs.scoring import Scorecard
from touchline.envs.spaces import ARRAY_SPACES, Leaves, choice_counts
from touchline.envs.step_format import SOLO, Group, GroupArrays
from touchline.errors import InputError

MASK_KEY = "action_mask"


class GymAdapter:
    """Moves data between one env and its row of the arrays.

    It starts the first episode at once, since only a reset shows whether the env has action masks.
    """

    def __init__(self, env: gym.Env, row: int, seed: int, use_masks: bool) -> None:
        if not isinstance(env.action_space, ARRAY_SPACES):
            raise InputError(
                f"{type(env.action_space).__name__} actions are not supported. "
                "Use Box, Discrete, MultiDiscrete or MultiBinary."
            )
        self.env = env
        self.row = row
        self.scorecard: Scorecard = env.get_wrapper_attr("scorecard")
        self._leaves = Leaves(env.observation_space)
        self._scalar_actions = isinstance(env.action_space, gym.spaces.Discrete)
        self._mask_method = env.get_wrapper_attr("action_masks") if env.has_wrapper_attr("action_masks") else None
        self._start(seed)
        self._check_observation()
        self._has_stepped = False
        masked = use_masks and self._mask() is not None
        if masked and not choice_counts(env.action_space):
            raise InputError("Action masks need Discrete or MultiDiscrete actions. Set action_masks: false.")
        self.groups = {SOLO: Group((SOLO,), env.observation_space, env.action_space, masked)}

    def bind(self, arrays: dict[str, GroupArrays]) -> None:
        self._arrays = arrays[SOLO]
        self._arrays.alive[self.row] = True
        self._publish()

    def reset(self, seed: int | None) -> None:
        self._start(seed)
        self._publish()

    def step(self) -> bool:
        """Take the action in the arrays, and say whether the episode ended."""
        arrays, row = self._arrays, self.row
        sent = arrays.actions[row, 0]
        self._actions.append(sent.tolist())
        action = int(sent) if self._scalar_actions else np.array(sent)  # the env's own, to keep or change
        self._observation, arrays.rewards[row, 0], terminated, truncated, self.info = self.env.step(action)
        if not self._has_stepped:
            self._has_stepped = True
            self._check_observation()
        arrays.terminated[row, 0] = terminated
        arrays.truncated[row, 0] = truncated
        if terminated or truncated:
            self._write(arrays.last_observations)
            return True
        self._publish()
        return False

    def restart(self, keep_info: bool) -> tuple[tuple[float, int] | None, bool | None]:
        """Begin the next episode. Returns the score that this completed, if any, and the env's word on success."""
        success = self.info.get("is_success")
        # Copied first, since an env may reuse one array and one dict for ever.
        ending = {"final_obs": deepcopy(self._observation), "final_info": deepcopy(self.info)} if keep_info else {}
        score = self._start(None)
        self.info = {**self.info, **ending}
        self._publish()
        return score, None if success is None else bool(success)

    def state_dict(self) -> dict[str, Any]:
        """The env's own snapshot if it offers one; else what is needed to replay the episode so far."""
        if hasattr(self.env, "state_dict"):
            return {"snapshot": self.env.state_dict()}
        return {"seed": self._seed, "generator": self._generator, "actions": np.array(self._actions)}

    def load_state_dict(self, state: dict[str, Any]) -> bool:
        """Return to a saved state, given arrays that hold its observation. If that fails, reset and return False."""
        if "snapshot" in state:
            self.env.load_state_dict(state["snapshot"])  # type: ignore[attr-defined]
            return True
        saved = {key: array[self.row, 0].copy() for key, array in self._arrays.observations.items()}
        if state["generator"] is not None:
            self.env.np_random.bit_generator.state = state["generator"]
        self.reset(state["seed"])
        ended = False
        for action in state["actions"]:
            self._arrays.actions[self.row, 0] = action
            if ended := self.step():
                break
        if ended or any((array[self.row, 0] != saved[key]).any() for key, array in self._arrays.observations.items()):
            self.reset(None)
            return False
        return True

    def _start(self, seed: int | None) -> tuple[float, int] | None:
        self._seed = seed
        bits = getattr(self.env.np_random, "bit_generator", None)  # older envs put a RandomState there
        self._generator = bits and bits.state
        self._actions: list[Any] = []
        self._observation, self.info = self.env.reset(seed=seed)
        return self.scorecard.take_finished()

    def _write(self, target: dict[str, np.ndarray]) -> None:
        for key, part in self._leaves.split(self._observation).items():
            target[key][self.row, 0] = part

    def _publish(self) -> None:
        self._write(self._arrays.observations)
        if self._arrays.action_masks is not None:
            mask, options = self._mask(), self._arrays.action_masks.shape[-1]
            if mask is None or mask.size != options:
                raise ValueError(f"expected an action mask of {options} entries, got {mask!r}")
            self._arrays.action_masks[self.row, 0] = mask

    def _mask(self) -> np.ndarray | None:
        if self._mask_method is not None:
            return flat_mask(self._mask_method())
        for holder in (self._observation, self.info):
            if isinstance(holder, Mapping) and MASK_KEY in holder:
                return flat_mask(holder[MASK_KEY])
        return None

    def _check_observation(self) -> None:
        """Writing into the arrays would silently broadcast a wrong shape and round a wrong type."""
        try:
            parts = self._leaves.split(self._observation)
        except (KeyError, IndexError, TypeError) as error:
            raise InputError(f"The env's observation lacks a part of its space ({error!r}).") from error
        for key, part in parts.items():
            value, space = np.asarray(part), self._leaves.spaces[key]
            rounded = space.dtype.kind != "f" and not np.array_equal(value, value.astype(space.dtype))
            if value.shape != space.shape or rounded:
                raise InputError(
                    f"The env gave '{key}' as {value.dtype} of shape {value.shape}, "
                    f"but its space says {space.dtype} of shape {space.shape}."
                )


def flat_mask(mask: Any) -> np.ndarray:
    """One array, also from Gymnasium's form for MultiDiscrete: a tuple with an array for each choice."""
    return np.hstack(mask).astype(bool) if isinstance(mask, tuple) else np.asarray(mask, dtype=bool).ravel()
