"""The pool for people who only want the envs: Gymnasium's terms in place of the step format."""

import secrets
from collections.abc import Callable, Mapping
from typing import Any, Self

import numpy as np
from gymnasium import spaces

from touchline.base.errors import InputError
from touchline.envs.format.spaces import Leaves
from touchline.envs.format.step_format import SOLO, Episode, GroupArrays, Needs
from touchline.envs.pool.array_pool import ArrayPool, count_workers
from touchline.envs.recipe import EnvFactory, EnvRecipe

Infos = list[dict[str, Any]]
StepResult = tuple[Any, Any, Any, Any, Infos]


class Pool:
    """`n_envs` copies of an env, stepped together. What it returns is the caller's to keep.

    Observations keep the structure of `observation_space`, with a leading env axis on each array. An env resets
    in the step in which it ends; its info then holds `final_obs`, `final_info` and, if that completed a scored
    episode, `episode` with the raw return `r` and the length `l`.

    For a team, observations, actions, rewards and flags are dicts by agent, with every agent in them always.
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
        workers, needs = (
            count_workers(recipe, n_envs, vec_env, workers),
            Needs(masks=False, state="state"),
        )
        self._pool = ArrayPool(recipe.factory(), n_envs, seed, workers, needs)
        self._pool.arrays.infos.ask_for_gym_style()
        self._slots, layout = self._pool.arrays.slots(), self._pool.layout
        self._first_seed: int | None = seed
        self.n_envs = n_envs
        self.agents = list(self._slots) if layout.is_team else None
        self.observation_space = self._space(lambda arrays, _: arrays.group.observation_space)
        self.action_space = self._space(lambda arrays, _: arrays.group.action_space)
        self.shared_observation_space = (
            self.observation_space if layout.state_space is None else layout.state_space
        )
        self._leaves = {
            arrays: Leaves(arrays.group.observation_space) for arrays in self._pool.arrays.values()
        }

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
        if self.agents is not None and not (
            isinstance(actions, Mapping) and set(actions) == set(self.agents)
        ):
            raise InputError(f"Expected a dict with actions for each of {self.agents}.")
        for agent, (arrays, slot) in self._slots.items():
            given, target = (
                np.asarray(actions if self.agents is None else actions[agent]),
                arrays.actions[:, slot],
            )
            if given.shape != target.shape:
                raise InputError(f"Expected actions of shape {target.shape}, got {given.shape}.")
            if target.dtype.kind != "f" and (given != given.astype(target.dtype)).any():
                raise InputError(f"{arrays.group.action_space} takes whole numbers, got {given}.")
            target[:] = given
        self._first_seed = None
        self._pool.step_async()

    def step_wait(self) -> StepResult:
        report = self._pool.step_wait()
        for episode in report.episodes:
            report.infos[episode.env]["episode"] = {"r": episode.reward, "l": episode.length}
        self._scored(report.episodes)
        rewards, terminated, truncated = map(self._copies, ("rewards", "terminated", "truncated"))
        return self._observations(), rewards, terminated, truncated, report.infos

    def shared_observation(self) -> Any:
        """What a central critic sees now, [env, ...]: the env's global state, else all agents' observations."""
        self._pool.require_idle()
        if self._pool.layout.state_space is None:
            return self._observations()
        flat = {key: array.copy() for key, array in self._pool.arrays.state.items()}
        return Leaves(self.shared_observation_space).join(flat)

    def alive(self) -> Any:
        """For each agent, the envs [env] in which it acts next. Elsewhere it sees zeros, and its action is unused."""
        self._pool.require_idle()
        return self._copies("alive")

    def render(self) -> list[Any]:
        """Each env's picture. Needs `render_mode` in `env_kwargs`."""
        if None in self.call("render_mode"):
            raise InputError(
                "To render, make the pool with env_kwargs={'render_mode': 'rgb_array'}."
            )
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

    def _scored(self, episodes: list[Episode]) -> None:
        """For a subclass that keeps a log."""

    def _by_agent(self, pick: Callable[[GroupArrays, int], Any]) -> Any:
        picked = {agent: pick(*place) for agent, place in self._slots.items()}
        return picked[SOLO] if self.agents is None else picked

    def _space(self, pick: Callable[[GroupArrays, int], spaces.Space]) -> spaces.Space:
        return (
            self._by_agent(pick)
            if self.agents is None
            else spaces.Dict(list(self._by_agent(pick).items()))
        )

    def _copies(self, name: str) -> Any:
        return self._by_agent(lambda arrays, slot: getattr(arrays, name)[:, slot].copy())

    def _observations(self) -> Any:
        def joined(arrays: GroupArrays, slot: int) -> Any:
            return self._leaves[arrays].join(
                {key: a[:, slot].copy() for key, a in arrays.observations.items()}
            )

        return self._by_agent(joined)
