"""From the pool's single raw frames to what a network reads: encode, normalise, then stack.

Training, last observations, evaluation and `predict` all pass through here. Images come out
channels last, so every input stacks along its last axis. They stay uint8 unless normalised.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from torch import Tensor, nn

from touchline.base.errors import InputError
from touchline.envs.format.spaces import Leaves, choice_counts, is_byte_image, is_bytes
from touchline.parts.experience.normalisers import RunningMoments
from touchline.parts.hardware import moved
from touchline.parts.networks.network import Input
from touchline.parts.networks.view import Tensors
from touchline.parts.settings.policy import NormalizeSettings

_FLOATS = (np.float32, np.float64)


class _Lane(nn.Module):
    """Encodes and normalises one array of the observation."""

    def __init__(
        self, key: str, space: Any, normalize: NormalizeSettings | None, grids_are_images: bool
    ) -> None:
        super().__init__()
        self.key = key
        self._space = space
        self._counts = choice_counts(space)
        # Indices are worked out in int64 whatever the space's type. If that wraps, both sides do.
        self._start = np.array(space.start if self._counts else 0).astype(np.int64)
        is_grid = isinstance(space, spaces.Box) and len(space.shape) in (2, 3)
        self.is_image = is_byte_image(space) or (grids_are_images and is_grid)
        # As in SB3, the shortest side of an image is taken to be its channels.
        has_channels = self.is_image and len(space.shape) == 3
        self._channels_first = has_channels and np.argmin(space.shape) == 0
        self._normalize = normalize
        self.moments = RunningMoments(space.shape) if normalize else None
        self.keeps_bytes = self.is_image and is_bytes(space) and not normalize
        self.is_numeric = not self._counts and not self.is_image and space.dtype in _FLOATS
        self.only_casts = self.is_numeric and not normalize and len(space.shape) > 0

    def forward(self, raw: np.ndarray | Tensor) -> Tensor:
        """Turn an array [row, *space.shape] into a new tensor [row, ...], on the same device."""
        if not isinstance(raw, np.ndarray):
            return self.traced(raw).clone()
        if self._counts:
            return self._one_hot(raw)
        values = raw
        if self._normalize is not None and self.moments is not None:
            settings = self._normalize
            values = self.moments.standardise(raw, settings.epsilon, settings.clip_obs)
        # In torch's own memory: matrix products round by alignment, and NumPy's alignment varies.
        frame = torch.empty(raw.shape, dtype=torch.uint8 if self.keeps_bytes else torch.float32)
        frame.numpy()[...] = values
        return self._arranged(frame)

    def traced(self, raw: Tensor) -> Tensor:
        """Do what `forward` does in torch alone, so that it can be exported or compiled."""
        if self._counts:
            start = torch.tensor(self._start, device=raw.device)
            indices = (raw.long() - start).reshape(-1, len(self._counts))
            hot = [
                indices[:, choice : choice + 1] == torch.arange(count, device=raw.device)
                for choice, count in enumerate(self._counts)
            ]
            return torch.cat(hot, 1).float()
        if self._normalize is not None and self.moments is not None:
            limit = self._normalize.clip_obs
            mean = moved(self.moments.mean, raw.device)
            deviation = moved((self.moments.var + self._normalize.epsilon).sqrt(), raw.device)
            raw = ((raw.double() - mean) / deviation).float().clamp(-limit, limit)
        return self._arranged(raw if self.keeps_bytes else raw.float())

    def describe(self, frame_stack: int) -> Input:
        """Describe what this lane gives, once `frame_stack` frames are stacked."""
        example = np.full((1, *self._space.shape), self._space.start if self._counts else 0)
        *sides, last = self.forward(example).shape[1:]
        return Input((*sides, last * frame_stack), self.is_image, self.keeps_bytes)

    def _arranged(self, frame: Tensor) -> Tensor:
        if self._channels_first:
            return frame.permute(0, 2, 3, 1).contiguous()
        lacks_an_axis = frame.ndim == (3 if self.is_image else 1)
        return frame.unsqueeze(-1) if lacks_an_axis else frame

    def _one_hot(self, raw: np.ndarray) -> Tensor:
        indices = (raw.astype(np.int64) - self._start).reshape(len(raw), -1)
        if ((indices < 0) | (indices >= self._counts)).any():
            raise InputError(
                f"'{self.key}' holds {raw.tolist()}, which is outside its space, {self._space}."
            )
        positions = torch.from_numpy(indices + np.cumsum([0, *self._counts[:-1]]))
        return torch.zeros(len(raw), sum(self._counts)).scatter_(1, positions, 1.0)


class Pipeline(nn.Module):
    """Its state is the normalisation. Stacks belong to the caller, who passes them in.

    Attributes:
        inputs: what comes out, by key.
        moments: the statistics of the keys that are normalised.
        is_numeric: all entries are floats, and none is an image, so `traced` is worth compiling.
        only_casts: all that it does is to make float32.
    """

    def __init__(
        self,
        space: spaces.Space,
        normalize: NormalizeSettings | None,
        frame_stack: int,
        grids_are_images: bool,
    ) -> None:
        super().__init__()
        leaves = Leaves(space).spaces
        normalised = _normalised_keys(leaves, normalize)
        # The plain list is quicker to walk, and the ModuleList is for `state_dict`.
        self._lanes = [
            _Lane(key, leaf, normalize if key in normalised else None, grids_are_images)
            for key, leaf in leaves.items()
        ]
        self.lanes = nn.ModuleList(self._lanes)
        self.frame_stack = frame_stack
        self.inputs = {lane.key: lane.describe(frame_stack) for lane in self._lanes}
        self.moments = {lane.key: lane.moments for lane in self._lanes if lane.moments is not None}
        self.is_numeric = all(lane.is_numeric for lane in self._lanes)
        self.only_casts = frame_stack == 1 and all(lane.only_casts for lane in self._lanes)

    def update(self, raw: Mapping[str, Any], present: np.ndarray | slice) -> None:
        """Add the present rows of observations [row, ...] to the statistics, in training."""
        for key, moments in self.moments.items():
            moments.update(raw[key][present])

    def forward(
        self,
        raw: Mapping[str, Any],
        stacks: Mapping[str, Tensor] | None = None,
        starts: np.ndarray | None = None,
    ) -> Tensors:
        """Return new stacks [row, ...] that end in `raw`.

        Rows marked in `starts` [row] have zeros before it, as all have without `stacks`.
        """
        result = {}
        for lane in self._lanes:
            frame = lane.forward(raw[lane.key])
            if self.frame_stack > 1:
                frame = self._push(frame, None if stacks is None else stacks[lane.key], starts)
            result[lane.key] = frame
        return result

    def stacked(self, raw: Mapping[str, np.ndarray | Tensor], is_real: np.ndarray) -> Tensors:
        """Return what `forward` would have built up, from all its frames [row, stack, ...].

        `is_real` [row, stack] marks the frames of the same episode. Frames that are tensors stay
        on their device, and may be changed.
        """
        result = {}
        for lane in self._lanes:
            rows = raw[lane.key].reshape(-1, *raw[lane.key].shape[2:])
            frames = lane.traced(rows) if isinstance(rows, Tensor) else lane.forward(rows)
            if self.frame_stack > 1:
                blank = moved(torch.from_numpy(np.flatnonzero(~is_real)), frames.device)
                frames.index_fill_(0, blank, 0)
                frames = torch.cat(frames.unflatten(0, is_real.shape).unbind(1), -1)
            result[lane.key] = frames
        return result

    def traced(
        self,
        raw: Mapping[str, Tensor],
        stacks: Mapping[str, Tensor | None],
        starts: Tensor | None = None,
    ) -> Tensors:
        """Do what `forward` does in torch alone. A stack of zeros starts an episode too."""
        result = {}
        for lane in self._lanes:
            frame = lane.traced(raw[lane.key])
            stack = stacks[lane.key]
            if stack is not None:
                if starts is not None:
                    stack = stack.where(~starts.view(-1, *[1] * (stack.ndim - 1)), 0)
                frame = torch.cat([stack[..., frame.shape[-1] :], frame], -1)
            result[lane.key] = frame
        return result

    def _push(self, frame: Tensor, stack: Tensor | None, starts: np.ndarray | None) -> Tensor:
        width = frame.shape[-1]
        if stack is None:
            stack = frame.new_zeros(*frame.shape[:-1], width * self.frame_stack)
        else:
            # One block copy of the flat memory. What wraps around lands where the new frame goes.
            stack = moved(stack, frame.device).roll(-width)
            if starts is not None and starts.any():
                stack[torch.from_numpy(np.flatnonzero(starts))] = 0
        stack[..., -width:] = frame
        return stack


def _normalised_keys(
    leaves: Mapping[str, spaces.Space], normalize: NormalizeSettings | None
) -> list[str]:
    if normalize is None or not normalize.norm_obs:
        return []
    boxes = [key for key, leaf in leaves.items() if isinstance(leaf, spaces.Box)]
    for key in normalize.norm_obs_keys or ():
        if key not in boxes:
            raise InputError(
                f"norm_obs_keys: '{key}' is not one of the observation's Box entries, {boxes}."
            )
    return boxes if normalize.norm_obs_keys is None else normalize.norm_obs_keys
