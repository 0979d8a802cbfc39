"""The pool for people who only want the envs: Gymnasium's terms in place of the step format."""

import secrets
from typing import Any, Self

import numpy as np

from touchline.envs.array_pool import ArrayPool, count_workers
from touchline.envs.recipe import EnvFactory, EnvRecipe
from touchline.envs.spaces import Leaves
from touchline.envs.step_format import SOLO
from touchline.errors import InputError

Infos = list[dict[str, Any]]
StepResult = tuple[Any, np.ndarray, np.ndarray, np.ndarray, Infos]


class Pool:
    """`n_envs` copies of an env, stepped together. What it returns is the caller's to keep.

    Observations keep the structure of `observation_space`, with a leading env axis on each array. An env resets
    in the step in which it ends; its info then holds `final_obs`, `final_info` and, if that completed a scored
    episode, `episode` with the raw return `r` and the length `l`.
    """

    def __init__(
        self,
        env: str | EnvFactory | EnvRecipe,
        n_envs: int = 1,
        *,
        seed: int | None = None,
        env_kwargs: dict[str, Any] | None = None,
        vec_env: str = "auto",
        workers: int | None = None,
    ) -> None:
        recipe = env if isinstance(env, EnvRecipe) else EnvRecipe(env, env_kwargs or {})
        seed = secrets.randbits(31) if seed is None else seed
        self._pool = ArrayPool(recipe.factory(), n_envs, seed, count_workers(recipe, n_envs, vec_env, workers), False)
        self._arrays = self._pool.arrays[SOLO]
        self._first_seed: int | None = seed
        self.n_envs = n_envs
        self.observation_space = self._arrays.group.observation_space
        self.action_space = self._arrays.group.action_space
        self._leaves = Leaves(self.observation_space)

    def reset(self, *, seed: int | None = None) -> tuple[Any, Infos]:
        """Start new episodes. Env i gets seed + i: from here, or on the first reset from the constructor."""
        self._pool.reset(self._first_seed if seed is None else seed)
        self._first_seed = None
        return self._observations(), self._pool.infos()

    def step(self, actions: Any) -> StepResult:
        """Actions [env, ...] -> observations, rewards [env], terminated [env], truncated [env], an info an env."""
        self.step_async(actions)
        return self.step_wait()

    def step_async(self, actions: Any) -> None:
        """Start a step. Workers go on with it while the caller does something else."""
        self._pool.require_idle()
        actions, target = np.asarray(actions), self._arrays.actions[:, 0]
        if actions.shape != target.shape:
            raise InputError(f"Expected actions of shape {target.shape}, got {actions.shape}.")
        if target.dtype.kind != "f" and (actions != actions.astype(target.dtype)).any():
            raise InputError(f"{self.action_space} takes whole numbers, got {actions}.")
        target[:] = actions
        self._first_seed = None
        self._pool.step_async(keep_infos=True)

    def step_wait(self) -> StepResult:
        report, arrays = self._pool.step_wait(), self._arrays
        for episode in report.episodes:
            report.infos[episode.env]["episode"] = {"r": episode.reward, "l": episode.length}
        rewards, terminated, truncated = (a[:, 0].copy() for a in (arrays.rewards, arrays.terminated, arrays.truncated))
        return self._observations(), rewards, terminated, truncated, report.infos

    def render(self) -> list[Any]:
        """Each env's picture. Needs `render_mode` in `env_kwargs`."""
        if None in self.call("render_mode"):
            raise InputError("To render, make the pool with env_kwargs={'render_mode': 'rgb_array'}.")
        return self.call("render")

    def call(self, name: str, /, *args: Any, **kwargs: Any) -> list[Any]:
        """Call a method on each env, or read an attribute."""
        return self._pool.call(name, *args, **kwargs)

    def close(self) -> None:
        self._pool.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _observations(self) -> Any:
        return self._leaves.join({key: array[:, 0].copy() for key, array in self._arrays.observations.items()})
