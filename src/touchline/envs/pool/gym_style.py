"""The pool for people who only want the envs: Gymnasium's terms in place of the step format."""

import secrets
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, Self

from gymnasium import spaces

from touchline.base.errors import InputError
from touchline.envs.format.spaces import Leaves
from touchline.envs.format.step_format import SOLO, Episode, GroupArrays, Needs
from touchline.envs.pool.array_pool import ArrayPool, count_workers
from touchline.envs.recipe import EnvFactory, EnvRecipe

Infos = list[dict[str, Any]]
StepResult = tuple[Any, Any, Any, Any, Infos]


class Pool:
    """Steps `n_envs` copies of an env together. What it returns is the caller's to keep.

    Observations keep the structure of `observation_space`, with a leading env axis on each array.
    An env resets in the step in which it ends. Its info then holds `final_obs`, `final_info` and,
    if that completed a scored episode, `episode` with the raw return `r` and the length `l`.

    For a team, observations, actions, rewards and flags are dicts that always have every agent.

    Args:
        env: An env's id, or a function that makes a new env each time it is called.
        n_envs: The number of copies.
        seed: The seed of env 0, or None for a random one. Env i gets seed + i.
        env_kwargs: Arguments for the env's constructor, or for the function.
        vec_env: "dummy" for this process, "subproc" for workers, or "auto" for workers only if
            the env is known to be slow. "native" steps an id's vector entry point.
        workers: The number of worker processes, if it is not to be one for each core.

    Attributes:
        agents: The names of a team's agents, or None for a Gymnasium env.
        observation_space: The space of one env's observations.
        action_space: The space of one env's actions.
        shared_observation_space: The space of one env's `shared_observation`.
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
        if vec_env == "native" and not isinstance(env, EnvRecipe):
            recipe = replace(recipe, is_native=True)
        if seed is None:
            seed = secrets.randbits(31)
        workers = count_workers(recipe, n_envs, vec_env, workers)
        needs = Needs(masks=False, state="state")
        self._pool = ArrayPool(recipe.factory(), n_envs, seed, workers, needs)
        self._pool.arrays.infos.ask_for_gym_style()
        self._first_seed: int | None = seed  # None once the envs have been used
        self._slots = self._pool.arrays.slots()
        self._leaves = {
            arrays: Leaves(arrays.group.observation_space) for arrays in self._pool.arrays.values()
        }

        layout = self._pool.layout
        self.n_envs = n_envs
        self.agents = list(self._slots) if layout.is_team else None
        self.observation_space = self._space(lambda arrays, _: arrays.group.observation_space)
        self.action_space = self._space(lambda arrays, _: arrays.group.action_space)
        self.shared_observation_space = self.observation_space
        if layout.state_space is not None:
            self.shared_observation_space = layout.state_space

    def reset(self, *, seed: int | None = None) -> tuple[Any, Infos]:
        """Start new episodes, and return the observations [env, ...] and an info for each env.

        Env i gets seed + i. Without a seed, the first reset uses the constructor's.
        """
        self._pool.reset(self._first_seed if seed is None else seed)
        self._first_seed = None
        return self._observations(), self._pool.infos()

    def step(self, actions: Any) -> StepResult:
        """Step each env on `actions` [env, ...].

        Dict and Tuple actions have the env axis in each part, or are a list with each env's action.

        Returns:
            Observations [env, ...], rewards [env], terminated [env], truncated [env], and an info
            for each env.
        """
        self.step_async(actions)
        return self.step_wait()

    def step_async(self, actions: Any) -> None:
        """Start a step. Workers go on with it while the caller does something else."""
        self._pool.require_idle()
        if self.agents is None:
            actions = {SOLO: actions}
        elif not isinstance(actions, Mapping) or set(actions) != set(self.agents):
            raise InputError(f"Expected a dict with actions for each of {self.agents}.")
        for agent, (arrays, slot) in self._slots.items():
            arrays.actions[:, slot] = arrays.action_format.pack(actions[agent], (self.n_envs,))
        self._first_seed = None
        self._pool.step_async()

    def step_wait(self) -> StepResult:
        """Finish the step that `step_async` started, and return what `step` does."""
        report = self._pool.step_wait()
        for episode in report.episodes:
            report.infos[episode.env]["episode"] = {"r": episode.reward, "l": episode.length}
        self._scored(report.episodes)
        rewards = self._by_agent(lambda arrays, slot: arrays.rewards[:, slot].copy())
        terminated = self._by_agent(lambda arrays, slot: arrays.terminated[:, slot].copy())
        truncated = self._by_agent(lambda arrays, slot: arrays.truncated[:, slot].copy())
        return self._observations(), rewards, terminated, truncated, report.infos

    def shared_observation(self) -> Any:
        """Return what a central critic sees, [env, ...].

        That is the env's global state if it has one, and else all agents' observations.
        """
        self._pool.require_idle()
        if self._pool.layout.state_space is None:
            return self._observations()
        flat = {key: array.copy() for key, array in self._pool.arrays.state.items()}
        return Leaves(self.shared_observation_space).join(flat)

    def alive(self) -> Any:
        """Return for each agent the flags [env] of the envs in which it acts next.

        Elsewhere it sees zeros, and its action is unused.
        """
        self._pool.require_idle()
        return self._by_agent(lambda arrays, slot: arrays.alive[:, slot].copy())

    def render(self) -> list[Any]:
        """Return each env's picture. This needs `render_mode` in `env_kwargs`."""
        if None in self.call("render_mode"):
            raise InputError(
                "To render, make the pool with env_kwargs={'render_mode': 'rgb_array'}."
            )
        return self.call("render")

    def call(self, name: str, /, *args: Any, **kwargs: Any) -> list[Any]:
        """Call a method on each env, or read an attribute."""
        return self._pool.call(name, *args, **kwargs)

    def close(self) -> None:
        """Close the envs and end the workers. A second call does nothing."""
        self._pool.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _scored(self, episodes: list[Episode]) -> None:
        """Take the episodes that a step has ended. A subclass that keeps a log overrides this."""

    def _by_agent(self, pick: Callable[[GroupArrays, int], Any]) -> Any:
        """Pick something for each agent: a dict of them for a team, and else the only one."""
        picked = {agent: pick(arrays, slot) for agent, (arrays, slot) in self._slots.items()}
        return picked[SOLO] if self.agents is None else picked

    def _space(self, pick: Callable[[GroupArrays, int], spaces.Space]) -> spaces.Space:
        picked = self._by_agent(pick)
        if self.agents is None:
            return picked
        return spaces.Dict(list(picked.items()))  # a list keeps the agents' order

    def _observations(self) -> Any:
        def join(arrays: GroupArrays, slot: int) -> Any:
            flat = {key: array[:, slot].copy() for key, array in arrays.observations.items()}
            return self._leaves[arrays].join(flat)

        return self._by_agent(join)
