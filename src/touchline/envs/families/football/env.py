"""Football as a parallel env: agents steer the left team's players, or both teams'."""

from collections.abc import Iterator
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
from touchline.envs.families.football.scene import ACTIONS, BUILTIN, Scene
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
_REWARDS = ("rewards", "right_rewards")  # the keys of each team's, in a state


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
        both_sides: bool = False,
    ) -> None:
        super().__init__(scenario, render_mode)
        n_agents = _count_agents(scenario, num_agents)
        n_right = _count_right_agents(scenario, n_agents, both_sides)
        self._rewards = [Rewards(rewards, count) for count in (n_agents, n_right) if count]
        self._representation = _checked_representation(representation, channel_dimensions)
        self._image_size = images.checked_size(channel_dimensions)
        if view not in ("pitch", "3d"):
            raise InputError(f"view must be pitch or 3d, not {view!r}.")
        teams = {"left": n_agents, "right": n_right} if both_sides else {"player": n_agents}
        self.possible_agents = [f"{team}_{index}" for team in teams for index in range(teams[team])]
        if both_sides:
            self.builtin_action = BUILTIN
        self._last_action = BUILTIN if both_sides else len(ACTIONS) - 1
        self._in_3d = view == "3d" and render_mode is not None
        has_pixels = self._representation in _PIXELS
        if has_pixels and both_sides:
            raise InputError("both_sides: pixels cannot be turned round for the right team.")
        self.resume_doubt = "football's pixels may differ by one level" if has_pixels else None
        width = _checked_width(render_resolution_x, is_used=has_pixels or view == "3d")

        # The spaces' sizes depend on the teams, so they are taken from a first scene.
        is_drawn = self._in_3d or has_pixels
        self.match: Any = (
            DrawnMatch(scenario, n_agents, width, n_right)
            if is_drawn
            else Match(scenario, n_agents, n_right)
        )
        self.match.start(0)
        self._observation_spaces = self._by_agent(map(self._space_of, self._represent()))
        self._action_spaces = self._by_agent(
            spaces.Discrete(len(ACTIONS)) for _ in self.possible_agents
        )
        self.state_space = spaces.Box(-np.inf, np.inf, self.state().shape)

    def observation_space(self, agent: str) -> spaces.Space:
        """Return the observation space, which a team's agents share."""
        return self._observation_spaces[agent]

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
        for scene, rewards in self._teams():
            rewards.start(scene)
        self.agents = list(self.possible_agents)
        return self._observations(), self._infos(None)

    def step(self, actions: dict[str, Any]) -> Any:
        """Step on every agent's action. Running out of time is a truncation."""
        self._require_running()
        chosen = [int(actions[agent]) for agent in self.agents]
        if min(chosen) < 0 or max(chosen) > self._last_action:
            raise InputError(f"Football's actions are 0 to {len(ACTIONS) - 1}, not {chosen}.")
        lead_before = self._lead()
        is_decided, time_is_up = self.match.play(chosen)
        self._show()
        if is_decided or time_is_up:
            self.agents = []

        goal = self._lead() - lead_before
        paid = []
        for (scene, rewards), own_goal in zip(self._teams(), (goal, -goal), strict=False):
            paid += rewards.pay(scene, own_goal).tolist()
        terminated = self._for_all(is_decided)
        truncated = self._for_all(time_is_up and not is_decided)
        return self._observations(), self._by_agent(paid), terminated, truncated, self._infos(goal)

    def state(self) -> np.ndarray:
        """Return what a central critic sees, [size]: the pitch from each team that has agents."""
        return np.concatenate([whole_pitch(scene, rewards) for scene, rewards in self._teams()])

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
            **{key: own.state_dict() for key, own in zip(_REWARDS, self._rewards, strict=False)},
            "generator": self._generator.bit_generator.state,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Restore what `state_dict` returned."""
        self.match.load_state_dict(state["match"])
        for key, rewards in zip(_REWARDS, self._rewards, strict=False):
            rewards.load_state_dict(state[key])
        self._generator.bit_generator.state = state["generator"]
        self.agents = list(self.possible_agents)

    def _lead(self) -> int:
        ours, theirs = self.match.scene.goals
        return ours - theirs

    def _observations(self) -> dict[str, np.ndarray]:
        return self._by_agent(self._represent())

    def _teams(self) -> Iterator[tuple[Scene, Rewards]]:
        """Yield the scene and the rewards of each team that has agents."""
        return zip(self.match.scenes, self._rewards, strict=True)

    def _space_of(self, observation: np.ndarray) -> spaces.Space:
        if self._representation in REPRESENTATIONS:
            return spaces.Box(-np.inf, np.inf, observation.shape)
        return spaces.Box(0, 255, observation.shape, np.uint8)

    def _represent(self) -> list[np.ndarray]:
        """Return each agent's observation."""
        return [each for scene in self.match.scenes for each in self._represent_team(scene)]

    def _represent_team(self, scene: Scene) -> np.ndarray:
        """Return the observations of one team's agents, [agent, ...]."""
        if self._representation in REPRESENTATIONS:
            return REPRESENTATIONS[self._representation](scene)
        if self._representation in _MINIMAPS:
            return images.minimap(scene, self._image_size)
        is_grey = self._representation == "pixels_gray"
        picture = images.shrunk(self.match.picture(), self._image_size, is_grey)
        return picture[None].repeat(len(self.possible_agents), 0)

    def _infos(self, goal: int | None) -> dict[str, Any]:
        """Return the infos of a reset, or of a step with this `goal` for the left team."""
        infos = []
        for scene, sign in zip(self.match.scenes, (1, -1), strict=False):
            ours, theirs = scene.goals
            score = (
                {} if goal is None else {"score_reward": sign * goal, "is_success": ours > theirs}
            )
            infos += [{MASK_KEY: mask, **score} for mask in sensible_actions(scene).view(np.int8)]
        return self._by_agent(infos)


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


def _count_right_agents(scenario: str, n_left: int, both_sides: bool) -> int:
    """Give the right team as many agents as the left, as far as it has players for them."""
    if type(both_sides) is not bool:
        raise InputError(f"both_sides must be true or false, not {both_sides!r}.")
    if not both_sides:
        return 0
    most = scenario_config(scenario, n_agents=1, seed=0).controllable_right_players
    if not most:
        raise InputError(f"{scenario} has no controllable player in the right team.")
    return min(n_left, most)


def _count_agents(scenario: str, num_agents: int | None) -> int:
    """Return the user's number of agents if the scenario allows it, or else the usual one."""
    count = _USUAL_AGENTS.get(scenario, 1) if num_agents is None else num_agents
    most = scenario_config(scenario, n_agents=1, seed=0).controllable_left_players
    if type(count) is not int or not 1 <= count <= most:
        raise InputError(f"num_agents must be from 1 to {most} in {scenario}, not {count!r}.")
    return count
