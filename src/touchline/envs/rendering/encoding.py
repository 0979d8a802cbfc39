"""Writes images to an .mp4 or a .gif, one at a time."""

from fractions import Fraction
from pathlib import Path
from typing import Any, Self

import av
import numpy as np

from touchline.base.errors import InputError

_GIF_MAX_FPS = 50  # browsers slow down anything faster
_PALETTE_SIZE = 256
_GRID = 32  # cells along each colour axis, in the table of nearest colours
_CELL = 256 // _GRID


class VideoFile:
    """A video that is being written, as a context manager.

    Frames go straight to the encoder, so memory stays flat. The file takes its name only once it
    is whole, or after Ctrl-C.
    """

    def __init__(self, path: Path) -> None:
        kind = path.suffix.lower().removeprefix(".")
        if kind not in ("mp4", "gif"):
            raise InputError(f"The video's name must end in .mp4 or .gif, and {path} does not.")
        self.path = path
        self.frames = 0
        self._is_gif = kind == "gif"
        self._draft = path.with_name(f".{path.name}.part")
        path.parent.mkdir(parents=True, exist_ok=True)
        self._draft.touch()  # so that a folder we cannot write to fails at once
        # With faststart, an .mp4 plays before it has all loaded.
        options = {} if self._is_gif else {"movflags": "+faststart"}
        self._container = av.open(str(self._draft.absolute()), "w", kind, options=options)
        self._stream: Any = None
        self._palette: _Palette | None = None

    def write(self, image: np.ndarray, fps: float) -> None:
        """Add an RGB image [height, width, 3] with even sides. The first sets the size and rate."""
        if self._stream is None:
            self._open_stream(image, fps)
        if self._palette is None:
            frame = av.VideoFrame.from_ndarray(image, format="rgb24")
        else:
            frame = self._palette.apply(image)
        frame.pts = self.frames
        frame.time_base = 1 / self._rate
        self.frames += 1
        self._container.mux(self._stream.encode(frame))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: type[BaseException] | None, *exception: object) -> None:
        if self._stream is not None:
            self._container.mux(self._stream.encode(None))  # flushes the encoder
        self._container.close()
        if self.frames and error_type in (None, KeyboardInterrupt):
            self._draft.replace(self.path)
        else:
            self._draft.unlink(missing_ok=True)

    def _open_stream(self, image: np.ndarray, fps: float) -> None:
        if self._is_gif:
            self._rate = Fraction(min(fps, _GIF_MAX_FPS)).limit_denominator(1000)
            self._stream = self._container.add_stream("gif", self._rate)
            self._stream.pix_fmt = "pal8"
            self._palette = _Palette(image)
        else:
            self._rate = Fraction(fps).limit_denominator(1000)
            self._stream = self._container.add_stream("libx264", self._rate, {"preset": "veryfast"})
            self._stream.pix_fmt = "yuv420p"
        self._stream.height, self._stream.width = image.shape[:2]


class _Palette:
    """The first frame's commonest colours, and an even spread of others.

    One palette for the whole GIF lets the encoder store only what changed between frames.
    """

    def __init__(self, first_image: np.ndarray) -> None:
        spread = np.indices((6, 6, 6)).reshape(3, -1).T * 51  # [216, RGB]
        present, counts = np.unique(first_image.reshape(-1, 3), axis=0, return_counts=True)
        # At least one entry stays transparent, for unchanged pixels.
        n_common = _PALETTE_SIZE - 1 - len(spread)
        commonest = present[np.argsort(-counts)[:n_common]]
        colours = np.concatenate([commonest, spread])
        self._argb = np.zeros((_PALETTE_SIZE, 4), np.uint8)
        self._argb[: len(colours)] = np.insert(colours, 0, 255, axis=1)
        self._nearest = _nearest_colours(colours)

    def apply(self, image: np.ndarray) -> av.VideoFrame:
        """Turn an RGB image [height, width, 3] into a frame of the nearest colours."""
        red, green, blue = (image // _CELL).transpose(2, 0, 1)
        planes: Any = (self._nearest[red, green, blue], self._argb)
        return av.VideoFrame.from_ndarray(planes, format="pal8")


def _nearest_colours(colours: np.ndarray) -> np.ndarray:
    """Return which of `colours`, [n, RGB], is nearest to each cell of a grid [red, green, blue]."""
    cells = np.indices((_GRID, _GRID, _GRID)).reshape(3, _GRID, -1).transpose(1, 2, 0)
    centres = cells * _CELL + _CELL // 2  # [red, green x blue, RGB]
    # One slab at a time, as all the distances at once would take 200 MB.
    nearest = [np.square(slab[:, None] - colours).sum(-1).argmin(1) for slab in centres]
    return np.array(nearest, np.uint8).reshape(_GRID, _GRID, _GRID)
