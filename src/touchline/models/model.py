"""A trained agent, or team, that stands alone. `docs/models.md` is its manual."""

import os
from collections.abc import Callable, Iterator, Mapping
from copy import deepcopy
from dataclasses import replace
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np

from touchline.base import seeds
from touchline.base.errors import InputError
from touchline.envs.format.sides import Sides
from touchline.envs.format.step_format import SOLO, Layout
from touchline.envs.pool.side_view import only
from touchline.envs.recipe import EnvRecipe
from touchline.interop import fit
from touchline.interop.env_choice import EnvChoice, StoredRecipe, layout_of, offering_a_successor
from touchline.interop.torch_module import PolicyModule
from touchline.models import answers, model_file
from touchline.models.competition.opponents import Opponents
from touchline.models.prediction import GroupRows, State, keeps_state
from touchline.models.query import Query
from touchline.parts.experience.policy import Policy


class Model:
    """A policy for each group of agents, with its normalisation and the recipe of its env.

    Attributes:
        algo: the name of the algorithm that trained it.
        side_algos: those of the sides that had settings of their own, by side.
        steps: how long it has trained.
        agents: the names of a team's agents, or None for a single agent.
        observation_space: as the env has it; for a team, a Dict by agent.
        action_space: the same, for actions.
        policies: by group. A single agent's group is "agent".
        recipe: gives the recipe of its env. That may import code, which `predict` does not need.
        had_eval_env: whether its run is known to have been evaluated on another env.
        needs: what it asks of an env in order to play. That includes its `sides`.
        joined_agents: those whose observations, in this order, are what a central critic reads.
            Empty if that is the env's own state.
        opponents: the players of the sides that it does not play.
        is_from_self_play: whether self-play trained it, so that no group spans its two sides.
    """

    def __init__(
        self,
        algo: str,
        policies: dict[str, Policy],
        recipe: Callable[[], EnvRecipe],
        seed: int,
        is_team: bool,
        sides: Sides | None = None,
    ) -> None:
        self.algo = algo
        self.side_algos: dict[str, str] = {}
        self.policies = policies
        self.recipe = recipe
        self.steps = 0
        self.had_eval_env = False
        self.opponents = Opponents()
        self.is_from_self_play = False
        self.joined_agents: tuple[str, ...] = ()
        self._generator = np.random.default_rng(seeds.derive(seed, "predict"))

        groups = [policy.group for policy in policies.values()]
        self._groups = {agent: group for group in groups for agent in group.agents}
        self.agents = list(self._groups) if is_team else None
        self.observation_space = self._space("observation_space")
        self.action_space = self._space("action_space")
        apart = sides.apart if sides else {}
        usual = [policy for policy in policies.values() if policy.group.sides[0] not in apart]
        settings = (usual or list(policies.values()))[0].settings
        needs = settings.needs(any(group.masked for group in groups), learning=False)
        self.needs = replace(needs, sides=sides or Sides())

    def predict(
        self,
        observation: Any,
        state: State | None = None,
        *,
        deterministic: bool = True,
        episode_start: Any = None,
        action_mask: Any = None,
        alive: Mapping[Any, Any] | None = None,
        global_state: Any = None,
    ) -> tuple[Any, State | None]:
        """Return the action for an observation, or the actions for a batch, and the next state.

        For a team, observations, masks and actions are dicts by agent. Leave out the absent.
        In a turn-based game, give only the agent whose turn it is.

        Args:
            observation: as the env gives it, or a batch [env, ...]; not normalised or stacked.
            state: what the last step's call returned, which carries the frame stack and the
                memory. None starts an episode.
            deterministic: take the likeliest action, and not a sampled one.
            episode_start: [env], the envs of a batch that have just reset.
            action_mask: [option] or [env, option], true where an action is legal. For Dict and
                Tuple actions it may be nested as they are.
            alive: by agent, the envs [env] of a batch in which it is there.
            global_state: the env's `state()`, or a batch of those. Actions never depend on it. A
                central critic with a memory or a frame stack needs it here for later values.
        """
        query = Query(self._layout(), observation, episode_start, action_mask, alive, global_state)
        generator = None if deterministic else self._generator
        actions: dict[str, Any] = {}
        next_state: State = {}
        for group, rows in self._rows(query, state):
            chosen, kept = rows.predict(generator)
            actions |= chosen
            if kept:
                next_state[group] = kept
        return query.reply(actions), next_state or None

    def value(
        self,
        observation: Any,
        state: State | None = None,
        *,
        episode_start: Any = None,
        action_mask: Any = None,
        alive: Mapping[Any, Any] | None = None,
        global_state: Any = None,
    ) -> Any:
        """Return the expected discounted return in the reward's own units, shaped () or [env].

        A model that learns Q-values gives that of its likeliest action. The arguments are those
        that `predict` takes in the same step. A central critic that reads the env's own state
        needs `global_state`. A team gives a dict by agent.
        """
        query = Query(self._layout(), observation, episode_start, action_mask, alive, global_state)
        return self._ask(query, state, answers.values)

    def q_values(
        self,
        observation: Any,
        state: State | None = None,
        *,
        action: Any = None,
        episode_start: Any = None,
        action_mask: Any = None,
        alive: Mapping[Any, Any] | None = None,
        global_state: Any = None,
    ) -> Any:
        """Return the Q-values in the reward's own units, shaped [option] or [env, option].

        An illegal action's is -inf. With an `action` for each observation, which a critic of Box
        actions needs, return those actions' values, shaped () or [env]. The other arguments are
        those that `predict` takes in the same step.
        """
        query = Query(self._layout(), observation, episode_start, action_mask, alive, global_state)
        actions = None if action is None else query.checked_actions(action)
        return self._ask(query, state, lambda rows: answers.q_values(rows, actions))

    def action_probabilities(
        self,
        observation: Any,
        state: State | None = None,
        *,
        episode_start: Any = None,
        action_mask: Any = None,
        alive: Mapping[Any, Any] | None = None,
        global_state: Any = None,
    ) -> Any:
        """Return how likely a sampled action is to be each option, as [option] or [env, option].

        A MultiDiscrete's choices lie end to end, and a MultiBinary has each switch's chance of 1.
        For Dict and Tuple actions the answer is nested in the same way, with None for a Box.
        The arguments are those that `predict` takes in the same step.
        """
        query = Query(self._layout(), observation, episode_start, action_mask, alive, global_state)
        return self._ask(query, state, answers.action_probabilities)

    def log_prob(
        self,
        observation: Any,
        action: Any,
        state: State | None = None,
        *,
        episode_start: Any = None,
        action_mask: Any = None,
        alive: Mapping[Any, Any] | None = None,
        global_state: Any = None,
    ) -> Any:
        """Return the log-probability of each action as the env gets it, shaped () or [env].

        For a Box that is a log-density in the env's units, and on a bound to which a Gaussian is
        clipped, the log-probability of its tail. The other arguments are those that `predict`
        takes in the same step.
        """
        query = Query(self._layout(), observation, episode_start, action_mask, alive, global_state)
        actions = query.checked_actions(action)
        return self._ask(query, state, lambda rows: answers.log_probs(rows, actions))

    def module(self, group: str | None = None) -> PolicyModule:
        """Return a copy of the policy as an `nn.Module`, from raw observations to actions.

        It is on the CPU. A team with several policies needs the name of a `group`.
        """
        if group is None and len(self.policies) == 1:
            (group,) = self.policies
        if group not in self.policies:
            raise InputError(f"Name one of this model's groups, {list(self.policies)}.")
        return PolicyModule(self.policies[group], is_team=self.agents is not None)

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Write the model to one file, which `touchline.load` reads, and return its path."""
        file = Path(path)
        if file.is_dir():
            raise InputError(f"{file} is a folder. Name a file, such as model.safetensors.")
        if file.suffix == ".zip":
            raise InputError(f"{file} would be taken for SB3's. End the name in .safetensors.")
        file.parent.mkdir(parents=True, exist_ok=True)
        model_file.save(self, file)
        return file

    def make_env(self, **env_kwargs: Any) -> Any:
        """Make the model's env with its wrappers. The arguments go on top of the stored ones."""
        recipe = self.recipe().with_kwargs(env_kwargs)
        with offering_a_successor(recipe):
            make_env = recipe.factory()
            return make_env()

    def recipe_with(self, choice: EnvChoice) -> EnvRecipe:
        """Return the recipe of the model's env with a choice on top. The model keeps its own."""
        if isinstance(self.recipe, StoredRecipe):
            # An env that is replaced then needs no trust.
            return self.recipe.read(self.recipe.choice.then(choice))
        return choice.applied_to(self.recipe())

    def algo_of(self, group: str) -> str:
        """Return the name of the algorithm that trained one of the policies."""
        return self.side_algos.get(self.policies[group].group.sides[0], self.algo)

    def with_policies(self, policies: dict[str, Policy]) -> "Model":
        """Return a model like this one for a team of other agents. It has no `joined_agents`."""
        model = Model(self.algo, policies, self.recipe, 0, True, self.needs.sides)
        model.side_algos = self.side_algos
        model.opponents = self.opponents
        model.is_from_self_play = self.is_from_self_play
        model.steps = self.steps
        model.had_eval_env = self.had_eval_env
        model._generator = deepcopy(self._generator)
        return model

    def require_fit(self, layout: Layout | None = None) -> None:
        """Refuse an env that the model cannot play. Without a `layout`, make its own and look."""
        fit.refuse(self.differences(layout or layout_of(self.recipe(), self.needs)))

    def differences(self, layout: Layout) -> list[str]:
        """Return what keeps the model from playing an env, as in `pipe: (4,) against (2,)`."""
        return list(fit.in_layouts(self._layout(), self.part_of(layout)))

    def part_of(self, layout: Layout) -> Layout:
        """Return an env's layout without the sides of the model's opponents."""
        own = [side for side in layout.sides if side not in self.opponents.names]
        return only(layout, own) if 0 < len(own) < len(layout.sides) else layout

    def _layout(self) -> Layout:
        groups = {name: policy.group for name, policy in self.policies.items()}
        spaces = (policy.state_space for policy in self.policies.values())
        state_space = next((space for space in spaces if space is not None), None)
        is_team = self.agents is not None
        return Layout(groups, is_team, state_space, joined_agents=self.joined_agents)

    def _space(self, name: str) -> gym.Space:
        spaces = {agent: getattr(group, name) for agent, group in self._groups.items()}
        return spaces[SOLO] if self.agents is None else gym.spaces.Dict(list(spaces.items()))

    def _ask(
        self, query: Query, state: State | None, question: Callable[[GroupRows], answers.ByAgent]
    ) -> Any:
        by_agent: dict[str, np.ndarray] = {}
        for _, rows in self._rows(query, state):
            by_agent |= question(rows)
        return query.reply(by_agent)

    def _rows(self, query: Query, state: State | None) -> Iterator[tuple[str, GroupRows]]:
        """Yield the name and the rows of each group that the query concerns."""
        if state is None:
            state = {}
        if not (isinstance(state, Mapping) and state.keys() <= self.policies.keys()):
            raise InputError("`state` must be None, or what this model's last predict() returned.")
        for group, policy in self.policies.items():
            is_asked = any(agent in query.inputs for agent in policy.group.agents)
            # A central critic follows the episode even while all of its group's agents are away.
            follows_the_env = policy.state_space is not None and keeps_state(policy)
            is_waiting = policy.group.takes_turns and keeps_state(policy)
            if is_asked or follows_the_env or is_waiting:
                yield group, GroupRows(policy, query, state.get(group))
