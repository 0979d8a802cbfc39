"""Resizing for a stream of screens, most of whose rows stay as they were."""

import math

import numpy as np

from touchline.envs.families.atari.frames import frame_space, warp


class ScreenWarper:
    """Gives the bytes that `warp` gives, but redoes only the bands that have changed.

    A band is a run of rows that shrinks to a whole number of rows: five to two, from 210 to 84.
    """

    def __init__(self, shape: tuple[int, ...], width: int, height: int, grayscale: bool) -> None:
        self._n_bands = _count_bands(shape, width, height)
        self._width = width
        self._grayscale = grayscale
        # The last screen and its resized frame, each with a view of it as [band, row, ...].
        self._screen = np.zeros(shape, np.uint8)
        self._frame = np.zeros(frame_space(width, height, grayscale).shape, np.uint8)
        self._screen_bands = self._screen.reshape(self._n_bands, -1, *shape[1:])
        self._frame_bands = self._frame.reshape(self._n_bands, -1, *self._frame.shape[1:])
        self._screen_words = self._as_words(self._screen)

    def __call__(self, screen: np.ndarray) -> np.ndarray:
        """Resize a screen, [H, W] or [H, W, 3], to a new array [height, width, 1 or 3].

        W must be a multiple of 8.
        """
        differs = self._as_words(screen) != self._screen_words
        (changed,) = differs.any(1).nonzero()
        if len(changed):
            self._screen[:] = screen
            rows = self._screen_bands.take(changed, 0).reshape(-1, *screen.shape[1:])
            band_shape = self._frame_bands.shape[1:]
            warped = warp(rows, self._width, len(changed) * band_shape[0], self._grayscale)
            self._frame_bands[changed] = warped.reshape(-1, *band_shape)
        return self._frame.copy()

    def _as_words(self, screen: np.ndarray) -> np.ndarray:
        """View a screen as [band, word], so that eight bytes are compared at a time."""
        return screen.reshape(self._n_bands, -1).view(np.uint64)


def _count_bands(shape: tuple[int, ...], width: int, height: int) -> int:
    """Return the number of bands that can be resized apart, which is 1 where none can."""
    screen_height, screen_width = shape[:2]
    if height > screen_height or width > screen_width:
        return 1
    n_bands = math.gcd(screen_height, height)
    # Only where OpenCV's row positions are exact in binary do all bands get the same weights.
    has_exact_rows = height // n_bands in (1, 2, 4)
    has_exact_scale = 1 / (height / screen_height) == screen_height / height
    return n_bands if has_exact_rows and has_exact_scale else 1
