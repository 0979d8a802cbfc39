"""The vector envs that reset by themselves, in the step that ends an episode or in the next."""

import logging
from collections.abc import Mapping
from copy import deepcopy
from typing import Any

import numpy as np
from gymnasium.envs.classic_control.cartpole import CartPoleVectorEnv
from gymnasium.vector import AutoresetMode, VectorEnv

from touchline.base.errors import InputError
from touchline.envs.adapters.batched.protocol import Arrays, InfoOf, Seen, Step
from touchline.envs.adapters.batched.reading import BatchInfo, rows_of
from touchline.envs.adapters.batched.vector_env import (
    VectorBatch,
    bare_env,
    find_attribute,
    holds_single_envs,
    only_rows,
)
from touchline.envs.format.infos import Info
from touchline.envs.format.masks import find_mask, write_mask
from touchline.envs.format.misfit import Misfit
from touchline.envs.format.step_format import SOLO
from touchline.envs.format.tensors import copy_of, on_host, placed_like

_MODE_FIX = "Set metadata['autoreset_mode'] to the gymnasium.vector.AutoresetMode that it follows."

logger = logging.getLogger("touchline")


def as_batch(env: Any, uses_masks: bool) -> VectorBatch:
    """Return the batch that suits a vector env's way of ending its episodes."""
    mode = _mode_of(env)
    if mode is AutoresetMode.SAME_STEP:
        return SameStep(env, uses_masks)
    # A reset by mask forestalls the autoreset of Gymnasium's two vectors. Other envs may ignore the
    # mask, and wrappers may count on the step of the reset.
    if mode is AutoresetMode.DISABLED or holds_single_envs(env):
        return VectorBatch(env, uses_masks)
    if type(env) is CartPoleVectorEnv:
        return CartPoles(env, uses_masks)
    return NextStep(env, uses_masks)


class NextStep(VectorBatch):
    """Envs that spend the step after an episode's last on their reset.

    That step cannot be taken out of turn, as it would also move every other env.
    """

    def __init__(self, env: Any, uses_masks: bool) -> None:
        super().__init__(env, uses_masks)
        self.restarts_any = False
        self.restarts_late = self.size > 1
        self._has_warned = False

    def reset(self, seed: int | None) -> Seen:
        self._resetting = np.zeros(self.size, bool)
        return super().reset(seed)

    def step(self, actions: dict[str, Any]) -> Step:
        self._actions = deepcopy(actions[SOLO])
        step, info = self._step(actions[SOLO])
        ended = step.terminated | step.truncated
        if _last_observations_in(info) is not None or (ended & self._resetting).any():
            raise Misfit(f"The env does not spend a step on its reset. {_MODE_FIX}")
        if not self._has_warned and step.scores[self._resetting].any():
            self._has_warned = True
            logger.warning(
                "The env pays a reward in the step that should only reset it. That is left out. "
                "If it resets in the step that ends an episode, it must say so. %s",
                _MODE_FIX,
            )
        self._resetting = ended
        return step

    def restart(self, envs: np.ndarray) -> Seen | None:
        if not self._resetting.all():
            return None
        return self.step({SOLO: self._actions}).seen  # no env is left that this would move

    def snapshot(self) -> Any:
        snapshot = super().snapshot()
        return snapshot and snapshot | {"resetting": self._resetting.copy()}

    def restore(self, snapshot: Any) -> None:
        super().restore(snapshot)
        self._resetting = np.array(snapshot["resetting"])


class SameStep(VectorBatch):
    """Envs that reset in the step that ends an episode, and put its end in the info."""

    def __init__(self, env: Any, uses_masks: bool) -> None:
        super().__init__(env, uses_masks)
        self.restarts_any = False
        self._has_warned = False

    def reset(self, seed: int | None) -> Seen:
        seen = super().reset(seed)
        self._keep(seen)
        return seen

    def step(self, actions: dict[str, Any]) -> Step:
        step, info = self._step(actions[SOLO])
        envs = np.flatnonzero(step.terminated | step.truncated)
        acted_on = self._acted_on
        self._keep(step.seen)
        if not len(envs):
            return step

        last = self._last_observations(info, envs)
        if last is None:
            self._warn()
            last = rows_of(acted_on, envs)
        observations = {}
        for key, array in step.seen.observations[SOLO].items():
            observations[key] = copy_of(array)
            observations[key][envs] = placed_like(last[key], array)
        info_of = self._step_infos(info, set(envs.tolist()))
        masks = self._step_masks(observations, info_of, envs)
        return step._replace(seen=Seen({SOLO: observations}, info_of, masks))

    def restart(self, envs: np.ndarray) -> Seen | None:
        return only_rows(self._seen, envs)

    def snapshot(self) -> Any:
        snapshot = super().snapshot()
        acted_on = {key: on_host(array) for key, array in self._acted_on.items()}
        return snapshot and snapshot | {"acted_on": acted_on}

    def restore(self, snapshot: Any) -> None:
        super().restore(snapshot)
        self._acted_on = snapshot["acted_on"]

    def _keep(self, seen: Seen) -> None:
        """Copy the observations, which the env may overwrite in its next step."""
        self._acted_on = {key: copy_of(array) for key, array in seen.observations[SOLO].items()}

    def _last_observations(self, info: Mapping[str, Any], envs: np.ndarray) -> Arrays | None:
        """Return the rows of the envs that have ended, if the info has them."""
        given = _last_observations_in(info)
        if given is None:
            return None
        is_by_env = isinstance(given, list) or getattr(given, "dtype", None) == np.dtype(object)
        if not is_by_env:  # Isaac Lab gives a whole batch of observations
            return rows_of(self._reader.read(given, self.size), envs)
        leaves = self._reader.leaves
        last = {key: on_host(array) for key, array in rows_of(self._acted_on, envs).items()}
        for row, env in enumerate(envs):
            try:
                parts = {key: on_host(part) for key, part in leaves.split(given[env]).items()}
            except (LookupError, TypeError) as error:
                raise Misfit(f"The final_obs of env {env} lacks a part of its space.") from error
            leaves.write(last, row, leaves.join(parts), f"The final_obs of env {env}")
        return last

    def _step_infos(self, info: Mapping[str, Any], ended: set[int]) -> InfoOf:
        """Return the infos of the step itself. An ended env's usual entries are its reset's."""
        usual = self._seen.info_of
        if "final_info" not in info:
            return usual
        final = BatchInfo({"info": info["final_info"]}, self.size)

        def info_of(env: int) -> Info:
            return final(env)["info"] if env in ended else usual(env)

        return info_of

    def _step_masks(self, last: Arrays, info_of: InfoOf, envs: np.ndarray) -> np.ndarray | None:
        """Return the masks with the ended envs' last ones, which allow all if they are unknown."""
        if self._seen.masks is None:
            return None
        masks = self._seen.masks.copy()
        masks[envs] = True
        if info_of is not self._seen.info_of or "action_mask" in last:
            for env in envs.tolist():
                observation = {key: on_host(array[env]) for key, array in last.items()}
                mask = find_mask(observation, info_of(env), self._action_space)
                if mask is not None:
                    write_mask(masks[env], mask)
        return masks

    def _warn(self) -> None:
        if not self._has_warned:
            self._has_warned = True
            logger.warning(
                "The env resets in the step that ends an episode, and its info has no 'final_obs'. "
                "The observation before the last action stands in for the last one, so values at "
                "a time limit are approximate."
            )


class CartPoles(VectorBatch):
    """Gymnasium's batched CartPole. Its state is a few arrays, so single envs can be reset."""

    def restart(self, envs: np.ndarray) -> Seen | None:
        env = self.env
        env.state[:, envs] = env.np_random.uniform(env.low, env.high, (4, len(envs)))
        env.steps[envs] = 0
        env.prev_done[envs] = False
        return only_rows(self._see(env.state.T.astype(np.float32), {}), envs)

    def snapshot(self) -> Any:
        return {
            "state": self.env.state.copy(),
            "steps": self.env.steps.copy(),
            "generator": self.env.np_random.bit_generator.state,
        }

    def restore(self, snapshot: Any) -> None:
        self.env.state[:] = snapshot["state"]
        self.env.steps[:] = snapshot["steps"]
        self.env.np_random.bit_generator.state = snapshot["generator"]


def _last_observations_in(info: Mapping[str, Any]) -> Any:
    return info.get("final_obs", info.get("final_observation"))  # the latter is Gymnasium 0.29's


def _mode_of(env: Any) -> AutoresetMode:
    bare = bare_env(env)
    # Vectors may share one dict of metadata, so an attribute of their own comes first.
    declared = getattr(bare, "autoreset_mode", None)
    declared = declared or (find_attribute(env, "metadata") or {}).get("autoreset_mode")
    if declared is None and not isinstance(bare, VectorEnv):
        return AutoresetMode.SAME_STEP  # as Isaac Lab's envs do
    if declared is None:
        logger.warning("The vector env is taken to reset on the next step. %s", _MODE_FIX)
        return AutoresetMode.NEXT_STEP
    try:
        return AutoresetMode(declared)
    except ValueError:
        raise InputError(f"The env's autoreset mode is {declared!r}. {_MODE_FIX}") from None
