"""Films an env, a frame at a time, with the running reward written above the picture."""

import ctypes.util
import math
import os
from collections.abc import Callable, Mapping
from typing import Any

import cv2
import gymnasium as gym
import numpy as np
from pettingzoo import AECEnv
from pettingzoo.utils import BaseParallelWrapper, BaseWrapper

from touchline.base.errors import InputError
from touchline.envs.adapters.faults import RENDER_FIX
from touchline.envs.adapters.protocol import AnyEnv
from touchline.envs.rendering.drawing import draw_text
from touchline.envs.rendering.encoding import VideoFile

_READABLE_SIDE = 400  # a picture is enlarged until its longer side has this many pixels
_CAPTION_HEIGHT = 32
_CAPTION_WIDTH = 300
_WHITE = (255, 255, 255)
_DEFAULT_FPS = 30

Caption = Callable[[Mapping[str, float]], str]
"""Makes a team's caption from each agent's return so far."""


def prepare_headless_rendering() -> None:
    """Tell MuJoCo and pygame not to look for a screen. Call this before either starts."""
    os.environ.setdefault("SDL_VIDEODRIVER", "dummy")
    os.environ.setdefault("MUJOCO_GL", "osmesa" if ctypes.util.find_library("OSMesa") else "egl")


def filmed(env: Any, video: VideoFile, caption: Caption | None = None) -> AnyEnv:
    """Wrap an env that has a scorecard, so that each of its steps adds a frame to the video."""
    if isinstance(env, gym.Env):
        return _FilmedEnv(env, video, env.get_wrapper_attr("scorecard"))
    if isinstance(env, AECEnv):
        return _FilmedGame(env, video, env.scorecard, caption)
    return _FilmedTeam(env, video, env.scorecard, caption)


def captioned(picture: np.ndarray, caption: str) -> np.ndarray:
    """Enlarge a grey or colour picture until it is readable, and put a caption above it.

    The result is RGB, [height, width, 3], with the even sides that H.264 needs.
    """
    picture = np.ascontiguousarray(picture, np.uint8)
    zoom = math.ceil(_READABLE_SIDE / max(picture.shape[:2]))
    picture = cv2.resize(picture, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_NEAREST)
    picture = np.atleast_3d(picture)[..., :3]  # without any alpha channel
    height, width = picture.shape[:2]
    image_height = _CAPTION_HEIGHT + height + height % 2
    image_width = max(width + width % 2, _CAPTION_WIDTH)
    image = np.zeros((image_height, image_width, 3), np.uint8)
    image[_CAPTION_HEIGHT : _CAPTION_HEIGHT + height, :width] = picture
    draw_text(image, caption, (8, 22), 0.6, _WHITE)
    return image


class _Camera:
    """Films an env. It is mixed into each kind of wrapper.

    It sits inside the pool, so it sees each episode's last frame before the reset.
    """

    env: Any

    def __init__(
        self, env: Any, video: VideoFile, scorecard: Any, caption: Caption | None = None
    ) -> None:
        super().__init__(env)  # type: ignore[call-arg]
        self._video = video
        self._scorecard = scorecard
        self._caption = caption
        self._fps = getattr(env, "metadata", {}).get("render_fps") or _DEFAULT_FPS
        self._just_reset = False

    def reset(self, seed: int | None = None, options: dict[str, Any] | None = None) -> Any:
        self._just_reset = True  # the first frame is filmed only if the episode is played
        return self.env.reset(seed=seed, options=options)

    def step(self, action: Any) -> Any:
        if self._just_reset:
            self._just_reset = False
            self._add_frame()
        result = self.env.step(action)
        self._add_frame()
        return result

    def _add_frame(self) -> None:
        picture = self.env.render()
        if not isinstance(picture, np.ndarray):
            raise InputError(f"This env draws no picture, so it cannot be filmed. {RENDER_FIX}")
        caption = f"reward {round(self._scorecard.reward, 2):g}"
        if self._caption is not None:
            caption = self._caption(self._scorecard.returns)
        self._video.write(captioned(picture, caption), self._fps)


class _FilmedEnv(_Camera, gym.Wrapper):
    pass


class _FilmedTeam(_Camera, BaseParallelWrapper):
    pass


class _FilmedGame(_Camera, BaseWrapper):
    def step(self, action: Any) -> None:
        if action is None:  # an agent that is done passes, which is no move
            self.env.step(None)
        else:
            super().step(action)
