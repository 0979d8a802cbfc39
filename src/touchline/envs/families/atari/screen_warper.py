"""Resizing for a stream of screens, most of whose rows stay as they were."""

import math

import numpy as np

from touchline.envs.families.atari.frames import frame_space, warp


class ScreenWarper:
    """Gives the bytes that `warp` gives, but redoes only the bands of rows that changed since the last screen.

    A band is a run of rows that shrinks to a whole number of rows: five to two, from 210 to 84.
    """

    def __init__(self, shape: tuple[int, ...], width: int, height: int, grayscale: bool) -> None:
        bands, shrinks = math.gcd(shape[0], height), height <= shape[0] and width <= shape[1]
        # Only where OpenCV's row positions are exact in binary do all bands get the same weights.
        is_exact = height // bands in (1, 2, 4) and 1 / (height / shape[0]) == shape[0] / height
        self._bands = bands if shrinks and is_exact else 1
        self._width, self._grayscale = width, grayscale
        self._screen = np.zeros(shape, np.uint8)
        self._frame = np.zeros(frame_space(width, height, grayscale).shape, np.uint8)
        self._screen_bands = self._screen.reshape(self._bands, -1, *shape[1:])
        self._frame_bands = self._frame.reshape(self._bands, -1, *self._frame.shape[1:])
        self._words = self._as_words(self._screen)

    def __call__(self, screen: np.ndarray) -> np.ndarray:
        """[H, W] or [H, W, 3], with W a multiple of 8 -> a new array [height, width, 1 or 3]."""
        (changed,) = (self._as_words(screen) != self._words).any(1).nonzero()
        if len(changed):
            self._screen[:] = screen
            rows = self._screen_bands.take(changed, 0).reshape(-1, *screen.shape[1:])
            warped = warp(
                rows, self._width, len(changed) * self._frame_bands.shape[1], self._grayscale
            )
            self._frame_bands[changed] = warped.reshape(-1, *self._frame_bands.shape[1:])
        return self._frame.copy()

    def _as_words(self, screen: np.ndarray) -> np.ndarray:
        return screen.reshape(self._bands, -1).view(np.uint64)
