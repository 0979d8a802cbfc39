"""Smooth discs and text, drawn in place on an RGB picture [height, width, 3]."""

from collections.abc import Sequence

import cv2
import numpy as np

Pixel = tuple[int, int]  # x from the left, and y from the top
Colour = Sequence[float]  # red, green and blue, from 0 to 255


def draw_disc(picture: np.ndarray, centre: Pixel, radius: int, colour: Colour) -> None:
    """Draw a filled circle."""
    cv2.circle(picture, centre, radius, colour, cv2.FILLED, cv2.LINE_AA)


def draw_text(
    picture: np.ndarray, text: str, corner: Pixel, size: float, colour: Colour, thickness: int = 1
) -> None:
    """Write a line of text from its lower left corner. `size` scales the font."""
    font = cv2.FONT_HERSHEY_SIMPLEX
    cv2.putText(picture, text, corner, font, size, colour, thickness, cv2.LINE_AA)
