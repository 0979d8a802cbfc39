"""A Gymnasium env as a team of one."""

import logging
from collections.abc import Mapping
from copy import deepcopy
from typing import Any

import gymnasium as gym
import numpy as np

from touchline.base.errors import InputError
from touchline.envs.adapters.faults import RESET_FIX, STEP_FIX, require_spaces
from touchline.envs.adapters.scoring import Scorecard
from touchline.envs.adapters.snapshots import (
    ActionLog,
    copy_row,
    replay,
    row_equals,
    stateful_layers,
)
from touchline.envs.format.infos import copy_info
from touchline.envs.format.masks import find_mask, read_mask, require_maskable, write_mask
from touchline.envs.format.misfit import Misfit
from touchline.envs.format.spaces import Leaves, require_action_space
from touchline.envs.format.step_format import SOLO, Episode, Group, Layout, Needs, StepArrays

logger = logging.getLogger("touchline")


class GymAdapter:
    """Moves data between one Gymnasium env and its row of the arrays.

    It starts the first episode at once, since only a reset shows whether the env has action masks.

    Attributes:
        layout: The env's one group.
        scorecard: The running score, which is kept beneath the wrappers.
        info: The info of the latest step or reset. It is the env's own, and not a copy.
    """

    def __init__(self, env: gym.Env, row: int, seed: int, needs: Needs) -> None:
        require_spaces(env)
        require_action_space(env.action_space)
        self.env = env
        self.row = row
        self.scorecard: Scorecard = env.get_wrapper_attr("scorecard")
        self._at = (row, 0)
        self._leaves = Leaves(env.observation_space)
        self._action_space = env.action_space
        self._takes_ints = isinstance(env.action_space, gym.spaces.Discrete)
        self._info_keys = needs.info_keys
        self._layers = stateful_layers(env)
        self._mask_method = self.get("action_masks") if self.has("action_masks") else None
        if needs.masks and self._mask_method is not None and not callable(self._mask_method):
            raise InputError("The env's action_masks must be a method that returns the mask.")

        self._start(seed)
        self._leaves.check(self._observation)
        masked = needs.masks and self._mask() is not None
        if masked:
            require_maskable(env.action_space)
        self._may_miss_masks = needs.masks and not masked and row == 0  # one warning is enough
        group = Group((SOLO,), env.observation_space, env.action_space, masked)
        self.layout = Layout({SOLO: group})

    def bind(self, arrays: StepArrays) -> None:
        """Keep the pool's arrays, and write the first observation."""
        self._arrays = arrays[SOLO]
        self._action = self._arrays.actions[self.row, 0, ...]  # a view, even of one number
        self._for_env = self._arrays.action_format.for_env
        # A memoryview sets one item faster than an array does.
        self._reward = self._arrays.rewards[self.row].data
        self._terminated = self._arrays.terminated[self.row].data
        self._truncated = self._arrays.truncated[self.row].data
        self._arrays.alive[self.row] = True
        self._publish()

    def reset(self, seed: int | None) -> None:
        """Start a new episode, and drop the score of any that was under way."""
        self._start(seed)
        self._publish()

    def step(self) -> bool:
        """Take the action in the arrays, and say whether the episode ended."""
        if self._layers is None:
            self._action_log.add(self._action.tobytes())
        # The env gets a copy, which it may keep or change.
        action = self._action.item() if self._takes_ints else self._for_env(self._action)
        self._observation, reward, terminated, truncated, self.info = self.env.step(action)

        if type(self.info) is not dict and not isinstance(self.info, Mapping):
            raise Misfit(f"{STEP_FIX} Its info is {self.info!r}.")
        if self._may_miss_masks:
            self._warn_of_late_masks()
        if type(reward) is float:
            self._reward[0] = reward
        else:
            self._arrays.rewards[self._at] = reward
        try:
            self._terminated[0] = bool(terminated)
            self._truncated[0] = bool(truncated)
        except ValueError:
            flags = f"{terminated!r} and {truncated!r}"
            raise Misfit(f"terminated and truncated must each be one bool, not {flags}.") from None
        if terminated or truncated:
            self._publish_ending(terminated)
            return True
        self._publish()
        return False

    def restart(self, keep_ending: bool) -> Episode | None:
        """Begin the next episode, and return the scored one that this completes, if any.

        With `keep_ending`, the new `info` also holds `final_obs` and `final_info`.
        """
        # These are read before the reset, since an env may reuse one array and one dict for ever.
        success = self.info.get("is_success")
        extras = {key: str(self.info[key]) for key in self._info_keys if key in self.info}
        ending = {}
        if keep_ending:
            ending["final_obs"] = deepcopy(self._observation)
            ending["final_info"] = copy_info(self.info)

        score = self._start(None)
        self.info = {**self.info, **ending}
        self._publish()
        if score is None:  # only a life was lost
            return None
        missing = set(self._info_keys) - extras.keys()
        if missing:
            raise InputError(
                f"monitor_kwargs: the last info of an episode has no {sorted(missing)}."
            )
        reward, length = score
        if success is not None:
            success = bool(success)
        return Episode(self.row, reward, length, success, extras=extras or None)

    def has(self, name: str) -> bool:
        """Say whether the env or any of its wrappers has the attribute."""
        return self.env.has_wrapper_attr(name)

    def get(self, name: str) -> Any:
        """Return the attribute of the outermost layer that has it."""
        return self.env.get_wrapper_attr(name)

    def state_dict(self) -> dict[str, Any]:
        """Return the env's own snapshot if it has one, and else what replays its episode so far."""
        if self._layers is not None:
            return {
                "layers": [layer.state_dict() for layer in self._layers],
                "generator": self._generator_state(),
            }
        return {
            "seed": self._seed,
            "generator": self._generator_at_start,
            "actions": self._action_log.saved(),
            "reward": self.scorecard.reward,
        }

    def load_state_dict(self, state: dict[str, Any]) -> bool:
        """Go back to a saved state, whose observation the arrays hold. Say whether it worked."""
        if ("layers" in state) != (self._layers is not None):
            return False
        if state["generator"] is not None and self._generator_at_start is not None:
            self.env.np_random.bit_generator.state = state["generator"]
        if self._layers is None:
            return self._replay(state)
        for layer, saved in zip(self._layers, state["layers"], strict=True):
            layer.load_state_dict(saved)
        return True

    def _replay(self, state: dict[str, Any]) -> bool:
        """Play the saved episode again, and say whether that led to the saved point."""
        if state["actions"] is None:
            return False
        lasting = self._arrays.lasting()
        expected = copy_row(lasting, self.row)
        self.reset(state["seed"])
        for _ in replay(state["actions"], self._action):
            if self.step():
                return False
        return row_equals(lasting, self.row, expected) and self.scorecard.reward == state["reward"]

    def _generator_state(self) -> Any:
        # Older envs put a RandomState there, which has no bit generator.
        bits = getattr(self.env.np_random, "bit_generator", None)
        return None if bits is None else bits.state

    def _start(self, seed: int | None) -> tuple[float, int] | None:
        """Reset the env, and return the reward and length of any scored episode that this ends."""
        self._seed = seed
        self._generator_at_start = self._generator_state()
        self._action_log = ActionLog()
        result = self.env.reset(seed=seed)
        is_pair = isinstance(result, tuple | list) and len(result) == 2
        if not is_pair or not isinstance(result[1], Mapping):
            raise Misfit(RESET_FIX)
        self._observation, self.info = result
        return self.scorecard.take_finished()

    def _publish(self) -> None:
        """Write what the agent acts on next."""
        arrays = self._arrays
        self._leaves.write(arrays.observations, self._at, self._observation)
        if arrays.action_masks is not None:
            write_mask(arrays.action_masks[self._at], self._mask())

    def _publish_ending(self, terminated: bool) -> None:
        """Write the episode's last observation, and the mask to bootstrap with."""
        arrays = self._arrays
        self._leaves.write(arrays.last_observations, self._at, self._observation)
        if arrays.last_action_masks is None:
            return
        mask = None if terminated else self._mask()  # only a truncation is bootstrapped from
        if mask is not None and mask.any():
            write_mask(arrays.last_action_masks[self._at], mask)
        else:
            arrays.last_action_masks[self._at] = True

    def _mask(self) -> np.ndarray | None:
        if self._mask_method is None:
            return find_mask(self._observation, self.info, self._action_space)
        return read_mask(self._mask_method(), self._action_space)

    def _warn_of_late_masks(self) -> None:
        self._may_miss_masks = False
        if self._mask() is not None:
            logger.warning("The env's action masks are not used, as its reset() gives none.")
