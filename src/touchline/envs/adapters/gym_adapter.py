"""A Gymnasium env as a team of one."""

import logging
from collections.abc import Mapping
from copy import deepcopy
from typing import Any

import gymnasium as gym
import numpy as np

from touchline.base.errors import InputError
from touchline.envs.adapters.faults import RESET_FIX, STEP_FIX, Misfit, require_spaces
from touchline.envs.adapters.scoring import Scorecard
from touchline.envs.adapters.snapshots import ActionLog, replay, stateful_layers
from touchline.envs.format.masks import find_mask, flat_mask, require_maskable, write_mask
from touchline.envs.format.spaces import Leaves, require_action_space
from touchline.envs.format.step_format import SOLO, Episode, Group, Layout, Needs, StepArrays

logger = logging.getLogger("touchline")


class GymAdapter:
    """Moves data between one env and its row of the arrays.

    It starts the first episode at once, since only a reset shows whether the env has action masks.
    """

    def __init__(self, env: gym.Env, row: int, seed: int, needs: Needs) -> None:
        require_spaces(env)
        require_action_space(env.action_space)
        self.env = env
        self.row = row
        self.scorecard: Scorecard = env.get_wrapper_attr("scorecard")
        self._leaves = Leaves(env.observation_space)
        self._scalar_actions = isinstance(env.action_space, gym.spaces.Discrete)
        self._mask_method = (
            env.get_wrapper_attr("action_masks") if env.has_wrapper_attr("action_masks") else None
        )
        if self._mask_method is not None and needs.masks and not callable(self._mask_method):
            raise InputError("The env's action_masks must be a method that returns the mask.")
        self._layers, self._info_keys = stateful_layers(env), needs.info_keys
        self._start(seed)
        self._leaves.check(self._observation)
        masked = needs.masks and self._mask() is not None
        self._may_miss_masks = needs.masks and not masked and row == 0
        if masked:
            require_maskable(env.action_space)
        self.layout = Layout(
            {SOLO: Group((SOLO,), env.observation_space, env.action_space, masked)}
        )

    def bind(self, arrays: StepArrays) -> None:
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
        if self._layers is None:
            self._actions.add(sent)
        action = (
            int(sent) if self._scalar_actions else np.array(sent)
        )  # the env's own, to keep or change
        self._observation, arrays.rewards[row, 0], terminated, truncated, self.info = self.env.step(
            action
        )
        if type(self.info) is not dict and not isinstance(self.info, Mapping):
            raise Misfit(f"{STEP_FIX} Its info is {self.info!r}.")
        if self._may_miss_masks:
            self._warn_of_late_masks()
        try:
            arrays.terminated[row, 0] = terminated = bool(terminated)
            arrays.truncated[row, 0] = truncated = bool(truncated)
        except ValueError:
            flags = f"{terminated!r} and {truncated!r}"
            raise Misfit(f"terminated and truncated must each be one bool, not {flags}.") from None
        if terminated or truncated:
            self._leaves.write(arrays.last_observations, (row, 0), self._observation)
            if arrays.last_action_masks is not None:
                mask = (
                    None if terminated else self._mask()
                )  # only a truncation is bootstrapped from
                if mask is not None and mask.any():
                    write_mask(arrays.last_action_masks[row, 0], mask)
                else:
                    arrays.last_action_masks[row, 0] = True
            return True
        self._publish()
        return False

    def restart(self, keep_ending: bool) -> Episode | None:
        """Begin the next episode. Returns the scored one that this completed, if any."""
        success = self.info.get("is_success")
        extras = {key: str(self.info[key]) for key in self._info_keys if key in self.info}
        # Copied first, since an env may reuse one array and one dict for ever.
        ending = (
            {"final_obs": deepcopy(self._observation), "final_info": deepcopy(self.info)}
            if keep_ending
            else {}
        )
        score = self._start(None)
        self.info = {**self.info, **ending}
        self._publish()
        if score and (missing := set(self._info_keys) - extras.keys()):
            raise InputError(
                f"monitor_kwargs: the last info of an episode has no {sorted(missing)}."
            )
        return score and Episode(
            self.row, *score, None if success is None else bool(success), extras=extras or None
        )

    def has(self, name: str) -> bool:
        return self.env.has_wrapper_attr(name)

    def get(self, name: str) -> Any:
        return self.env.get_wrapper_attr(name)

    def state_dict(self) -> dict[str, Any]:
        """The env's own snapshot if it offers one; else what is needed to replay the episode so far."""
        if self._layers is not None:
            return {
                "layers": [layer.state_dict() for layer in self._layers],
                "generator": self._generator_state(),
            }
        started = {"seed": self._seed, "generator": self._generator}
        return started | {"actions": self._actions.saved(), "reward": self.scorecard.reward}

    def load_state_dict(self, state: dict[str, Any]) -> bool:
        """Return to a saved state, given arrays that hold its observation. False if that fails."""
        if ("layers" in state) != (self._layers is not None):
            return False
        if state["generator"] is not None and self._generator is not None:
            self.env.np_random.bit_generator.state = state["generator"]
        if self._layers is not None:
            for layer, saved in zip(self._layers, state["layers"], strict=True):
                layer.load_state_dict(saved)
            return True
        if state["actions"] is None:
            return False
        shown = {name: array[self.row].copy() for name, array in self._arrays.lasting().items()}
        self.reset(state["seed"])
        if any(self.step() for _ in replay(state["actions"], self._arrays.actions[self.row])):
            return False
        same = (
            np.array_equal(array[self.row], shown[name])
            for name, array in self._arrays.lasting().items()
        )
        return all(same) and self.scorecard.reward == state["reward"]

    def _generator_state(self) -> Any:
        bits = getattr(
            self.env.np_random, "bit_generator", None
        )  # older envs put a RandomState there
        return bits and bits.state

    def _start(self, seed: int | None) -> tuple[float, int] | None:
        self._seed, self._generator, self._actions = seed, self._generator_state(), ActionLog()
        result = self.env.reset(seed=seed)
        if not (
            isinstance(result, tuple | list) and len(result) == 2 and isinstance(result[1], Mapping)
        ):
            raise Misfit(RESET_FIX)
        self._observation, self.info = result
        return self.scorecard.take_finished()

    def _warn_of_late_masks(self) -> None:
        self._may_miss_masks = False
        if self._mask() is not None:
            logger.warning("The env's action masks are not used, as its reset() gives none.")

    def _publish(self) -> None:
        self._leaves.write(self._arrays.observations, (self.row, 0), self._observation)
        if self._arrays.action_masks is not None:
            write_mask(self._arrays.action_masks[self.row, 0], self._mask())

    def _mask(self) -> np.ndarray | None:
        if self._mask_method is None:
            return find_mask(self._observation, self.info)
        return flat_mask(self._mask_method(), batched=False)
