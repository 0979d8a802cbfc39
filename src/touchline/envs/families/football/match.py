"""A match in the engine, under gfootball's rules for stalling and for ending an episode."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from touchline.envs.families.football import engines
from touchline.envs.families.football.installation import engine_module
from touchline.envs.families.football.scenario import scenario_config
from touchline.envs.families.football.scene import (
    ACTIONS,
    BUILTIN,
    HELD,
    LEFT,
    NOBODY,
    OPEN_PLAY,
    OPPOSITE,
    RIGHT,
    Scene,
)

_PATIENCE = 20  # steps for which agents may hold up a set piece
_BOT = "builtin_ai"


class Match:
    """Plays one scenario in an engine of its own, with `n_right` agents in the right team.

    Attributes:
        scenes: the latest moment as the left team sees it, and as the right does if it has agents.
    """

    scenes: list[Scene]

    def __init__(self, scenario: str, n_agents: int, n_right: int = 0) -> None:
        self._scenario = scenario
        self._n_agents = n_agents
        self._n_right = n_right
        backend_actions = engine_module().e_BackendAction
        # For each team, the engine's action for each name that the team's own view gives it.
        self._actions = [
            {name: getattr(backend_actions, names.get(name, name)) for name in (*ACTIONS, _BOT)}
            for names in ({}, OPPOSITE)
        ]
        self._held_actions = [[actions[name] for name in HELD] for actions in self._actions]
        self._engine = self._take_engine()

    @property
    def scene(self) -> Scene:
        """The latest moment, as the left team sees it."""
        return self.scenes[LEFT]

    def start(self, seed: int) -> None:
        """Start an episode, all of which the seed decides."""
        self._seed = seed
        self._rules = self._new_rules(seed)
        self._reset_engine(self._rules)
        self._last_mode: int | None = None
        self._last_owner_team = NOBODY
        self._waited = 0  # steps of the current set piece
        self.scenes = self._next_scenes_in_play()

    def play(self, actions: Sequence[int]) -> tuple[bool, bool]:
        """Play one step, and say whether the scenario is decided and whether time is up.

        The left team's `actions` come first. Each team's are in the directions of its own scene.
        """
        for index, action in enumerate(actions):
            team = int(index >= self._n_agents)
            agent = index - team * self._n_agents
            if action == BUILTIN:
                name = _BOT
            elif self._waited < _PATIENCE:
                name = ACTIONS[action]
            else:
                name = self._forced_action(self.scenes[team], agent)
            self._engine.perform_action(self._actions[team][name], team == LEFT, agent)
        self._step_engine()
        self.scenes = self._next_scenes_in_play()
        scene = self.scene
        is_decided = self._is_decided(scene)

        self._last_mode = scene.mode
        if scene.owner_team != NOBODY:
            self._last_owner_team = scene.owner_team
        self._waited = 0 if scene.mode == OPEN_PLAY else self._waited + 1
        return is_decided, scene.step >= self._rules.game_duration

    def state_dict(self) -> dict[str, Any]:
        """Return the engine's snapshot, and what the rules remember."""
        return {
            "engine": np.frombuffer(self._engine.get_state(""), np.uint8),
            "seed": self._seed,
            "mode": self._last_mode,
            "owner": self._last_owner_team,
            "waited": self._waited,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Restore what `state_dict` returned."""
        self.start(state["seed"])  # the engine aborts on the state of another scenario
        self._engine.set_state(state["engine"].tobytes())
        self._last_mode = state["mode"]
        self._last_owner_team = state["owner"]
        self._waited = state["waited"]
        self.scenes = self._read_scenes(self._engine.get_info())

    def close(self) -> None:
        """Hand the engine on to a later match."""
        if self._engine is not None:
            engines.hand_on(self._engine)
            self._engine = None

    def _new_rules(self, seed: int) -> Any:
        return scenario_config(self._scenario, self._n_agents, seed, self._n_right)

    def _take_engine(self) -> Any:
        return engines.take_engine()

    def _reset_engine(self, rules: Any) -> None:
        self._engine.reset(rules, False)

    def _step_engine(self) -> None:
        self._engine.step()

    def _is_decided(self, scene: Scene) -> bool:
        """Say whether the step that led to `scene` ends the episode, by the scenario's rules."""
        rules = self._rules
        if rules.end_episode_on_score and any(scene.goals):
            return True
        went_out_of_play = self._last_mode == OPEN_PLAY and scene.mode != OPEN_PLAY
        if went_out_of_play and rules.end_episode_on_out_of_play:
            return True
        changed_hands = scene.owner_team != NOBODY and self._last_owner_team == 1 - scene.owner_team
        return changed_hands and bool(rules.end_episode_on_possession_change)

    def _forced_action(self, scene: Scene, agent: int) -> str:
        """Get a stalled set piece going: by a pass, or else by a turn each way."""
        if self._waited == _PATIENCE:
            return "short_pass"
        has_ball = scene.owner_team == LEFT and scene.owner == scene.controlled[agent]
        if not has_ball:
            return "idle"
        return "right" if self._waited < _PATIENCE + 10 else "left"

    def _next_scenes_in_play(self) -> list[Scene]:
        """Step through any stoppage, and read the scenes in which the agents act next."""
        info = self._engine.get_info()
        while not info.is_in_play:
            self._step_engine()
            info = self._engine.get_info()
        return self._read_scenes(info)

    def _read_scenes(self, info: Any) -> list[Scene]:
        scene = self._read_scene(info)
        if not self._n_right:
            return [scene]
        return [
            scene,
            scene.turned(*self._read_agents(RIGHT, self._n_right, info.right_controllers)),
        ]

    def _read_agents(
        self, team: int, count: int, controllers: Any
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the player [agent] of each of a team's agents, and what it holds [agent, HELD]."""
        is_held = self._engine.sticky_action_state
        is_left = team == LEFT
        controlled = [controllers[agent].controlled_player for agent in range(count)]
        held = [
            [is_held(action, is_left, agent) for action in self._held_actions[team]]
            for agent in range(count)
        ]
        return np.array(controlled), np.array(held)

    def _read_scene(self, info: Any) -> Scene:
        controlled, held = self._read_agents(LEFT, self._n_agents, info.left_controllers)
        place = info.ball_position
        change = info.ball_direction
        return Scene(
            left=_read_team(info.left_team),
            right=_read_team(info.right_team),
            ball=np.array([place[0], place[1], place[2], change[0], change[1], change[2]]),
            owner_team=info.ball_owned_team,
            owner=info.ball_owned_player,
            controlled=controlled,
            held=held,
            mode=int(info.game_mode),
            goals=(info.left_goals, info.right_goals),
            step=info.step,
        )


def _read_team(players: Any) -> np.ndarray:
    """Return the players' places and their change in a step, [player, 4]."""
    rows = []
    # By index, since the engine's iterators end by throwing a C++ exception, which is slow.
    for index in range(len(players)):
        player = players[index]
        place = player.position
        change = player.direction
        rows.append((place[0], place[1], change[0], change[1]))
    return np.array(rows)
