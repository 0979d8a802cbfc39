"""What the players see of a scene, and what the critic sees."""

from collections.abc import Callable

import numpy as np

from touchline.envs.families.football.rewards import N_CHECKPOINTS, Rewards
from touchline.envs.families.football.scene import (
    GOAL,
    HELD,
    LEFT,
    METRES,
    N_MODES,
    NOBODY,
    RIGHT,
    Scene,
    metres_to,
)

_TEAM_SIZE = 11
_METRES_A_UNIT = 20  # distances are shown in this unit, so that they are of the order of 1


def simple115(scene: Scene) -> np.ndarray:
    """Return gfootball's `simple115v2`, [agent, 115].

    It shows the whole pitch, with -1 for missing players, and which player the agent steers.
    """
    players = np.full((2, 2, _TEAM_SIZE, 2), -1.0)  # [team, place or motion, player, x or y]
    for index, team in enumerate((scene.left, scene.right)):
        players[index, 0, : len(team)] = team[:, :2]
        players[index, 1, : len(team)] = team[:, 2:]
    parts = [
        _for_each_agent(scene, [players.ravel(), scene.ball, _possession(scene)]),
        _one_hot(scene.controlled, _TEAM_SIZE),
        _for_each_agent(scene, [_one_hot(scene.mode, N_MODES)]),
    ]
    return np.concatenate(parts, 1, dtype=np.float32)


def relative(scene: Scene) -> np.ndarray:
    """Return the pitch from where each agent's player stands, [agent, size]."""
    players = scene.left[scene.controlled]
    places = players[:, :2]
    has_ball = (scene.owner_team == LEFT) & (scene.controlled == scene.owner)
    ball = scene.ball[[0, 1, 2, 5]]  # its place, its height, and how fast it rises
    parts = [
        places,
        players[:, 2:] * METRES,
        metres_to(GOAL, places)[:, None] / _METRES_A_UNIT,
        has_ball[:, None],
        scene.held,
        _surroundings(scene, places),
        _for_each_agent(scene, [ball, _possession(scene), _one_hot(scene.mode, N_MODES)]),
    ]
    return np.concatenate(parts, 1, dtype=np.float32)


REPRESENTATIONS: dict[str, Callable[[Scene], np.ndarray]] = {
    "relative": relative,
    "simple115v2": simple115,
}


def whole_pitch(scene: Scene, rewards: Rewards) -> np.ndarray:
    """Return the global state, [size]: the players, the ball, and what is left to earn."""
    players = np.concatenate([scene.left, scene.right])
    to_ball = (scene.ball[:2] - players[:, :2]) * METRES
    owner = NOBODY if scene.owner_team == NOBODY else scene.owner  # among all the players
    if scene.owner_team == RIGHT:
        owner += len(scene.left)
    our_goals, their_goals = scene.goals
    parts = [
        players[:, :2],
        players[:, 2:] * METRES,
        to_ball / _METRES_A_UNIT,
        np.hypot(*to_ball.T) / _METRES_A_UNIT,
        _agents_by_player(scene, rewards),
        scene.ball[:3],
        scene.ball[3:5] * METRES,
        scene.ball[5:],
        _one_hot(owner, len(players)),
        _one_hot(scene.mode, N_MODES),
        np.array([our_goals - their_goals, rewards.team_remainder]),
    ]
    return np.concatenate(parts, None, dtype=np.float32)


def _surroundings(scene: Scene, places: np.ndarray) -> np.ndarray:
    """Describe the ball and every other player from places [agent, 2], as [agent, 7 x things].

    The order is the ball, the team-mates, the opposing keeper, and the other opponents. Within
    each kind, the nearest comes first.
    """
    ball = scene.ball[None, [0, 1, 3, 4]]
    things = np.concatenate([ball, scene.left, scene.right])  # [thing, 4]
    offsets = (things[:, :2] - places[:, None]) * METRES  # [agent, thing, 2]
    distances = np.hypot(offsets[..., :1], offsets[..., 1:])  # [agent, thing, 1]
    features = np.empty((len(places), len(things), 7))
    features[..., :2] = offsets / _METRES_A_UNIT
    features[..., 2:3] = distances / _METRES_A_UNIT
    features[..., 3:5] = offsets / (distances + 1)  # the bearing
    features[..., 5:] = things[:, 2:] * METRES  # the thing's own motion

    kinds = np.repeat([0, 1, 2, 3], [1, len(scene.left), 1, len(scene.right) - 1])
    order = (1e4 * kinds + distances[..., 0]).argsort(1, kind="stable")
    # The nearest of the team is the agent's own player. The ball takes that place in the order.
    order[:, 1] = 0
    agents = np.arange(len(places))[:, None]
    return features[agents, order[:, 1:]].reshape(len(places), -1)


def _agents_by_player(scene: Scene, rewards: Rewards) -> np.ndarray:
    """Return [left player, size]: whether an agent steers it, its checkpoints, what it holds."""
    has_player = scene.controlled != NOBODY
    by_agent = np.column_stack([has_player, rewards.checkpoints / N_CHECKPOINTS, scene.held])
    by_player = np.zeros((len(scene.left), 2 + len(HELD)))
    by_player[scene.controlled[has_player]] = by_agent[has_player]
    return by_player


def _possession(scene: Scene) -> np.ndarray:
    """Say, one-hot [3], who has the ball: nobody, the left team or the right team."""
    return _one_hot(scene.owner_team + 1, 3)


def _one_hot(index: int | np.ndarray, size: int) -> np.ndarray:
    """Turn indices [...] into booleans [..., size]. NOBODY gives all false."""
    return np.asarray(index)[..., None] == np.arange(size)


def _for_each_agent(scene: Scene, vectors: list[np.ndarray]) -> np.ndarray:
    """Join vectors, and repeat the result as [agent, size]."""
    return np.concatenate(vectors)[None].repeat(len(scene.controlled), 0)
