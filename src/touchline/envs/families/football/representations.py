"""What the players see, [agent, size], what the critic sees, and which actions make sense."""

from collections.abc import Callable

import numpy as np

from touchline.envs.families.football.match import (
    ACTIONS,
    DIRECTIONS,
    HELD,
    KICKS,
    LEFT,
    METRES,
    MODES,
    NOBODY,
    OPEN_PLAY,
    RIGHT,
    Scene,
)
from touchline.envs.families.football.rewards import Rewards

_TEAM_SIZE = 11
_GOAL = np.array([1.0, 0.0])
_REACH = 10.0  # metres from the ball within which a player can prepare a kick
_SHOOTING_RANGE = 30.0

_INDEX = {name: index for index, name in enumerate(ACTIONS)}
_KICKS = [_INDEX[name] for name in KICKS]


def _one_hot(index: int | np.ndarray, size: int) -> np.ndarray:
    """NOBODY gives zeros."""
    return np.asarray(index)[..., None] == np.arange(size)


def _for_each_agent(scene: Scene, common: list[np.ndarray]) -> np.ndarray:
    return np.concatenate(common)[None].repeat(len(scene.controlled), 0)


def simple115(scene: Scene) -> np.ndarray:
    """gfootball's `simple115v2`: the whole pitch, with -1 for missing players, and which player the agent is."""
    players = np.full((4, _TEAM_SIZE, 2), -1.0)
    for index, team in enumerate((scene.left, scene.right)):
        players[2 * index, : len(team)], players[2 * index + 1, : len(team)] = (
            team[:, :2],
            team[:, 2:],
        )
    common = _for_each_agent(
        scene, [players.ravel(), scene.ball, _one_hot(scene.owner_team + 1, 3)]
    )
    mode = _for_each_agent(scene, [_one_hot(scene.mode, MODES)])
    return np.concatenate(
        [common, _one_hot(scene.controlled, _TEAM_SIZE), mode], 1, dtype=np.float32
    )


def relative(scene: Scene) -> np.ndarray:
    """The pitch from where each player stands, with team-mates and opponents nearest first."""
    me = scene.left[scene.controlled]
    things = np.concatenate([scene.ball[None, [0, 1, 3, 4]], scene.left, scene.right])
    seen = np.empty(
        (len(me), len(things), 7)
    )  # the offset, its length and bearing, and the thing's motion
    offsets = (things[:, :2] - me[:, None, :2]) * METRES
    lengths = np.hypot(offsets[..., :1], offsets[..., 1:])
    seen[..., :2], seen[..., 2:3], seen[..., 3:5] = (
        offsets / 20,
        lengths / 20,
        offsets / (lengths + 1),
    )
    seen[..., 5:] = things[:, 2:] * METRES
    # The ball, the team, the opposing keeper, then the other opponents. The nearest of the team is the player himself.
    kinds = np.repeat([0, 1, 2, 3], [1, len(scene.left), 1, len(scene.right) - 1])
    order = (1e4 * kinds + lengths[..., 0]).argsort(1, kind="stable")
    order[:, 1] = 0
    to_goal = (_GOAL - me[:, :2]) * METRES
    owns = (scene.owner_team == LEFT) & (scene.controlled == scene.owner)
    common = [
        scene.ball[[0, 1, 2, 5]],
        _one_hot(scene.owner_team + 1, 3),
        _one_hot(scene.mode, MODES),
    ]
    parts = [
        *(
            me[:, :2],
            me[:, 2:] * METRES,
            np.hypot(*to_goal.T)[:, None] / 20,
            owns[:, None],
            scene.held,
        ),
        seen[np.arange(len(me))[:, None], order[:, 1:]].reshape(len(me), -1),
        _for_each_agent(scene, common),
    ]
    return np.concatenate(parts, 1, dtype=np.float32)


REPRESENTATIONS: dict[str, Callable[[Scene], np.ndarray]] = {
    "relative": relative,
    "simple115v2": simple115,
}


def whole_pitch(scene: Scene, rewards: Rewards) -> np.ndarray:
    """[size]: every player, the ball, what each left player is holding down, and what is left to earn."""
    players = np.concatenate([scene.left, scene.right])
    to_ball = (scene.ball[:2] - players[:, :2]) * METRES
    orders = np.zeros((len(scene.left), len(HELD) + 2))
    assigned = scene.controlled != NOBODY
    orders[scene.controlled[assigned]] = np.column_stack(
        [assigned, rewards.checkpoints / 10, scene.held]
    )[assigned]
    owner = (
        NOBODY
        if scene.owner_team == NOBODY
        else scene.owner + (scene.owner_team == RIGHT) * len(scene.left)
    )
    parts = [
        *(players[:, :2], players[:, 2:] * METRES, to_ball / 20, np.hypot(*to_ball.T) / 20, orders),
        *(scene.ball[:3], scene.ball[3:5] * METRES, scene.ball[5:], _one_hot(owner, len(players))),
        *(_one_hot(scene.mode, MODES), np.subtract(*scene.goals), rewards.distance),
    ]
    return np.concatenate(parts, None, dtype=np.float32)


def sensible_actions(scene: Scene) -> np.ndarray:
    """[agent, action]. It leaves out what does nothing, or next to nothing, where the player stands."""
    places, legal = (
        scene.left[scene.controlled, :2],
        np.ones((len(scene.controlled), len(ACTIONS)), bool),
    )
    for name in ("sprint", "dribble"):
        legal[:, _INDEX[f"release_{name}"]] = scene.held[:, HELD.index(name)]
        legal[:, _INDEX[name]] = ~scene.held[:, HELD.index(name)]
    legal[:, _INDEX["release_direction"]] = scene.held[:, : len(DIRECTIONS)].any(1)
    legal[:, _INDEX["sliding"]] = scene.owner_team == RIGHT
    if scene.mode == OPEN_PLAY:
        is_near = np.hypot(*((scene.ball[:2] - places) * METRES).T) < _REACH
        may_play = {LEFT: scene.controlled == scene.owner, NOBODY: is_near, RIGHT: is_near & False}[
            scene.owner_team
        ]
        legal[:, _KICKS] = may_play[:, None]
        legal[:, _INDEX["dribble"]] &= may_play
        legal[:, _INDEX["shot"]] &= np.hypot(*((_GOAL - places) * METRES).T) < _SHOOTING_RANGE
    return legal
