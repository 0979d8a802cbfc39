"""Football as a parallel env: agents steer the left team's players against the built-in team."""

from typing import Any

import numpy as np
from gymnasium import spaces

from touchline.base.errors import InputError
from touchline.envs.families.football import images
from touchline.envs.families.football.drawn_match import DrawnMatch
from touchline.envs.families.football.engines import USUAL_WIDTH
from touchline.envs.families.football.masks import sensible_actions
from touchline.envs.families.football.match import Match
from touchline.envs.families.football.pitch import draw_pitch
from touchline.envs.families.football.representations import REPRESENTATIONS, whole_pitch
from touchline.envs.families.football.rewards import Rewards
from touchline.envs.families.football.scenario import scenario_config
from touchline.envs.families.football.scene import ACTIONS
from touchline.envs.format.masks import MASK_KEY
from touchline.envs.rendering.team_env import DrawnEnv

# As in the MAPPO paper (Yu et al., 2022). Any other scenario has one agent, as in gfootball.
_USUAL_AGENTS = {
    "academy_3_vs_1_with_keeper": 3,
    "academy_corner": 10,
    "academy_counterattack_easy": 4,
    "academy_counterattack_hard": 4,
    "academy_pass_and_shoot_with_keeper": 2,
    "academy_run_pass_and_shoot_with_keeper": 2,
}
_MINIMAPS = ("minimap", "extracted")  # the second is gfootball's name for it
_PIXELS = ("pixels", "pixels_gray")
_CHANNELS = {"minimap": 4, "extracted": 4, "pixels": 3, "pixels_gray": 1}
_WIDTHS = range(160, 3841, 16)


class FootballEnv(DrawnEnv):
    """Plays a scenario. `docs/football.md` describes the arguments."""

    def __init__(
        self,
        scenario: str,
        /,
        num_agents: int | None = None,
        rewards: str = "scoring,checkpoints",
        representation: str = "relative",
        view: str = "pitch",
        render_mode: str | None = None,
        channel_dimensions: Any = None,
        render_resolution_x: int | None = None,
    ) -> None:
        super().__init__(scenario, render_mode)
        n_agents = _count_agents(scenario, num_agents)
        self._rewards = Rewards(rewards, n_agents)
        self._representation = _checked_representation(representation, channel_dimensions)
        self._image_size = images.checked_size(channel_dimensions)
        if view not in ("pitch", "3d"):
            raise InputError(f"view must be pitch or 3d, not {view!r}.")
        self.possible_agents = [f"player_{index}" for index in range(n_agents)]
        self._in_3d = view == "3d" and render_mode is not None
        has_pixels = self._representation in _PIXELS
        width = _checked_width(render_resolution_x, is_used=has_pixels or view == "3d")

        # The spaces' sizes depend on the teams, so they are taken from a first scene.
        is_drawn = self._in_3d or has_pixels
        self.match: Any = (
            DrawnMatch(scenario, n_agents, width) if is_drawn else Match(scenario, n_agents)
        )
        self.match.start(0)
        self._observation_space: spaces.Space
        if self._representation in REPRESENTATIONS:
            self._observation_space = spaces.Box(-np.inf, np.inf, self._represent().shape[1:])
        else:
            shape = (*self._image_size[::-1], _CHANNELS[self._representation])
            self._observation_space = spaces.Box(0, 255, shape, np.uint8)
        self._action_spaces = self._by_agent(spaces.Discrete(len(ACTIONS)) for _ in range(n_agents))
        self.state_space = spaces.Box(-np.inf, np.inf, self.state().shape)

    def observation_space(self, agent: str) -> spaces.Space:
        """Return the observation space, which all agents share."""
        return self._observation_space

    def action_space(self, agent: str) -> spaces.Space:
        """Return the agent's space of gfootball's 19 default actions."""
        return self._action_spaces[agent]

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        """Start an episode, and return the observations and infos by agent.

        A seed becomes the engine's `game_engine_random_seed`, and seeds those of later episodes.
        """
        if seed is None:
            engine_seed = int(self._generator.integers(2**31))
        else:
            self._generator = np.random.default_rng(seed)
            engine_seed = int(seed % 2**32)
        self.match.start(engine_seed)
        self._rewards.start(self.match.scene)
        self.agents = list(self.possible_agents)
        return self._observations(), self._infos()

    def step(self, actions: dict[str, Any]) -> Any:
        """Step on every agent's action. Running out of time is a truncation."""
        self._require_running()
        chosen = [int(actions[agent]) for agent in self.agents]
        if min(chosen) < 0 or max(chosen) >= len(ACTIONS):
            raise InputError(f"Football's actions are 0 to {len(ACTIONS) - 1}, not {chosen}.")
        lead_before = self._lead()
        is_decided, time_is_up = self.match.play(chosen)
        self._show()
        if is_decided or time_is_up:
            self.agents = []

        lead = self._lead()
        goal = lead - lead_before
        rewards = self._by_agent(self._rewards.pay(self.match.scene, goal).tolist())
        terminated = self._for_all(is_decided)
        truncated = self._for_all(time_is_up and not is_decided)
        infos = self._infos(score_reward=goal, is_success=lead > 0)
        return self._observations(), rewards, terminated, truncated, infos

    def state(self) -> np.ndarray:
        """Return what a central critic sees, [size]."""
        return whole_pitch(self.match.scene, self._rewards)

    def draw(self) -> np.ndarray:
        """Draw the chosen view in RGB, [height, width, 3]."""
        return self.match.picture() if self._in_3d else draw_pitch(self.match.scene)

    def close(self) -> None:
        """Close any window, and hand the engine on."""
        super().close()
        self.match.close()

    def state_dict(self) -> dict[str, Any]:
        """Return the state of the match, of the rewards, and of the episodes' seeds."""
        return {
            "match": self.match.state_dict(),
            "rewards": self._rewards.state_dict(),
            "generator": self._generator.bit_generator.state,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Restore what `state_dict` returned."""
        self.match.load_state_dict(state["match"])
        self._rewards.load_state_dict(state["rewards"])
        self._generator.bit_generator.state = state["generator"]
        self.agents = list(self.possible_agents)

    def _lead(self) -> int:
        ours, theirs = self.match.scene.goals
        return ours - theirs

    def _observations(self) -> dict[str, np.ndarray]:
        return self._by_agent(self._represent())

    def _represent(self) -> np.ndarray:
        """Return all agents' observations, [agent, ...]."""
        if self._representation in REPRESENTATIONS:
            return REPRESENTATIONS[self._representation](self.match.scene)
        if self._representation in _MINIMAPS:
            return images.minimap(self.match.scene, self._image_size)
        is_grey = self._representation == "pixels_gray"
        picture = images.shrunk(self.match.picture(), self._image_size, is_grey)
        return picture[None].repeat(len(self.possible_agents), 0)

    def _infos(self, **common: Any) -> dict[str, Any]:
        masks = sensible_actions(self.match.scene).view(np.int8)
        return self._by_agent({MASK_KEY: mask, **common} for mask in masks)


def _checked_representation(name: str, channel_dimensions: Any) -> str:
    if name not in [*REPRESENTATIONS, *_CHANNELS]:
        raise InputError(
            f"representation must be {' or '.join(REPRESENTATIONS)}, or an image "
            f"({', '.join(_CHANNELS)}), not {name!r}."
        )
    if channel_dimensions is not None and name in REPRESENTATIONS:
        raise InputError(f"channel_dimensions is the size of an image, and {name} is a vector.")
    return name


def _checked_width(width: int | None, is_used: bool) -> int:
    if width is None:
        return USUAL_WIDTH
    if not is_used:
        raise InputError("render_resolution_x is for the representation pixels, and the view 3d.")
    if type(width) is not int or width not in _WIDTHS:
        raise InputError(
            f"render_resolution_x must be a multiple of 16 from {_WIDTHS[0]} to {_WIDTHS[-1]}, "
            f"not {width!r}."
        )
    return width


def _count_agents(scenario: str, num_agents: int | None) -> int:
    """Return the user's number of agents if the scenario allows it, or else the usual one."""
    count = _USUAL_AGENTS.get(scenario, 1) if num_agents is None else num_agents
    most = scenario_config(scenario, n_agents=1, seed=0).controllable_left_players
    if type(count) is not int or not 1 <= count <= most:
        raise InputError(f"num_agents must be from 1 to {most} in {scenario}, not {count!r}.")
    return count
