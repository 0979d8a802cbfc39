"""Which of football's actions make sense where a player stands."""

import numpy as np

from touchline.envs.families.football.scene import (
    ACTIONS,
    DIRECTIONS,
    GOAL,
    HELD,
    KICKS,
    LEFT,
    OPEN_PLAY,
    RIGHT,
    Scene,
    metres_to,
)

_REACH = 10.0  # metres from a loose ball within which a player can prepare a kick
_SHOOTING_RANGE = 30.0  # metres

_INDEX = {name: index for index, name in enumerate(ACTIONS)}
_KICKS = [_INDEX[name] for name in KICKS]


def sensible_actions(scene: Scene) -> np.ndarray:
    """Return masks, [agent, action], that leave out what does nothing or next to nothing."""
    allowed = np.ones((len(scene.controlled), len(ACTIONS)), bool)
    for name in ("sprint", "dribble"):
        is_held = scene.held[:, HELD.index(name)]
        allowed[:, _INDEX[name]] = ~is_held
        allowed[:, _INDEX[f"release_{name}"]] = is_held
    allowed[:, _INDEX["release_direction"]] = scene.held[:, : len(DIRECTIONS)].any(1)
    allowed[:, _INDEX["sliding"]] = scene.owner_team == RIGHT
    if scene.mode == OPEN_PLAY:
        places = scene.left[scene.controlled, :2]
        can_play = _can_play_ball(scene, places)
        allowed[:, _KICKS] = can_play[:, None]
        allowed[:, _INDEX["dribble"]] &= can_play
        allowed[:, _INDEX["shot"]] &= metres_to(GOAL, places) < _SHOOTING_RANGE
    return allowed


def _can_play_ball(scene: Scene, places: np.ndarray) -> np.ndarray:
    """Say, [agent], who has the ball or is near a loose one."""
    if scene.owner_team == LEFT:
        return scene.controlled == scene.owner
    if scene.owner_team == RIGHT:
        return np.zeros(len(places), bool)
    return metres_to(scene.ball[:2], places) < _REACH
