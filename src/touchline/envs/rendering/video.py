"""Films an env into an .mp4 or .gif, a frame at a time, with the running reward drawn above the picture."""

import ctypes.util
import math
import os
from fractions import Fraction
from pathlib import Path
from typing import Any, Self

import av
import cv2
import gymnasium as gym
import numpy as np
from pettingzoo.utils import BaseParallelWrapper

from touchline.base.errors import InputError
from touchline.envs.adapters.faults import RENDER_FIX
from touchline.envs.adapters.protocol import AnyEnv

READABLE_HEIGHT = 400
_CAPTION_HEIGHT = 32
_DEFAULT_FPS = 30
_GIF_MAX_FPS = 50  # browsers slow down anything faster


def prepare_headless_rendering() -> None:
    """MuJoCo and pygame would look for a screen. They must be told otherwise before they start."""
    os.environ.setdefault("SDL_VIDEODRIVER", "dummy")
    os.environ.setdefault("MUJOCO_GL", "osmesa" if ctypes.util.find_library("OSMesa") else "egl")


class VideoFile:
    """Frames go straight to the encoder, so memory stays flat. The file takes its name only once it is whole."""

    def __init__(self, path: Path) -> None:
        if path.suffix.lower() not in (".mp4", ".gif"):
            raise InputError(f"The video's name must end in .mp4 or .gif, and {path} does not.")
        self.path = path
        self._is_gif = path.suffix.lower() == ".gif"
        self._draft = path.with_name(f".{path.name}.part")
        path.parent.mkdir(parents=True, exist_ok=True)
        self._draft.touch()  # so that a folder we cannot write to fails now
        options = (
            {} if self._is_gif else {"movflags": "+faststart"}
        )  # plays before it has all loaded
        self._container = av.open(
            str(self._draft.absolute()), "w", path.suffix[1:].lower(), options=options
        )
        self._stream: Any = None
        self.frames = 0

    def write(self, image: np.ndarray, fps: float) -> None:
        """Add an RGB image [height, width, 3] with even sides."""
        if self._stream is None:
            self._open_stream(image, fps)
        frame = (
            self._palette.apply(image)
            if self._palette
            else av.VideoFrame.from_ndarray(image, format="rgb24")
        )
        frame.pts, frame.time_base = self.frames, 1 / self._rate
        self.frames += 1
        self._container.mux(self._stream.encode(frame))

    def _open_stream(self, image: np.ndarray, fps: float) -> None:
        self._rate = Fraction(min(fps, _GIF_MAX_FPS) if self._is_gif else fps).limit_denominator(
            1000
        )
        codec, pixels = ("gif", "pal8") if self._is_gif else ("libx264", "yuv420p")
        self._stream = self._container.add_stream(
            codec, self._rate, {} if self._is_gif else {"preset": "veryfast"}
        )
        self._stream.height, self._stream.width = image.shape[:2]
        self._stream.pix_fmt = pixels
        self._palette = _Palette(image) if self._is_gif else None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *exception: object) -> None:
        if self._stream is not None:
            self._container.mux(self._stream.encode(None))
        self._container.close()
        if self.frames and kind in (None, KeyboardInterrupt):
            self._draft.replace(self.path)
        else:
            self._draft.unlink(missing_ok=True)


class _Palette:
    """The first frame's commonest colours and an even spread of others.

    One palette for the whole GIF lets the encoder store only what changed between frames.
    """

    def __init__(self, first: np.ndarray) -> None:
        present, counts = np.unique(first.reshape(-1, 3), axis=0, return_counts=True)
        spread = np.indices((6, 6, 6)).reshape(3, -1).T * 51
        colours = np.concatenate([present[np.argsort(-counts)[: 255 - len(spread)]], spread])
        self._argb = np.zeros(
            (256, 4), np.uint8
        )  # at least one stays transparent, for unchanged pixels
        self._argb[: len(colours)] = np.insert(colours, 0, 255, axis=1)
        # The nearest colour for each cell of a 32x32x32 grid.
        centres = np.indices((32, 32, 32)).reshape(3, 32, -1).transpose(1, 2, 0) * 8 + 4
        nearest = [np.square(slab[:, None] - colours).sum(-1).argmin(1) for slab in centres]
        self._nearest = np.array(nearest, np.uint8).reshape(32, 32, 32)

    def apply(self, image: np.ndarray) -> av.VideoFrame:
        indices = self._nearest[tuple((image // 8).transpose(2, 0, 1))]
        return av.VideoFrame.from_ndarray((indices, self._argb), format="pal8")  # type: ignore[arg-type]


def captioned(picture: np.ndarray, caption: str) -> np.ndarray:
    """An RGB or grey picture, enlarged until it is readable, under a caption, with the even sides H.264 needs."""
    picture = np.ascontiguousarray(picture, np.uint8)
    zoom = math.ceil(READABLE_HEIGHT / max(picture.shape[:2]))
    picture = np.atleast_3d(
        cv2.resize(picture, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_NEAREST)
    )[..., :3]
    height, width = picture.shape[:2]
    image = np.zeros(
        (_CAPTION_HEIGHT + height + height % 2, max(width + width % 2, 300), 3), np.uint8
    )
    image[_CAPTION_HEIGHT : _CAPTION_HEIGHT + height, :width] = picture
    cv2.putText(
        image, caption, (8, 22), cv2.FONT_HERSHEY_SIMPLEX, 0.6, (255, 255, 255), 1, cv2.LINE_AA
    )
    return image


class _Filming:
    """Films an env that has a scorecard. It sits inside the pool, so it sees each episode's last frame."""

    env: Any

    def __init__(self, env: Any, video: VideoFile, scorecard: Any) -> None:
        super().__init__(env)  # type: ignore[call-arg]
        self._video = video
        self._score = scorecard
        self._fps = getattr(env, "metadata", {}).get("render_fps") or _DEFAULT_FPS
        self._just_reset = False

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        self._just_reset = True  # filmed only if the episode is played
        return self.env.reset(seed=seed, options=options)

    def step(self, action: Any) -> Any:
        if self._just_reset:
            self._just_reset = False
            self._shoot()
        result = self.env.step(action)
        self._shoot()
        return result

    def _shoot(self) -> None:
        picture = self.env.render()
        if not isinstance(picture, np.ndarray):
            raise InputError(f"This env draws no picture, so it cannot be filmed. {RENDER_FIX}")
        self._video.write(captioned(picture, f"reward {round(self._score.reward, 2):g}"), self._fps)


class _Filmed(_Filming, gym.Wrapper):
    pass


class _FilmedTeam(_Filming, BaseParallelWrapper):
    pass


def filmed(env: Any, video: VideoFile) -> AnyEnv:
    if isinstance(env, gym.Env):
        return _Filmed(env, video, env.get_wrapper_attr("scorecard"))
    return _FilmedTeam(env, video, env.scorecard)
