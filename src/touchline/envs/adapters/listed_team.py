"""Teams whose envs keep a list with an entry for each agent, as PettingZoo's parallel envs."""

from collections.abc import Mapping, Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from pettingzoo import ParallelEnv

from touchline.envs.adapters.faults import RESET_FIX, STEP_FIX
from touchline.envs.format.actions import ActionFormat
from touchline.envs.format.masks import MASK_KEY
from touchline.envs.format.misfit import Misfit

_FLAGS = (bool, np.bool_)


class ListedTeam(ParallelEnv):
    """Turns lists by agent into dicts by name. A subclass writes `reset` and `step`.

    The agents are `agent_0`, `agent_1` and so on. One that is done leaves for the rest of the
    episode. The env still takes an action for it, which is the first of its space.
    """

    wraps_an_env = True  # so a snapshot takes in `env`, as it would for a wrapper

    def __init__(
        self,
        env: Any,
        observation_spaces: Sequence[spaces.Space],
        action_spaces: Sequence[spaces.Space],
    ) -> None:
        self.env = env
        self.possible_agents = [f"agent_{index}" for index in range(len(action_spaces))]
        self.agents: list[str] = []
        self.observation_spaces = self._by_agent(observation_spaces, "observation spaces")
        self.action_spaces = self._by_agent(action_spaces, "action spaces")
        self.metadata = dict(getattr(env, "metadata", {}))
        self.render_mode = getattr(env, "render_mode", None)

    def observation_space(self, agent: str) -> spaces.Space:
        """Return the space of an agent's observations."""
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> spaces.Space:
        """Return the space of an agent's actions."""
        return self.action_spaces[agent]

    def close(self) -> None:
        """Close the env, if it can be closed."""
        if hasattr(self.env, "close"):
            self.env.close()

    def state_dict(self) -> dict[str, Any]:
        """Return the agents that are still in the episode."""
        return {"agents": list(self.agents)}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Restore the agents that are still in the episode."""
        self.agents = list(state["agents"])

    def __getattr__(self, name: str) -> Any:
        """Pass on the env's own attributes, so that callbacks can reach them."""
        if name.startswith("_") or name == "env":
            raise AttributeError(name)
        if isinstance(self.env, gym.Env):
            return self.env.get_wrapper_attr(name)
        return getattr(self.env, name)

    def _by_agent(self, values: Any, what: str) -> dict[str, Any]:
        """Pair the agents with one value each, and refuse any other number of values."""
        count = len(self.possible_agents)
        try:
            if not isinstance(values, Mapping):
                return dict(zip(self.possible_agents, values, strict=True))
        except (TypeError, ValueError):
            pass
        raise Misfit(f"Expected a list of {count} {what}, one for each agent, not {values!r:.200}.")

    def _for_each_or_all(self, values: Any, what: str) -> dict[str, Any]:
        """Do as `_by_agent`, where a single value stands for every agent's."""
        is_single = isinstance(values, _FLAGS) or (
            not isinstance(values, list | tuple | Mapping) and np.ndim(values) == 0
        )
        if is_single:
            return dict.fromkeys(self.possible_agents, values)
        return self._by_agent(values, what)

    def _listed_actions(self, actions: Mapping[str, Any]) -> list[Any]:
        """Return an action for every agent, present or not."""
        return [
            actions[agent] if agent in actions else _idle_action(space)
            for agent, space in self.action_spaces.items()
        ]

    def _finish_step(self, *outcome: dict[str, Any]) -> tuple[dict[str, Any], ...]:
        """Let go of the agents that are done, and leave those that had left out of the outcome."""
        observations, rewards, terminations, truncations, infos = outcome
        acted = self.agents
        self.agents = [agent for agent in acted if not (terminations[agent] or truncations[agent])]
        if len(acted) == len(self.possible_agents):
            return outcome
        observations, terminations, truncations, infos = (
            {agent: values[agent] for agent in acted}
            for values in (observations, terminations, truncations, infos)
        )
        # Rewards are kept whole, as an agent that has left may still be paid.
        return observations, rewards, terminations, truncations, infos

    def _with_masks(self, infos: dict[str, Any], masks: Any) -> dict[str, Any]:
        """Put each agent's mask in its info, if there are masks."""
        if masks is None:
            return infos
        by_agent = self._by_agent(masks, "action masks")
        return {agent: {**info, MASK_KEY: by_agent[agent]} for agent, info in infos.items()}


class TupleTeam(ListedTeam):
    """A Gymnasium env whose spaces are Tuples with an entry for each agent.

    The reward and each flag may be one for each agent, or one for all. Every agent gets the env's
    info. Masks come by agent, from `action_masks()` or from the info's `action_mask`.
    """

    def __init__(self, env: gym.Env) -> None:
        env = _without_checker(env)
        observation_space: Any = env.observation_space
        action_space: Any = env.action_space
        super().__init__(env, observation_space.spaces, action_space.spaces)
        self._mask_method = self._method("action_masks")

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        """Start an episode, and return the observations and infos by agent."""
        result = self.env.reset(seed=seed, options=options)
        if not (isinstance(result, tuple) and len(result) == 2 and isinstance(result[1], Mapping)):
            raise Misfit(RESET_FIX)
        observations, info = result
        self.agents = list(self.possible_agents)
        return self._by_agent(observations, "observations"), self._infos(info)

    def step(self, actions: Mapping[str, Any]) -> Any:
        """Step the env, and return PettingZoo's five dicts by agent."""
        result = self._step_env(tuple(self._listed_actions(actions)))
        if len(result) != 5 or not isinstance(result[4], Mapping):
            raise Misfit(STEP_FIX)
        observations, rewards, terminated, truncated, info = result
        return self._finish_step(
            self._by_agent(observations, "observations"),
            self._for_each_or_all(rewards, "rewards"),
            self._for_each_or_all(terminated, "terminated flags"),
            self._for_each_or_all(truncated, "truncated flags"),
            self._infos(info),
        )

    def state(self) -> Any:
        """Return the env's own `state()`, if it has one."""
        method = self._method("state")
        if method is None:
            raise NotImplementedError
        return method()

    def render(self) -> Any:
        """Draw the env in its own way."""
        return self.env.render()

    def _step_env(self, actions: tuple[Any, ...]) -> Any:
        return self.env.step(actions)

    def _method(self, name: str) -> Any:
        found = self.env.get_wrapper_attr(name) if self.env.has_wrapper_attr(name) else None
        return found if callable(found) else None

    def _infos(self, info: Mapping[str, Any]) -> dict[str, Any]:
        masks = info.get(MASK_KEY) if self._mask_method is None else self._mask_method()
        return self._with_masks(dict.fromkeys(self.possible_agents, info), masks)


def has_tuples_by_agent(env: gym.Env) -> bool:
    """Say whether an env's observations and actions are Tuples of the same length."""
    observations = getattr(env, "observation_space", None)
    actions = getattr(env, "action_space", None)
    if not (isinstance(observations, spaces.Tuple) and isinstance(actions, spaces.Tuple)):
        return False
    return len(observations) == len(actions) > 0


def _without_checker(env: gym.Env) -> gym.Env:
    """Take out Gymnasium's passive checker, which warns of a reward for each agent."""
    if isinstance(env, gym.wrappers.PassiveEnvChecker):
        return env.env
    if isinstance(env, gym.Wrapper):
        env.env = _without_checker(env.env)
    return env


def _idle_action(space: spaces.Space) -> Any:
    """Return the first option of each choice, and zeros for the rest."""
    action_format = ActionFormat(space)
    action = action_format.for_env(action_format.blank())
    return action.clip(space.low, space.high) if isinstance(space, spaces.Box) else action
