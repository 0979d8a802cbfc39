"""A picture of the match from above."""

from functools import cache

import cv2
import numpy as np

from touchline.envs.families.football.scene import LEFT, METRES, RIGHT, Scene
from touchline.envs.rendering.drawing import Colour, Pixel, draw_disc, draw_text

_WIDTH = 880
_HEIGHT = 600
_PIXELS_A_METRE = 7.4
_SCALE = METRES * _PIXELS_A_METRE
_STRIPE_WIDTH = 55  # in pixels
_CENTRE_CIRCLE = 9.15  # its radius, in metres
# A half, its two boxes and its goal. Each reaches from x to the goal line, and from -y to y.
_BOXES = ((0, 0.42), (0.7, 0.24), (0.9, 0.11), (1.04, 0.044))

_GRASS = ((54, 128, 66), (60, 138, 72))
_WHITE = (255, 255, 255)
_DARK = (20, 20, 20)
_AGENT = (255, 214, 10)
_TEAM_MATE = (190, 176, 110)
_OPPONENT = (40, 90, 230)


def draw_pitch(scene: Scene) -> np.ndarray:
    """Draw a scene in RGB, [height, width, 3].

    Agents are yellow and numbered, and opponents are blue. A ring marks who has the ball.
    """
    picture = _empty_pitch().copy()
    owner = (scene.owner_team, scene.owner)
    for index, player in enumerate(scene.left):
        agents = np.flatnonzero(scene.controlled == index)
        colour = _AGENT if len(agents) else _TEAM_MATE
        _draw_player(picture, player, colour, has_ball=owner == (LEFT, index))
        x, y = _pixel(*player[:2])
        for agent in agents:
            draw_text(picture, str(agent), (x - 4, y + 4), 0.4, _DARK)
    for index, player in enumerate(scene.right):
        _draw_player(picture, player, _OPPONENT, has_ball=owner == (RIGHT, index))
    _draw_ball(picture, scene.ball)
    ours, theirs = scene.goals
    draw_text(picture, f"{ours} : {theirs}", (_WIDTH // 2 - 30, 28), 0.8, _WHITE, thickness=2)
    return picture


def _draw_player(picture: np.ndarray, player: np.ndarray, colour: Colour, has_ball: bool) -> None:
    """Draw a disc, with a line to where the player will be in five steps."""
    x, y, dx, dy = player
    centre = _pixel(x, y)
    cv2.line(picture, centre, _pixel(x + 5 * dx, y + 5 * dy), colour, 2, cv2.LINE_AA)
    draw_disc(picture, centre, 9, colour)
    if has_ball:
        cv2.circle(picture, centre, 13, _WHITE, 1, cv2.LINE_AA)


def _draw_ball(picture: np.ndarray, ball: np.ndarray) -> None:
    x, y, height = ball[:3]
    radius = round(5 + min(max(height, 0), 5))  # a high ball looks larger
    draw_disc(picture, _pixel(x, y), radius + 1, _DARK)
    draw_disc(picture, _pixel(x, y), radius, _WHITE)


@cache
def _empty_pitch() -> np.ndarray:
    picture = np.empty((_HEIGHT, _WIDTH, 3), np.uint8)
    stripes = np.arange(_WIDTH) // _STRIPE_WIDTH % 2
    picture[:] = np.array(_GRASS)[stripes]
    radius = round(_CENTRE_CIRCLE * _PIXELS_A_METRE)
    cv2.circle(picture, _pixel(0, 0), radius, _WHITE, 2, cv2.LINE_AA)
    for side in (-1, 1):
        for x, y in _BOXES:
            cv2.rectangle(picture, _pixel(side * x, -y), _pixel(side, y), _WHITE, 2)
        draw_disc(picture, _pixel(side * 0.8, 0), 3, _WHITE)  # the penalty spot
    return picture


def _pixel(x: float, y: float) -> Pixel:
    return round(_WIDTH / 2 + x * _SCALE[0]), round(_HEIGHT / 2 + y * _SCALE[1])
