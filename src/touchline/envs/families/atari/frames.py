"""The wrappers that change what the agent sees."""

from collections import deque
from collections.abc import Iterable
from typing import Any

import cv2
import gymnasium as gym
import numpy as np

from touchline.base.errors import InputError
from touchline.envs.families.atari.wrappers import Reset, Step, require_at_least


def frame_space(width: int, height: int, grayscale: bool) -> gym.spaces.Box:
    return gym.spaces.Box(0, 255, (height, width, 1 if grayscale else 3), np.uint8)


def warp(frame: np.ndarray, width: int, height: int, grayscale: bool) -> np.ndarray:
    """[H, W], [H, W, 1] or RGB [H, W, 3] -> a new array [height, width, 1 or 3]."""
    if grayscale and frame.shape[2:] == (3,):
        frame = cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY)
    return cv2.resize(frame, (width, height), interpolation=cv2.INTER_AREA).reshape(
        height, width, -1
    )


def _image_space(env: gym.Env) -> gym.spaces.Box:
    space = env.observation_space
    if not isinstance(space, gym.spaces.Box) or len(space.shape) not in (2, 3):
        raise InputError(
            f"Expected frames shaped [height, width] or [height, width, channels], got {space}."
        )
    return space


class WarpFrame(gym.ObservationWrapper):
    """Resizes frames by area to [height, width, 1] in grey, or [height, width, 3] in RGB order."""

    def __init__(
        self, env: gym.Env, width: int = 84, height: int = 84, grayscale: bool = True
    ) -> None:
        super().__init__(env)
        require_at_least(1, width=width, height=height)
        space = _image_space(env)
        if space.dtype != np.uint8 or space.shape[2:] not in (
            [(), (1,), (3,)] if grayscale else [(3,)]
        ):
            raise InputError(
                f"WarpFrame needs uint8 frames in RGB{' or grey' if grayscale else ''}, got {space}."
            )
        self.width, self.height, self.grayscale = width, height, grayscale
        self.observation_space = frame_space(width, height, grayscale)

    def observation(self, observation: np.ndarray) -> np.ndarray:
        return warp(observation, self.width, self.height, self.grayscale)


class LazyFrames:
    """A stack [frames x channels, height, width], oldest first, that shares its frames with its neighbours.

    `np.asarray(stack)` and `torch.from_dlpack(stack)` join the frames. The result is never kept here, or a replay
    buffer of stacks would grow as it is sampled.
    """

    __slots__ = ("frames",)

    def __init__(self, frames: Iterable[np.ndarray]) -> None:
        self.frames = tuple(frames)  # each [channels, height, width]

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self), *self.frames[0].shape[1:])

    @property
    def dtype(self) -> np.dtype:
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
    """Shows the last `n_frames` frames as `LazyFrames`, channels first. A reset repeats its frame to fill them."""

    def __init__(self, env: gym.Env, n_frames: int = 4) -> None:
        super().__init__(env)
        require_at_least(1, n_frames=n_frames)
        space = _image_space(env)
        self.n_frames = n_frames
        self._frames: deque[np.ndarray] = deque(maxlen=n_frames)
        low, high = (
            np.concatenate([_channels_first(bound)] * n_frames) for bound in (space.low, space.high)
        )
        self.observation_space = gym.spaces.Box(low, high, dtype=low.dtype.type)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> Reset:
        frame, info = self.env.reset(seed=seed, options=options)
        self._frames.extend([_channels_first(frame)] * self.n_frames)
        return LazyFrames(self._frames), info

    def step(self, action: Any) -> Step:
        frame, reward, terminated, truncated, info = self.env.step(action)
        self._frames.append(_channels_first(frame))
        return LazyFrames(self._frames), reward, terminated, truncated, info


def _channels_first(frame: np.ndarray) -> np.ndarray:
    """[H, W] or [H, W, C] -> [C, H, W]; a copy, as the env may reuse its array."""
    return np.atleast_3d(frame).transpose(2, 0, 1).copy()
