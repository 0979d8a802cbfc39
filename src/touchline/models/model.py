"""A trained agent, or team, that stands alone."""

from collections.abc import Callable, Mapping
from typing import Any

import gymnasium as gym
import numpy as np

from touchline.base import seeds
from touchline.base.errors import InputError, did_you_mean
from touchline.envs.format.step_format import SOLO, Layout
from touchline.envs.recipe import EnvRecipe
from touchline.interop import fit
from touchline.interop.env_choice import layout_of, offering_a_successor
from touchline.models.prediction import Batch, State, predict_group
from touchline.parts.experience.policy import Policy


class Model:
    """A policy for each group of agents, with its normalisation and the recipe of its env."""

    def __init__(
        self,
        algo: str,
        policies: dict[str, Policy],
        recipe: Callable[[], EnvRecipe],
        seed: int,
        is_team: bool,
    ) -> None:
        self.algo = algo
        self.policies = policies
        self.recipe = (
            recipe  # a function, since a stored recipe may import code that `predict` does not need
        )
        self.steps = 0
        self._generator = np.random.default_rng(seeds.derive(seed, "predict"))
        self._groups = {
            agent: policy.group for policy in policies.values() for agent in policy.group.agents
        }
        self.agents = list(self._groups) if is_team else None
        self.observation_space, self.action_space = map(
            self._space, ("observation_space", "action_space")
        )
        masked = any(group.masked for group in self._groups.values())
        self.needs = next(iter(policies.values())).settings.needs(masked, learning=False)

    def predict(
        self,
        observation: Any,
        state: State | None = None,
        *,
        deterministic: bool = True,
        episode_start: Any = None,
        action_mask: Any = None,
        alive: Mapping[Any, Any] | None = None,
    ) -> tuple[Any, State | None]:
        """The action for an observation as the env gives it, or the actions for a batch of them.

        Pass back the returned state, which carries the frame stack and the memory. At a new episode pass None for
        it, or in a batch mark the envs that have just reset in `episode_start` [env].

        For a team, observations, masks and actions are dicts by agent. Leave out the agents that are absent, or in a
        batch say in `alive` in which envs [env] each is there.
        """
        observations = self._by_agent(observation, "observation")
        masks = {} if action_mask is None else self._by_agent(action_mask, "action_mask")
        each = isinstance(episode_start, Mapping)
        starts = (
            self._by_agent(episode_start, "episode_start")
            if each
            else dict.fromkeys(observations, episode_start)
        )
        present = {} if alive is None else self._by_agent(alive, "alive")
        batches = {
            agent: Batch.of(
                self._groups[agent],
                seen,
                masks.get(agent),
                starts.get(agent),
                present.get(agent, True),
            )
            for agent, seen in observations.items()
        }
        if len({batch.shape for batch in batches.values()}) > 1:
            raise InputError("Give each agent one observation, or each a batch of the same size.")
        if not (
            state is None or (isinstance(state, Mapping) and state.keys() <= self.policies.keys())
        ):
            raise InputError("`state` must be None, or what this model's last predict() returned.")
        actions: dict[str, Any] = {}
        next_state: State = {}
        for name, policy in self.policies.items():
            if any(agent in batches for agent in policy.group.agents):
                generator = None if deterministic else self._generator
                chosen, kept = predict_group(policy, batches, (state or {}).get(name), generator)
                actions |= chosen
                next_state |= {name: kept} if kept else {}
        result = (
            actions[SOLO]
            if self.agents is None
            else {agent: actions[str(agent)] for agent in observation}
        )
        return result, next_state or None

    def make_env(self, **env_kwargs: Any) -> Any:
        """The env that the model was trained on, with its wrappers. Arguments go on top of the stored ones."""
        recipe = self.recipe().with_kwargs(env_kwargs)
        with offering_a_successor(recipe):
            return recipe.factory()()

    def require_fit(self, layout: Layout | None = None) -> None:
        """Refuse an env that this model cannot play. Without a `layout`, its own env is made and looked at."""
        fit.refuse(self.differences(layout or layout_of(self.recipe(), self.needs)))

    def differences(self, layout: Layout) -> list[str]:
        """What keeps this model from playing an env, as in `pipe: (4,) against (2,)`."""
        groups = {name: policy.group for name, policy in self.policies.items()}
        return list(fit.in_layouts(Layout(groups, is_team=self.agents is not None), layout))

    def _space(self, name: str) -> gym.Space:
        spaces = {agent: getattr(group, name) for agent, group in self._groups.items()}
        return spaces[SOLO] if self.agents is None else gym.spaces.Dict(list(spaces.items()))

    def _by_agent(self, value: Any, what: str) -> dict[str, Any]:
        if self.agents is None:
            return {SOLO: value}
        if not isinstance(value, Mapping):
            raise InputError(
                f"This model is a team: `{what}` must be a dict by agent, of {self.agents}."
            )
        for agent in map(str, value):
            if agent not in self._groups:
                raise InputError(
                    f"There is no agent '{agent}' in {self.agents}.{did_you_mean(agent, self.agents)}"
                )
        return {str(agent): entry for agent, entry in value.items()}
