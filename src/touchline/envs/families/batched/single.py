"""A batch of one as an ordinary env, for playing, filming and `Model.make_env`."""

from typing import Any

import gymnasium as gym
import numpy as np

from touchline.base.errors import InputError
from touchline.envs.adapters.batched.protocol import Batch, Seen, Step
from touchline.envs.adapters.faults import RENDER_FIX
from touchline.envs.adapters.scoring import Scorecard
from touchline.envs.format.actions import ActionFormat
from touchline.envs.format.infos import Info, copy_info
from touchline.envs.format.masks import MASK_KEY
from touchline.envs.format.spaces import Leaves
from touchline.envs.format.step_format import SOLO
from touchline.envs.rendering.team_env import DrawnEnv
from touchline.envs.rendering.window import Window

_DEFAULT_FPS = 30


class _OnlyEnv:
    """Steps a batch of one, and takes the env axis off what it gives."""

    def __init__(self, batch: Batch) -> None:
        self.batch = batch
        self._leaves = {name: Leaves(one.observation_space) for name, one in batch.agents.items()}
        self._formats = {name: ActionFormat(one.action_space) for name, one in batch.agents.items()}
        self._has_ended = False

    def reset(self, seed: int | None) -> Seen:
        first = None
        if self._has_ended and seed is None:
            first = self.batch.restart(np.zeros(1, np.intp))
        self._has_ended = False
        return first or self.batch.reset(seed)

    def step(self, actions: dict[str, Any]) -> Step:
        if self._has_ended:
            raise InputError("No episode is running: call reset().")
        batched = {}
        for agent, action_format in self._formats.items():
            action = actions[agent]
            if action_format.parts:
                action = action_format.pack(action)
            batched[agent] = action_format.unpack(np.array([action], action_format.dtype))
        step = self.batch.step(batched)
        self._has_ended = bool(step.terminated[0] or step.truncated[0])
        return step

    def observations(self, seen: Seen) -> dict[str, Any]:
        observations = {}
        for agent, leaves in self._leaves.items():
            arrays = seen.observations[agent]
            flat = {key: arrays[key].astype(leaf.dtype)[0] for key, leaf in leaves.spaces.items()}
            observations[agent] = leaves.join(flat)
        return observations

    def info(self, seen: Seen) -> Info:
        info = copy_info(seen.info_of(0))
        if seen.masks is not None:
            info[MASK_KEY] = seen.masks[0].astype(np.int8)
        return info

    def draw(self) -> np.ndarray:
        (picture,) = self.batch.draw()
        if picture is None:
            raise InputError(f"This env draws no picture. {RENDER_FIX}")
        return picture


class SingleEnv(gym.Env):
    """The one env of a batch, as a Gymnasium env of NumPy arrays that keeps its own score."""

    def __init__(self, batch: Batch, render_mode: str | None) -> None:
        fps = batch.fps or _DEFAULT_FPS
        self.metadata = {"render_modes": ["human", "rgb_array"], "render_fps": fps}
        self.render_mode = render_mode
        self.observation_space = batch.agents[SOLO].observation_space
        self.action_space = batch.agents[SOLO].action_space
        self.scorecard = Scorecard()
        self._env = _OnlyEnv(batch)
        self._window = Window("Touchline", fps) if render_mode == "human" else None
        self._has_lives_left = False

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, Info]:
        """Start an episode."""
        if options:
            raise InputError("An env of a batch takes no options in reset().")
        super().reset(seed=seed)
        if seed is not None or not self._has_lives_left:
            self.scorecard.start_episode()
        self._has_lives_left = False
        first = self._env.reset(seed)
        return self._env.observations(first)[SOLO], self._env.info(first)

    def step(self, action: Any) -> tuple[Any, float, bool, bool, Info]:
        """Take one action."""
        step = self._env.step({SOLO: action})
        self.scorecard.reward += step.scores.item()
        self.scorecard.length += 1
        self._has_lives_left = step.lost_life is not None and step.lost_life.item()
        if self._window is not None:
            self._window.show(self._env.draw())
        observation = self._env.observations(step.seen)[SOLO]
        info = self._env.info(step.seen)
        return observation, step.rewards.item(), step.terminated.item(), step.truncated.item(), info

    def render(self) -> Any:
        """Return the picture in the mode `rgb_array`. In the mode `human`, each step shows it."""
        return self._env.draw() if self.render_mode == "rgb_array" else None

    def close(self) -> None:
        """Close the batch, and any window."""
        self._env.batch.close()
        if self._window is not None:
            self._window.close()

    @property
    def np_random(self) -> np.random.Generator:
        """The batch's generator if it has one, so that an episode can be replayed."""
        batch = self._env.batch
        return batch.get("np_random") if batch.has("np_random") else super().np_random

    @np_random.setter
    def np_random(self, generator: np.random.Generator) -> None:
        raise InputError("An env of a batch is seeded only by reset(seed=...).")

    def has_wrapper_attr(self, name: str) -> bool:
        """Say whether this env or its batch has the attribute. Masks come in the info."""
        return hasattr(self, name) or (name != "action_masks" and self._env.batch.has(name))

    def get_wrapper_attr(self, name: str) -> Any:
        """Return an attribute of this env, or else of its batch."""
        if hasattr(self, name) or not self.has_wrapper_attr(name):
            return getattr(self, name)
        return self._env.batch.get(name)


class SingleTeam(DrawnEnv):
    """The one env of a batch of teams, as a PettingZoo parallel env."""

    def __init__(self, batch: Batch, render_mode: str | None) -> None:
        super().__init__("Touchline", render_mode)
        self.possible_agents = list(batch.agents)
        self._env = _OnlyEnv(batch)

    def observation_space(self, agent: str) -> gym.Space:
        """Return the agent's observation space."""
        return self._env.batch.agents[agent].observation_space

    def action_space(self, agent: str) -> gym.Space:
        """Return the agent's action space."""
        return self._env.batch.agents[agent].action_space

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        """Start an episode, and return the observations and infos by agent."""
        first = self._env.reset(seed)
        self.agents = list(self.possible_agents)
        return self._env.observations(first), self._env.info(first)

    def step(self, actions: dict[str, Any]) -> Any:
        """Step on every agent's action. All agents end together."""
        self._require_running()
        step = self._env.step(actions)
        self._show()
        if step.terminated[0] or step.truncated[0]:
            self.agents = []
        rewards = self._by_agent(step.rewards[0].tolist())
        terminated = self._for_all(step.terminated.item())
        truncated = self._for_all(step.truncated.item())
        observations = self._env.observations(step.seen)
        return observations, rewards, terminated, truncated, self._env.info(step.seen)

    def draw(self) -> np.ndarray:
        """Draw the env in RGB, [height, width, 3]."""
        return self._env.draw()

    def close(self) -> None:
        """Close the batch, and any window."""
        self._env.batch.close()
        super().close()
