"""Pictures of the gridworlds, in RGB [height, width, 3]. They need neither OpenGL nor a screen."""

from typing import Any

import numpy as np

from touchline.envs.rendering.drawing import Colour, Pixel, draw_disc, draw_text

_CELL = 48  # pixels
_WHITE = (255, 255, 255)
_LINE = (205, 205, 205)
_FOOD = (200, 50, 45)
_AGENT = (40, 90, 190)
_LOADED = (225, 120, 20)
_GOAL = (70, 70, 70)
_SHELF = (190, 185, 215)
_REQUESTED = (20, 150, 130)
_HEADINGS = {"UP": (0, -1), "DOWN": (0, 1), "LEFT": (-1, 0), "RIGHT": (1, 0)}


def draw_foraging(world: Any) -> np.ndarray:
    """Draw food in red and players in blue, each with its level."""
    picture = _grid(*world.field.shape)
    for row, column in np.argwhere(world.field):
        _draw_token(picture, row, column, world.field[row, column], _FOOD)
    for player in world.players:
        row, column = player.position
        _draw_token(picture, row, column, player.level, _AGENT)
    return picture


def draw_warehouse(world: Any) -> np.ndarray:
    """Draw requested shelves in green, and robots in blue, or in orange if they carry a shelf."""
    picture = _grid(*world.grid_size)
    for column, row in world.goals:
        _fill_cell(picture, row, column, _GOAL, margin=1)
    for shelf in world.shelfs:
        colour = _REQUESTED if shelf in world.request_queue else _SHELF
        _fill_cell(picture, shelf.y, shelf.x, colour, margin=4)
    for robot in world.agents:
        x, y = _centre(robot.y, robot.x)
        draw_disc(picture, (x, y), _CELL // 3, _LOADED if robot.carrying_shelf else _AGENT)
        right, down = _HEADINGS[robot.dir.name]
        draw_disc(picture, (x + right * _CELL // 5, y + down * _CELL // 5), _CELL // 12, _WHITE)
    return picture


def _grid(rows: int, columns: int) -> np.ndarray:
    picture = np.full((rows * _CELL, columns * _CELL, 3), _WHITE, np.uint8)
    picture[::_CELL] = _LINE
    picture[:, ::_CELL] = _LINE
    return picture


def _centre(row: int, column: int) -> Pixel:
    return int(column) * _CELL + _CELL // 2, int(row) * _CELL + _CELL // 2


def _fill_cell(picture: np.ndarray, row: int, column: int, colour: Colour, margin: int) -> None:
    top = row * _CELL
    left = column * _CELL
    picture[top + margin : top + _CELL - margin, left + margin : left + _CELL - margin] = colour


def _draw_token(picture: np.ndarray, row: int, column: int, level: int, colour: Colour) -> None:
    x, y = _centre(row, column)
    draw_disc(picture, (x, y), _CELL * 2 // 5, colour)
    draw_text(picture, str(level), (x - 7, y + 7), 0.7, _WHITE, thickness=2)
