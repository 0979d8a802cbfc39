"""An env in the style of on-policy and light_mappo, as a PettingZoo parallel env."""

import inspect
from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from touchline.base.errors import InputError
from touchline.envs.adapters.listed_team import ListedTeam
from touchline.envs.families.onpolicy.generators import PrivateGlobals
from touchline.envs.format.misfit import Misfit
from touchline.envs.format.old_spaces import as_gymnasium
from touchline.envs.format.spaces import choice_counts, choice_starts
from touchline.envs.rendering.team_env import RENDER_MODES, require_render_mode

_FPS = 10
_TRUNCATION_KEYS = ("bad_transition", "TimeLimit.truncated")


class OnPolicyEnv(ListedTeam):
    """Adapts an env that was written for the official MAPPO code, on-policy, or for light_mappo.

    Its `observation_space` and `action_space` are lists by agent. Its `reset()` returns the
    observations, and its `step(actions)` observations, rewards, dones and infos. As SMAC's do,
    both may also return shared observations and available actions.

    Args:
        env: The env.
        one_hot: Whether it takes a discrete action as a one-hot vector, and not as a number.
            Unset, that follows its attribute `discrete_action_input`.
        time_limit: The steps after which an episode is truncated. An episode that the env ends
            at that step counts as truncated too. Unset, it is the env's `world_length`, if any.
        render_mode: `human` or `rgb_array`, which is passed to the env's `render(mode)`.
    """

    def __init__(
        self,
        env: Any,
        one_hot: bool | None = None,
        time_limit: int | None = None,
        render_mode: str | None = None,
    ) -> None:
        require_render_mode(render_mode)
        super().__init__(env, _spaces_of(env, "observation_space"), _spaces_of(env, "action_space"))
        self.metadata = {"render_modes": list(RENDER_MODES), "render_fps": _FPS}
        self.render_mode = render_mode
        self._one_hot = _takes_one_hot(env, one_hot, list(self.action_spaces.values()))
        self._time_limit = _time_limit_of(env, time_limit)
        self._generators = PrivateGlobals()
        self.np_random = np.random.default_rng()  # SuperSuit's wrappers draw from it
        self._steps = 0
        self._shared: Any = None  # the latest shared observations, if the env gives any

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        """Start an episode, and return the observations and infos by agent."""
        if seed is not None:
            self._generators.seed(seed)
            self.np_random = np.random.default_rng(seed)
        with self._generators.in_use():
            if seed is not None and callable(getattr(self.env, "seed", None)):
                self.env.seed(seed)
            observations = self.env.reset()
        masks = None
        if self._has_extras(observations):
            observations, self._shared, masks = observations
        self._steps = 0
        self.agents = list(self.possible_agents)
        infos = self._with_masks({agent: {} for agent in self.agents}, masks)
        return self._by_agent(observations, "observations"), infos

    def step(self, actions: Mapping[str, Any]) -> Any:
        """Step the env, and return PettingZoo's five dicts by agent."""
        with self._generators.in_use():
            result = self.env.step(self._for_the_env(actions))
        masks = None
        if len(result) == 4:
            observations, rewards, dones, infos = result
        elif len(result) == 6:
            observations, self._shared, rewards, dones, infos, masks = result
        else:
            raise Misfit(
                "step() must return observations, rewards, dones and infos, or six values as "
                f"SMAC's does. It returned {len(result)}."
            )
        self._steps += 1
        if self.render_mode == "human":
            self._draw()

        if isinstance(infos, Mapping):
            infos = dict.fromkeys(self.possible_agents, infos)
        else:
            infos = self._by_agent(infos, "infos")
        dones = self._for_each_or_all(dones, "dones")
        is_out_of_time = self._time_limit is not None and self._steps >= self._time_limit
        # An agent that is done before the others has died, even in the last step.
        ends_for_all = all(dones[agent] for agent in self.agents)
        terminations = {}
        truncations = {}
        for agent, done in dones.items():
            is_cut = is_out_of_time or (bool(done) and _says_truncated(infos[agent]))
            has_died = bool(done) and not ends_for_all
            truncations[agent] = is_cut and not has_died
            terminations[agent] = bool(done) and not truncations[agent]
        return self._finish_step(
            self._by_agent(observations, "observations"),
            self._for_each_or_all(rewards, "rewards"),
            terminations,
            truncations,
            self._with_masks(infos, masks),
        )

    def state(self) -> np.ndarray:
        """Return all agents' shared observations as one vector, if the env gives any."""
        if self._shared is None:
            raise NotImplementedError
        return np.concatenate(self._shared, axis=None, dtype=np.float32)

    def render(self) -> np.ndarray | None:
        """Return the picture in the mode `rgb_array`. In the mode `human`, each step shows it."""
        if self.render_mode != "rgb_array":
            return None
        picture = self._draw()
        # The particles return a list, with a picture for each of their windows.
        return picture[0] if isinstance(picture, list) and picture else picture

    def state_dict(self) -> dict[str, Any]:
        """Return what the adapter adds to the state of an env that can give its own."""
        own = {"steps": self._steps, "generators": self._generators.state_dict()}
        return super().state_dict() | own

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Restore what `state_dict` returned."""
        super().load_state_dict(state)
        self._steps = state["steps"]
        self._generators.load_state_dict(state["generators"])

    def _has_extras(self, result: Any) -> bool:
        """Tell observations, shared ones and available actions from three agents' observations."""
        if not (isinstance(result, tuple) and len(result) == 3):
            return False
        one_observation = self.observation_spaces["agent_0"].shape
        return one_observation is not None and np.ndim(result[0][:1]) > len(one_observation)

    def _for_the_env(self, actions: Mapping[str, Any]) -> Any:
        """Return the actions as an array [agent, ...], or as a list if their shapes differ."""
        listed = self._listed_actions(actions)
        if self._one_hot:
            listed = list(map(_as_one_hot, listed, self.action_spaces.values()))
        is_regular = len({np.shape(action) for action in listed}) == 1
        return np.array(listed) if is_regular else listed

    def _draw(self) -> Any:
        render = getattr(self.env, "render", None)
        if render is None:
            return None
        if "close" in inspect.signature(render).parameters:  # the particles' default is to close
            return render(self.render_mode, close=False)
        return render(self.render_mode)


def _spaces_of(env: Any, name: str) -> list[spaces.Space]:
    listed = getattr(env, name, None)
    if not (isinstance(listed, list | tuple) and listed):
        raise InputError(
            f"An env in on-policy's style has as its {name} a list with a space for each agent. "
            f"{type(env).__name__} has {listed!r:.100}."
        )
    return [as_gymnasium(space) for space in listed]


def _takes_one_hot(env: Any, one_hot: bool | None, action_spaces: list[spaces.Space]) -> bool:
    if not isinstance(one_hot, bool | None):
        raise InputError(f"one_hot must be true or false, not {one_hot!r}.")
    if not any(map(choice_counts, action_spaces)):
        if one_hot:
            raise InputError("one_hot needs Discrete or MultiDiscrete actions.")
        return False
    if one_hot is not None:
        return one_hot
    if hasattr(env, "discrete_action_input"):
        return not env.discrete_action_input
    # A guess could go unnoticed: `np.argmax` of a number is 0, whichever action it is.
    raise InputError(
        f"Say how {type(env).__name__} takes a discrete action: as a one-hot vector, as the "
        "particles and light_mappo do, or as a number, as football and SMAC do. For an id, pass "
        "--env-kwargs one_hot:true or one_hot:false. In Python, return "
        "touchline.envs.OnPolicyEnv(env, one_hot=...)."
    )


def _time_limit_of(env: Any, time_limit: Any) -> int | None:
    if time_limit is None:
        return getattr(env, "world_length", None)
    is_whole = type(time_limit) is int or (type(time_limit) is float and time_limit.is_integer())
    if not is_whole or time_limit < 1:
        raise InputError(f"time_limit must be a whole number of 1 or more, not {time_limit!r}.")
    return int(time_limit)


def _says_truncated(info: Any) -> bool:
    return isinstance(info, Mapping) and any(info.get(key) for key in _TRUNCATION_KEYS)


def _as_one_hot(action: Any, space: Any) -> Any:
    """Return the one-hot vectors of an action's choices, end to end. Other actions pass."""
    if not isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        return action
    one_hot = np.zeros(sum(choice_counts(space)))
    chosen = np.ravel(action - space.start).astype(np.int64)
    one_hot[chosen + np.array(choice_starts(space))] = 1
    return one_hot
