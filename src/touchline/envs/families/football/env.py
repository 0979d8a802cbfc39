"""Football as a parallel env: agents steer players of the left team against the built-in opponent."""

from typing import Any

import numpy as np
from gymnasium import spaces

from touchline.base.errors import InputError
from touchline.envs.families.football.match import ACTIONS, Match
from touchline.envs.families.football.pitch import draw_pitch
from touchline.envs.families.football.representations import (
    REPRESENTATIONS,
    sensible_actions,
    whole_pitch,
)
from touchline.envs.families.football.rewards import Rewards
from touchline.envs.families.football.scenario import scenario_config
from touchline.envs.format.masks import MASK_KEY
from touchline.envs.rendering.drawn import DrawnEnv

# As in the MAPPO paper (Yu et al., 2022). Any other scenario has one agent, as in gfootball.
_USUAL_AGENTS = {
    "academy_3_vs_1_with_keeper": 3,
    "academy_corner": 10,
    "academy_counterattack_easy": 4,
    "academy_counterattack_hard": 4,
    "academy_pass_and_shoot_with_keeper": 2,
    "academy_run_pass_and_shoot_with_keeper": 2,
}


class FootballEnv(DrawnEnv):
    """`docs/football.md` describes the arguments."""

    def __init__(
        self,
        scenario: str,
        /,
        num_agents: int | None = None,
        rewards: str = "scoring,checkpoints",
        representation: str = "relative",
        view: str = "pitch",
        render_mode: str | None = None,
    ) -> None:
        super().__init__(scenario, render_mode)
        count = _USUAL_AGENTS.get(scenario, 1) if num_agents is None else num_agents
        most = scenario_config(scenario, 1, 0).controllable_left_players
        if type(count) is not int or not 1 <= count <= most:
            raise InputError(f"num_agents must be from 1 to {most} in {scenario}, not {count!r}.")
        self._rewards = Rewards(rewards, count)
        if str(representation) not in REPRESENTATIONS:
            raise InputError(
                f"representation must be {' or '.join(REPRESENTATIONS)}, not {representation!r}."
            )
        if view not in ("pitch", "3d"):
            raise InputError(f"view must be pitch or 3d, not {view!r}.")
        self.possible_agents = [f"player_{index}" for index in range(count)]
        self._represent = REPRESENTATIONS[representation]
        self._in_3d = view == "3d" and render_mode is not None
        self._generator = np.random.default_rng()
        self.match = Match(scenario, count, self._in_3d)
        self.match.start(0)
        self._observation_space = spaces.Box(
            -np.inf, np.inf, self._represent(self.match.scene).shape[1:]
        )
        self._action_spaces = self._for_each(spaces.Discrete(len(ACTIONS)) for _ in range(count))
        self.state_space = spaces.Box(-np.inf, np.inf, self.state().shape)

    def observation_space(self, agent: str) -> spaces.Space:
        return self._observation_space

    def action_space(self, agent: str) -> spaces.Space:
        return self._action_spaces[agent]

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        """A seed becomes the engine's `game_engine_random_seed`, and seeds those of later episodes."""
        if seed is not None:
            self._generator = np.random.default_rng(seed)
        self.match.start(int(self._generator.integers(2**31) if seed is None else seed % 2**32))
        self._rewards.start(self.match.scene)
        self.agents = list(self.possible_agents)
        return self._for_each(self._represent(self.match.scene)), self._infos()

    def step(self, actions: dict[str, Any]) -> Any:
        self._require_running()
        chosen = [int(actions[agent]) for agent in self.agents]
        if not 0 <= min(chosen) <= max(chosen) < len(ACTIONS):
            raise InputError(f"Football's actions are 0 to {len(ACTIONS) - 1}, not {chosen}.")
        lead = self._lead()
        decided, time_is_up = self.match.play(chosen)
        self._show()
        goal = self._lead() - lead
        rewards = self._rewards.pay(self.match.scene, goal)
        if decided or time_is_up:
            self.agents = []
        flags = self._for_all(decided), self._for_all(time_is_up and not decided)
        observations = self._for_each(self._represent(self.match.scene))
        infos = self._infos(score_reward=goal, is_success=self._lead() > 0)
        return observations, self._for_each(rewards.tolist()), *flags, infos

    def state(self) -> np.ndarray:
        return whole_pitch(self.match.scene, self._rewards)

    def draw(self) -> np.ndarray:
        return self.match.picture() if self._in_3d else draw_pitch(self.match.scene)

    def close(self) -> None:
        super().close()
        self.match.close()

    def state_dict(self) -> dict[str, Any]:
        own = {
            "rewards": self._rewards.state_dict(),
            "generator": self._generator.bit_generator.state,
        }
        return {"match": self.match.state_dict(), **own}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.match.load_state_dict(state["match"])
        self._rewards.load_state_dict(state["rewards"])
        self._generator.bit_generator.state = state["generator"]
        self.agents = list(self.possible_agents)

    def _lead(self) -> int:
        ours, theirs = self.match.scene.goals
        return ours - theirs

    def _infos(self, **common: Any) -> dict[str, Any]:
        return self._for_each(
            {MASK_KEY: mask, **common} for mask in sensible_actions(self.match.scene).view(np.int8)
        )
