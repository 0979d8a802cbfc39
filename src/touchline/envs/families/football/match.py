"""A match in the engine, under gfootball's rules for stalling and for ending an episode."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from touchline.base.errors import InputError
from touchline.envs.families.football.installation import engine_module
from touchline.envs.families.football.scenario import scenario_config

# gfootball's default action set, by the engine's names.
DIRECTIONS = (
    "left",
    "top_left",
    "top",
    "top_right",
    "right",
    "bottom_right",
    "bottom",
    "bottom_left",
)
KICKS = ("long_pass", "high_pass", "short_pass", "shot")
ACTIONS = (
    *("idle", *DIRECTIONS, *KICKS),
    *("sprint", "release_direction", "release_sprint", "sliding", "dribble", "release_dribble"),
)
HELD = (*DIRECTIONS, "sprint", "dribble")  # these last until they are released
NOBODY, LEFT, RIGHT = -1, 0, 1
OPEN_PLAY, MODES = 0, 7
METRES = np.array([54.4, 83.6])  # in a unit of x and of y

_PATIENCE = 20  # steps for which agents may hold up a set piece
_VIEW_SIZE = 1280, 720

# An engine cannot be freed, and takes seconds to start, so closed matches hand theirs on. By whether it draws.
_IDLE_ENGINES: dict[bool, list[Any]] = {False: [], True: []}
_drawing_engine_exists = False


@dataclass(frozen=True)
class Scene:
    """The pitch is x in [-1, 1] by y in [-0.42, 0.42]. The agents play on the left, and attack the goal at x = 1."""

    left: np.ndarray  # [player, 4]: x, y, and their change in a step
    right: np.ndarray
    ball: np.ndarray  # [6]: x, y, z, and their change in a step
    owner_team: int
    owner: int
    controlled: np.ndarray  # [agent]: its player, or NOBODY
    held: np.ndarray  # [agent, HELD]
    mode: int
    goals: tuple[int, int]
    step: int


class Match:
    def __init__(self, scenario: str, agents: int, draws: bool) -> None:
        self._scenario, self._agents, self._draws = scenario, agents, draws
        backend = engine_module().e_BackendAction
        self._actions = {name: getattr(backend, name) for name in ACTIONS}
        self._held = [self._actions[name] for name in HELD]
        self._engine = _take_engine(draws)

    def start(self, seed: int) -> None:
        self._seed = seed
        self._rules = scenario_config(self._scenario, self._agents, seed)
        with self._drawing():
            self._engine.reset(self._rules, self._draws)
        self._last_mode: int | None = None
        self._last_owner = NOBODY
        self._waited = 0
        while not (info := self._engine.get_info()).is_in_play:
            self._engine.step()
        self.scene = self._read(info)

    def play(self, actions: Sequence[int]) -> tuple[bool, bool]:
        """One step. Says whether the scenario has been decided, and whether time is up."""
        for agent, action in enumerate(actions):
            name = ACTIONS[action] if self._waited < _PATIENCE else self._forced_action(agent)
            self._engine.perform_action(self._actions[name], True, agent)
        self._engine.step()
        while not (info := self._engine.get_info()).is_in_play:
            self._engine.step()
        self.scene = scene = self._read(info)

        rules, has_owner = self._rules, scene.owner_team != NOBODY
        decided = (
            (rules.end_episode_on_score and any(scene.goals))
            or (
                rules.end_episode_on_out_of_play
                and self._last_mode == OPEN_PLAY
                and scene.mode != OPEN_PLAY
            )
            or (
                rules.end_episode_on_possession_change
                and has_owner
                and self._last_owner == 1 - scene.owner_team
            )
        )
        self._last_mode, self._last_owner = (
            scene.mode,
            scene.owner_team if has_owner else self._last_owner,
        )
        self._waited = 0 if scene.mode == OPEN_PLAY else self._waited + 1
        return bool(decided), scene.step >= rules.game_duration

    def picture(self) -> np.ndarray:
        """The engine's 3D view, RGB [height, width, 3]."""
        with self._drawing():
            self._engine.render(True)
            frame = np.frombuffer(self._engine.get_frame(), np.uint8)
        return frame.reshape(*_VIEW_SIZE[::-1], 3)[::-1].copy()

    def state_dict(self) -> dict[str, Any]:
        rules = {
            "seed": self._seed,
            "mode": self._last_mode,
            "owner": self._last_owner,
            "waited": self._waited,
        }
        return {"engine": np.frombuffer(self._engine.get_state(""), np.uint8), **rules}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.start(state["seed"])  # the engine aborts on the state of another scenario
        self._engine.set_state(state["engine"].tobytes())
        self._last_mode, self._last_owner, self._waited = (
            state["mode"],
            state["owner"],
            state["waited"],
        )
        self.scene = self._read(self._engine.get_info())

    def close(self) -> None:
        if self._engine is not None:
            _IDLE_ENGINES[self._draws].append(self._engine)
            self._engine = None

    @contextmanager
    def _drawing(self) -> Iterator[None]:
        """Left on, the engine would also draw each of a stoppage's many steps."""
        self._engine.game_config.render = self._draws
        yield
        self._engine.game_config.render = False

    def _forced_action(self, agent: int) -> str:
        """Gets a stalled set piece going: a pass, and failing that a turn one way and then the other."""
        if self._waited == _PATIENCE:
            return "short_pass"
        if self.scene.owner_team != LEFT or self.scene.owner != self.scene.controlled[agent]:
            return "idle"
        return "right" if self._waited < _PATIENCE + 10 else "left"

    def _read(self, info: Any) -> Scene:
        agents, controllers, is_held = (
            range(self._agents),
            info.left_controllers,
            self._engine.sticky_action_state,
        )
        place, change = info.ball_position, info.ball_direction
        return Scene(
            left=_team(info.left_team),
            right=_team(info.right_team),
            ball=np.array([place[0], place[1], place[2], change[0], change[1], change[2]]),
            owner_team=info.ball_owned_team,
            owner=info.ball_owned_player,
            controlled=np.array([controllers[agent].controlled_player for agent in agents]),
            held=np.array(
                [[is_held(action, True, agent) for action in self._held] for agent in agents]
            ),
            mode=int(info.game_mode),
            goals=(info.left_goals, info.right_goals),
            step=info.step,
        )


def _team(players: Any) -> np.ndarray:
    # By index, since the engine's iterators end by throwing a C++ exception, which is slow.
    pairs = (
        (player.position, player.direction)
        for player in map(players.__getitem__, range(len(players)))
    )
    return np.array([(place[0], place[1], change[0], change[1]) for place, change in pairs])


def _take_engine(draws: bool) -> Any:
    global _drawing_engine_exists
    if _IDLE_ENGINES[draws]:
        return _IDLE_ENGINES[draws].pop()
    if draws and _drawing_engine_exists:
        raise InputError("The engine's 3D view serves only one env at a time in a process.")
    _drawing_engine_exists |= draws
    engine = engine_module().GameEnv()
    engine.game_config.render = draws
    engine.game_config.render_resolution_x, engine.game_config.render_resolution_y = _VIEW_SIZE
    engine.start_game()
    engine.game_config.render = False
    return engine
