"""The wrappers that change what the agent sees."""

from collections import deque
from collections.abc import Iterable
from typing import Any

import cv2
import gymnasium as gym
import numpy as np

from touchline.base.errors import InputError
from touchline.envs.wrappers.common import Reset, Step, require_at_least


def frame_space(width: int, height: int, grayscale: bool) -> gym.spaces.Box:
    """Return the space of uint8 frames, [height, width, 1] in grey or [height, width, 3] in RGB."""
    channels = 1 if grayscale else 3
    return gym.spaces.Box(0, 255, (height, width, channels), np.uint8)


def warp(frame: np.ndarray, width: int, height: int, grayscale: bool) -> np.ndarray:
    """Resize a frame, [H, W] or [H, W, 1 or 3], by area to a new array [height, width, 1 or 3]."""
    if grayscale and frame.shape[2:] == (3,):
        frame = cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY)
    resized = cv2.resize(frame, (width, height), interpolation=cv2.INTER_AREA)
    return resized.reshape(height, width, -1)


class WarpFrame(gym.ObservationWrapper):
    """Resizes frames by area to [height, width, 1] in grey, or [height, width, 3] in RGB order."""

    def __init__(
        self, env: gym.Env, width: int = 84, height: int = 84, grayscale: bool = True
    ) -> None:
        super().__init__(env)
        require_at_least(1, width=width, height=height)
        space = _image_space(env)
        is_rgb = space.shape[2:] == (3,)
        is_grey = space.shape[2:] in ((), (1,))
        if space.dtype != np.uint8 or not (is_rgb or (grayscale and is_grey)):
            colours = "RGB or grey" if grayscale else "RGB"
            raise InputError(f"WarpFrame needs uint8 frames in {colours}, got {space}.")
        self.width = width
        self.height = height
        self.grayscale = grayscale
        self.observation_space = frame_space(width, height, grayscale)

    def observation(self, observation: np.ndarray) -> np.ndarray:
        """Resize one frame to [height, width, 1 or 3]."""
        return warp(observation, self.width, self.height, self.grayscale)


class LazyFrames:
    """A stack [frames x channels, height, width], oldest first, that shares its frames with others.

    `np.asarray(stack)` and `torch.from_dlpack(stack)` join the frames. The result is never kept
    here, or a replay buffer of stacks would grow as it is sampled.
    """

    __slots__ = ("frames",)

    def __init__(self, frames: Iterable[np.ndarray]) -> None:
        self.frames = tuple(frames)  # each [channels, height, width]

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of the joined frames."""
        return (len(self), *self.frames[0].shape[1:])

    @property
    def dtype(self) -> np.dtype:
        """The type of a pixel."""
        return self.frames[0].dtype

    def __len__(self) -> int:
        return len(self.frames) * len(self.frames[0])

    def __getitem__(self, index: Any) -> Any:
        return np.asarray(self)[index]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        if copy is False:
            raise ValueError("Joining the frames of a stack needs a copy.")
        return np.concatenate(self.frames, dtype=dtype, casting="unsafe")

    def __dlpack__(self, **options: Any) -> Any:
        return np.asarray(self).__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return np.empty(0).__dlpack_device__()


class FrameStack(gym.Wrapper):
    """Shows the last `n_frames` frames as `LazyFrames`, [frames x channels, height, width]."""

    def __init__(self, env: gym.Env, n_frames: int = 4) -> None:
        super().__init__(env)
        require_at_least(1, n_frames=n_frames)
        space = _image_space(env)
        self.n_frames = n_frames
        self._frames: deque[np.ndarray] = deque(maxlen=n_frames)
        low = np.concatenate([_channels_first(space.low)] * n_frames)
        high = np.concatenate([_channels_first(space.high)] * n_frames)
        self.observation_space = gym.spaces.Box(low, high, dtype=low.dtype.type)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Reset:
        """Start an episode, and fill the stack with its first frame."""
        frame, info = self.env.reset(seed=seed, options=options)
        self._frames.extend([_channels_first(frame)] * self.n_frames)
        return LazyFrames(self._frames), info

    def step(self, action: Any) -> Step:
        """Step the env. Its frame joins the stack, and the oldest leaves."""
        frame, reward, terminated, truncated, info = self.env.step(action)
        self._frames.append(_channels_first(frame))
        return LazyFrames(self._frames), reward, terminated, truncated, info


def _image_space(env: gym.Env) -> gym.spaces.Box:
    space = env.observation_space
    if not isinstance(space, gym.spaces.Box) or len(space.shape) not in (2, 3):
        raise InputError(
            f"Expected frames shaped [height, width] or [height, width, channels], got {space}."
        )
    return space


def _channels_first(frame: np.ndarray) -> np.ndarray:
    """Copy a frame, [H, W] or [H, W, C], to [C, H, W]. The env may reuse its own array."""
    return np.atleast_3d(frame).transpose(2, 0, 1).copy()
