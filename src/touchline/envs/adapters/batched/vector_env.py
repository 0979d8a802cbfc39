"""A Gymnasium `VectorEnv`, or an env in Isaac Lab's style, as a `Batch`."""

import sys
from collections.abc import Iterator, Mapping, Sequence
from typing import Any
from weakref import WeakValueDictionary

import gymnasium as gym
import numpy as np
from gymnasium.vector import AsyncVectorEnv, SyncVectorEnv, VectorWrapper

from touchline.base.errors import InputError
from touchline.envs.adapters.batched.protocol import Batch, Seen, Step
from touchline.envs.adapters.batched.reading import (
    BatchInfo,
    ObservationReader,
    read_masks,
    read_numbers,
    rows_of,
)
from touchline.envs.adapters.faults import RESET_FIX, STEP_FIX
from touchline.envs.format.actions import ActionFormat
from touchline.envs.format.masks import MASK_KEY, read_mask
from touchline.envs.format.misfit import Misfit, require_gymnasium_space
from touchline.envs.format.spaces import require_action_space
from touchline.envs.format.step_format import SOLO, Group
from touchline.envs.format.tensors import are_equal, is_tensor

# Same-step autoreset puts these in the info. They describe the episode before.
ENDING_KEYS = tuple(
    mask + key for key in ("final_obs", "final_observation", "final_info") for mask in ("", "_")
)

# An evaluation would otherwise reset the training envs without any error.
_IN_USE: WeakValueDictionary[int, Any] = WeakValueDictionary()


class RawRewards(VectorWrapper):
    """Keeps the rewards of the latest step, as they are beneath the wrappers above it."""

    latest: np.ndarray

    def step(self, actions: Any) -> Any:
        """Step the envs, and note their rewards."""
        result = self.env.step(actions)
        self.latest = read_numbers(result[1], "The reward", self.num_envs, np.float64)
        return result


def layers_of(env: Any) -> Iterator[Any]:
    """Yield an env's wrappers from the outermost inwards, and then the env itself."""
    while isinstance(env, VectorWrapper | gym.Wrapper):
        yield env
        env = env.env
    yield env


def bare_env(env: Any) -> Any:
    """Return the env inside all the wrappers."""
    return list(layers_of(env))[-1]


def require_unused(env: Any) -> None:
    """Refuse a vector env that a batch already holds."""
    if id(bare_env(env)) in _IN_USE:
        raise InputError(
            "The env factory returned an env that is in use. It must make a new env each time."
        )


def find_attribute(env: Any, name: str) -> Any:
    """Return the attribute of the outermost layer that has it, or None."""
    return next((getattr(each, name) for each in layers_of(env) if hasattr(each, name)), None)


def holds_single_envs(env: Any) -> bool:
    """Say whether this is one of Gymnasium's two vectors of single envs."""
    return isinstance(env, SyncVectorEnv | AsyncVectorEnv)


class VectorBatch(Batch):
    """What all autoreset modes share. By itself it serves envs that never reset unasked.

    Args:
        env: The vector env, with its wrappers.
        uses_masks: Whether to read action masks.
    """

    _seen: Seen  # after the latest step or reset

    def __init__(self, env: Any, uses_masks: bool) -> None:
        self.env = env
        self.size = int(find_attribute(env, "num_envs"))
        self.fps = (find_attribute(env, "metadata") or {}).get("render_fps")
        observation_space = _single_space(env, "observation")
        self._action_space = _single_space(env, "action")
        require_action_space(self._action_space)
        self._action_format = ActionFormat(self._action_space)
        self.agents = {SOLO: Group((SOLO,), observation_space, self._action_space)}
        self._reader = ObservationReader(observation_space)
        self._bare = bare_env(env)
        self._raw_rewards = next((e for e in layers_of(env) if isinstance(e, RawRewards)), None)
        self._uses_masks = uses_masks
        self._has_mask_method = uses_masks and self.has("action_masks")
        self._device: Any = None  # where actions go, if the env gives tensors
        _IN_USE[id(self._bare)] = self._bare

    def keep_tensors(self) -> None:
        self._reader.keeps_tensors = self._reader.may_keep_tensors

    def reset(self, seed: int | None) -> Seen:
        observations, info = _require_count(self.env.reset(seed=seed), 2, RESET_FIX)
        self._seen = self._see(observations, info)
        for part in self._reader.leaves.split(observations).values():
            if is_tensor(part):
                self._device = part.device
        return self._seen

    def step(self, actions: dict[str, Any]) -> Step:
        return self._step(actions[SOLO])[0]

    def restart(self, envs: np.ndarray) -> Seen | None:
        mask = np.zeros(self.size, bool)
        mask[envs] = True
        others = np.flatnonzero(~mask)
        before = rows_of(self._seen.observations[SOLO], others)
        result = self.env.reset(options={"reset_mask": mask})
        seen = self._see(*_require_count(result, 2, RESET_FIX))
        after = rows_of(seen.observations[SOLO], others)
        if not all(are_equal(before[key], after[key]) for key in before):
            raise Misfit(
                "reset(options={'reset_mask': mask}) must reset only the envs in the mask, "
                "and give the other envs' observations unchanged."
            )
        return only_rows(seen, envs)

    def draw(self) -> list[Any]:
        pictures = self.env.render()
        is_one_scene = pictures is None or getattr(pictures, "ndim", None) == 3
        return [pictures] * self.size if is_one_scene else list(pictures)

    def has(self, name: str) -> bool:
        if self._asks_each_env(name):
            return all(self._bare.call("has_wrapper_attr", name))
        return any(hasattr(layer, name) for layer in layers_of(self.env))

    def get(self, name: str) -> Any:
        if self._asks_each_env(name):
            return self._bare.call("get_wrapper_attr", name)[0]
        return find_attribute(self.env, name)

    def call(self, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Any]:
        if self._asks_each_env(name):
            return list(self._bare.call(name, *args, **kwargs))
        return super().call(name, args, kwargs)

    def snapshot(self) -> Any:
        layers = list(layers_of(self.env))
        stateful = [layer for layer in layers if not isinstance(layer, RawRewards)]
        if not all(hasattr(type(layer), "load_state_dict") for layer in stateful):
            return None
        generator = getattr(self._bare, "np_random", None)
        bits = getattr(generator, "bit_generator", None)
        return {
            "layers": [layer.state_dict() for layer in stateful],
            "generator": None if bits is None else bits.state,
        }

    def restore(self, snapshot: Any) -> None:
        if snapshot["generator"] is not None:
            self._bare.np_random.bit_generator.state = snapshot["generator"]
        stateful = [layer for layer in layers_of(self.env) if not isinstance(layer, RawRewards)]
        for layer, state in zip(stateful, snapshot["layers"], strict=True):
            layer.load_state_dict(state)

    def close(self) -> None:
        _IN_USE.pop(id(self._bare), None)
        self.env.close()

    def _step(self, actions: Any) -> tuple[Step, Mapping[str, Any]]:
        """Return the step just as the env gave it, and the whole batch's info."""
        given = actions if self._device is None else self._as_tensors(actions)
        result = _require_count(self.env.step(given), 5, STEP_FIX)
        observations, rewards, terminated, truncated, info = result
        self._seen = self._see(observations, info)
        rewards = read_numbers(rewards, "The reward", self.size, np.float64)
        scores = rewards if self._raw_rewards is None else self._raw_rewards.latest
        terminated = read_numbers(terminated, "terminated", self.size, bool)
        truncated = read_numbers(truncated, "truncated", self.size, bool)
        return Step(self._seen, rewards[:, None], scores[:, None], terminated, truncated), info

    def _as_tensors(self, actions: Any) -> Any:
        torch = sys.modules["torch"]  # the env's tensors show that it is loaded
        parts = self._action_format.parts_of(actions)
        return self._action_format.nest([torch.as_tensor(part).to(self._device) for part in parts])

    def _see(self, observations: Any, info: Any) -> Seen:
        arrays = self._reader.read(observations, self.size)
        info_of = BatchInfo(info, self.size, without=ENDING_KEYS)
        masks = None
        if self._uses_masks:
            holders = (self._method_masks(), observations, info)
            masks = read_masks(holders, self._action_space, self.size)
        return Seen({SOLO: arrays}, info_of, masks)

    def _method_masks(self) -> dict[str, Any] | None:
        if not self._has_mask_method:
            return None
        answers = self.call("action_masks", (), {})
        if self._asks_each_env("action_masks"):
            return {MASK_KEY: [read_mask(mask, self._action_space) for mask in answers]}
        return {MASK_KEY: answers[0]}

    def _asks_each_env(self, name: str) -> bool:
        """Say whether a name is for the single envs inside, as no wrapper adds it."""
        wrappers = list(layers_of(self.env))[:-1]
        is_added = any(hasattr(each, name) and not hasattr(self._bare, name) for each in wrappers)
        return holds_single_envs(self._bare) and not is_added


def only_rows(seen: Seen, envs: np.ndarray) -> Seen:
    """Cut what a whole batch sees down to some envs."""
    observations = {agent: rows_of(arrays, envs) for agent, arrays in seen.observations.items()}
    return Seen(observations, seen.info_of, None if seen.masks is None else seen.masks[envs])


def _single_space(env: Any, kind: str) -> gym.Space:
    name = f"single_{kind}_space"
    space = find_attribute(env, name)
    if space is None:
        raise InputError(f"The batched env has no {name}. Set it to the {kind} space of one env.")
    require_gymnasium_space(space, f"The env's {name}")
    return space


def _require_count(result: Any, count: int, fix: str) -> Sequence[Any]:
    if not isinstance(result, tuple | list) or len(result) != count:
        raise Misfit(fix)
    return result
