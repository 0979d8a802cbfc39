"""The match from above."""

from functools import cache

import cv2
import numpy as np

from touchline.envs.families.football.match import LEFT, METRES, NOBODY, Scene

_WIDTH, _HEIGHT = 880, 600
_PIXELS_A_METRE = 7.4
_SCALE = METRES * _PIXELS_A_METRE
_GRASS, _WHITE, _DARK = ((54, 128, 66), (60, 138, 72)), (255, 255, 255), (20, 20, 20)
_AGENT, _TEAM_MATE, _OPPONENT = (255, 214, 10), (190, 176, 110), (40, 90, 230)


def _pixel(x: float, y: float) -> tuple[int, int]:
    return round(_WIDTH / 2 + x * _SCALE[0]), round(_HEIGHT / 2 + y * _SCALE[1])


@cache
def _markings() -> np.ndarray:
    picture = np.empty((_HEIGHT, _WIDTH, 3), np.uint8)
    picture[:] = np.array(_GRASS)[np.arange(_WIDTH) // 55 % 2]
    cv2.circle(picture, _pixel(0, 0), round(9.15 * _PIXELS_A_METRE), _WHITE, 2, cv2.LINE_AA)
    for side in (-1, 1):
        for x, y in (
            (0, 0.42),
            (0.7, 0.24),
            (0.9, 0.11),
            (1.04, 0.044),
        ):  # a half, the two boxes, and the goal
            cv2.rectangle(picture, _pixel(side * x, -y), _pixel(side, y), _WHITE, 2)
        cv2.circle(picture, _pixel(side * 0.8, 0), 3, _WHITE, -1, cv2.LINE_AA)
    return picture


def draw_pitch(scene: Scene) -> np.ndarray:
    """RGB [height, width, 3]. Agents are yellow and numbered, opponents blue; a ring marks who has the ball."""
    picture = _markings().copy()
    for team, players in enumerate((scene.left, scene.right)):
        for index, (x, y, dx, dy) in enumerate(players):
            agents = np.flatnonzero(scene.controlled == index) if team == LEFT else ()
            colour = _AGENT if len(agents) else _TEAM_MATE if team == LEFT else _OPPONENT
            centre = _pixel(x, y)
            cv2.line(picture, centre, _pixel(x + 5 * dx, y + 5 * dy), colour, 2, cv2.LINE_AA)
            cv2.circle(picture, centre, 9, colour, -1, cv2.LINE_AA)
            if scene.owner_team != NOBODY and (scene.owner_team, scene.owner) == (team, index):
                cv2.circle(picture, centre, 13, _WHITE, 1, cv2.LINE_AA)
            for agent in agents:
                cv2.putText(
                    picture,
                    str(agent),
                    (centre[0] - 4, centre[1] + 4),
                    0,
                    0.4,
                    _DARK,
                    1,
                    cv2.LINE_AA,
                )
    radius = round(5 + min(max(scene.ball[2], 0), 5))  # a high ball looks larger
    cv2.circle(picture, _pixel(*scene.ball[:2]), radius + 1, _DARK, -1, cv2.LINE_AA)
    cv2.circle(picture, _pixel(*scene.ball[:2]), radius, _WHITE, -1, cv2.LINE_AA)
    cv2.putText(
        picture,
        "{} : {}".format(*scene.goals),
        (_WIDTH // 2 - 30, 28),
        0,
        0.8,
        _WHITE,
        2,
        cv2.LINE_AA,
    )
    return picture
