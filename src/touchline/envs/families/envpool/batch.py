"""An EnvPool as a `Batch`. It resets an env a step late, but it can step any envs by themselves."""

import secrets
import warnings
from typing import Any

import envpool
import numpy as np

from touchline.base.errors import InputError
from touchline.base.global_generators import env_seed
from touchline.base.processes import usable_cores
from touchline.envs.adapters.batched.protocol import Batch, Seen, Step
from touchline.envs.adapters.batched.reading import BatchInfo, ObservationReader, read_masks
from touchline.envs.format.actions import ActionFormat
from touchline.envs.format.infos import Info
from touchline.envs.format.spaces import require_action_space
from touchline.envs.format.step_format import SOLO, Group

_SEEDS = 2**31  # EnvPool's are signed 32-bit integers
_BOOKKEEPING = ("env_id", "players")  # entries of its infos that say nothing of an env


class EnvPoolBatch(Batch):
    """The envs of one task. EnvPool takes seeds only when it is made, so a seed makes it anew."""

    def __init__(self, task: str, size: int, kwargs: dict[str, Any], uses_masks: bool) -> None:
        self.size = size
        self._task = task
        self._kwargs = {"num_threads": min(size, usable_cores()), **kwargs, "num_envs": size}
        self._uses_masks = uses_masks
        self._pool: Any = None
        try:
            spec = envpool.make_spec(task, **self._kwargs)
        except (TypeError, ValueError, AssertionError) as error:
            raise InputError(f"Cannot make envpool/{task}: {error}") from error
        if spec.config.max_num_players > 1:
            raise InputError(f"envpool/{task} has several players, and only tasks of one train.")
        with warnings.catch_warnings(action="ignore"):  # of float64 bounds for float32 spaces
            observation_space = spec.gymnasium_observation_space
            self._action_space = spec.gymnasium_action_space
        require_action_space(self._action_space)
        self._action_format = ActionFormat(self._action_space)
        self.agents = {SOLO: Group((SOLO,), observation_space, self._action_space)}
        self._reader = ObservationReader(observation_space)
        self._is_atari = hasattr(spec.config, "episodic_life")
        # A reset on request would start a new game after a lost life.
        self.restarts_any = not getattr(spec.config, "episodic_life", False)
        self._settings = spec.config._asdict() | {"render_mode": kwargs.get("render_mode")}

    def reset(self, seed: int | None) -> Seen:
        if seed is not None or self._pool is None:
            first = secrets.randbits(31) if seed is None else seed
            seeds = [env_seed(first, env) % _SEEDS for env in range(self.size)]
            self.close()
            self._pool = envpool.make_gymnasium(self._task, seed=seeds, **self._kwargs)
            with warnings.catch_warnings(action="ignore"):
                self._pool.observation_space  # noqa: B018 (its first use would warn again)
        self._ended = np.zeros(self.size, bool)
        observations, info = self._pool.reset()
        return self._see(observations, info, self.size)

    def step(self, actions: dict[str, Any]) -> Step:
        observations, rewards, terminated, truncated, info = self._pool.step(actions[SOLO])
        self._ended = terminated | truncated
        seen = self._see(observations, info, self.size)
        rewards = rewards.astype(np.float64).reshape(self.size, 1)
        if not self._is_atari:
            return Step(seen, rewards, rewards, terminated, truncated)
        # With reward_clip and episodic_life, only the info has the game's own reward and end.
        scores = info["reward"].astype(np.float64).reshape(self.size, 1)
        lost_life = terminated & (info["terminated"] == 0)
        return Step(seen, rewards, scores, terminated, truncated, lost_life)

    def restart(self, envs: np.ndarray) -> Seen:
        if self._ended[envs].all():
            actions = self._action_format
            ignored = actions.unpack(np.zeros((len(envs), *actions.shape), actions.dtype))
            observations, *_, info = self._pool.step(ignored, envs)
        else:
            observations, info = self._pool.reset(envs.astype(np.int32))
        seen = self._see(observations, info, len(envs))

        def info_of(env: int) -> Info:
            return seen.info_of(int(np.searchsorted(envs, env)))

        return seen._replace(info_of=info_of)

    def draw(self) -> list[Any]:
        try:
            return list(self._pool.render(list(range(self.size))))
        except RuntimeError as error:
            raise InputError(f"envpool/{self._task} cannot be drawn: {error}") from error

    def has(self, name: str) -> bool:
        return name in self._settings

    def get(self, name: str) -> Any:
        return self._settings[name]

    def close(self) -> None:
        if self._pool is not None:
            self._pool.close()
            self._pool = None  # its threads end when it is freed

    def _see(self, observations: Any, info: Any, size: int) -> Seen:
        arrays = self._reader.read(observations, size)
        masks = None
        if self._uses_masks:
            masks = read_masks((observations, info), self._action_space, size)
        return Seen({SOLO: arrays}, BatchInfo(info, size, without=_BOOKKEEPING), masks)
