"""gfootball's observations that are images: the minimap, and the engine's own picture."""

from typing import Any

import cv2
import numpy as np

from touchline.base.errors import InputError
from touchline.envs.families.football.scene import NOBODY, Scene

Size = tuple[int, int]  # the width and the height, in gfootball's order

USUAL_SIZE = (96, 72)
LARGEST_SIZE = (1280, 720)  # that of the engine's picture
_HALF_SIDES = np.array([1.0, 1.0 / 2.25])  # of what the minimap covers, in x and in y
_MARK = 255


def checked_size(size: Any) -> Size:
    """Return the argument `channel_dimensions`, or refuse it."""
    if size is None:
        return USUAL_SIZE
    is_a_pair = isinstance(size, list | tuple) and [type(side) for side in size] == [int, int]
    if not is_a_pair or min(size) < 1 or np.greater(size, LARGEST_SIZE).any():
        raise InputError(
            f"channel_dimensions must be [width, height], up to {list(LARGEST_SIZE)}, not {size!r}."
        )
    return size[0], size[1]


def minimap(scene: Scene, size: Size) -> np.ndarray:
    """Return gfootball's `extracted`, [agent, height, width, 4].

    The planes mark the left team, the right team, the ball, and the player that the agent steers.
    """
    width, height = size
    planes = np.zeros((len(scene.controlled), height, width, 4), np.uint8)
    for plane, things in enumerate((scene.left, scene.right, scene.ball[None])):
        rows, columns = _cells(things[:, :2], size)
        planes[:, rows, columns, plane] = _MARK
    agents = np.flatnonzero(scene.controlled != NOBODY)
    rows, columns = _cells(scene.left[scene.controlled[agents], :2], size)
    planes[agents, rows, columns, 3] = _MARK
    return planes


def shrunk(picture: np.ndarray, size: Size, is_grey: bool) -> np.ndarray:
    """Return gfootball's `pixels` [height, width, 3], or `pixels_gray` [height, width, 1]."""
    if is_grey:
        picture = cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY)
    return np.atleast_3d(cv2.resize(picture, size, interpolation=cv2.INTER_AREA))


def _cells(places: np.ndarray, size: Size) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows and the columns of places [thing, 2]. Those off the map go on its edge."""
    cells = ((places + _HALF_SIDES) / (2 * _HALF_SIDES) * size).astype(int)
    columns, rows = cells.clip(0, np.subtract(size, 1)).T
    return rows, columns
