"""The newest steps of each env, in rings.

Each frame is held once, raw. Stacks are put together when they are read.
"""

import logging
import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import psutil

from touchline.base.errors import InputError
from touchline.base.memory_limit import memory_limit
from touchline.parts.experience.replay.compression import (
    CompressedRing,
)
from touchline.parts.experience.replay.infos import InfoRing
from touchline.parts.settings.replay import SMALLEST_COMPRESSED

Arrays = dict[str, np.ndarray]
"""Arrays by name."""

NO_END = -1
"""In `steps_to_end` and `last_frame`, an episode that goes on."""

_STEPS_THAT_SHOW_THE_SIZE = 10_000  # of compressed frames

logger = logging.getLogger("touchline")


class Rings:
    """Holds steps, each addressed by its time, counted from the run's start, and by its env.

    Time t holds the frame that was acted on, in slot t modulo the rings' length. The frame that it
    led to is that of t + 1, unless the episode ended. Such last frames are kept in places apart.

    Beside the frames, a step has these columns:
        actions, rewards, terminated: as they were added.
        age: how many steps of its episode came before it.
        steps_to_end: how many come after it, or -1 while the episode goes on.
        last_frame: the place of the frame that it ended its episode on, or -1.

    Args:
        frames: the first ones to be acted on, each [env, ...].
        actions: an example of one step's, [env, ...], for their shape and type.
        capacity: the steps that are kept of each env.
        stack: the frames in a stack.
        keeps_infos: whether there is a ring of `infos`, which the caller writes.
        compress: keep each part of a frame that is large enough in a `CompressedRing`.

    Attributes:
        time: that of the step to come.
        frames: the rings, each [slot, env, ...]: arrays, or under `compress` perhaps stand-ins.
        bytes_a_step: what one step of all envs takes in the rings, before any compression.
    """

    def __init__(
        self,
        frames: Mapping[str, np.ndarray],
        actions: np.ndarray,
        capacity: int,
        stack: int,
        keeps_infos: bool = False,
        compress: bool = False,
    ) -> None:
        self.n_envs = len(actions)
        self.capacity = capacity
        self.stack = stack
        self.time = 0
        self._length = capacity + stack  # with the oldest step's stack, and the newest's next frame

        counts = np.zeros(self.n_envs, np.int32)
        columns = {
            "actions": actions,
            "rewards": np.zeros(self.n_envs, np.float32),
            "terminated": np.zeros(self.n_envs, bool),
            "age": counts,
            "steps_to_end": counts,
            "last_frame": counts,
        }
        self.bytes_a_step = sum(array.nbytes for array in (*frames.values(), *columns.values()))
        compressed = _worth_compressing(frames) if compress else []
        raw_bytes = self.bytes_a_step - sum(frames[key].nbytes for key in compressed)
        _require_memory(self._length * raw_bytes, capacity * self.n_envs)

        self._compressed = {
            key: CompressedRing((self._length, *frames[key].shape), frames[key].dtype)
            for key in compressed
        }
        raw = _rings_for({key: frames[key] for key in frames.keys() - compressed}, self._length)
        self.frames: dict[str, Any] = {key: (raw | self._compressed)[key] for key in frames}
        self.infos = InfoRing(self._length, self.n_envs) if keeps_infos else None
        self._columns = _rings_for(columns, self._length)
        self._columns["last_frame"][:] = NO_END
        self._last_frames = {key: frame[:0].copy() for key, frame in frames.items()}  # [place, ...]
        self._free_places: list[int] = []
        self._begin_step(frames, age=counts)

    @property
    def oldest(self) -> int:
        """The time of the oldest step that can be sampled."""
        return max(self.time - self.capacity, 0)

    @property
    def first_held(self) -> int:
        """The time of the oldest frame. It is before `oldest`, whose stack reaches back."""
        return max(self.time - self._length + 1, 0)

    def add(
        self,
        actions: np.ndarray,
        rewards: np.ndarray,
        terminated: np.ndarray,
        ended: np.ndarray,
        frames: Mapping[str, np.ndarray],
        last_frames: Mapping[str, np.ndarray],
    ) -> None:
        """Add one step of all envs, and the `frames` to act on next. All arrays are [env, ...].

        `last_frames` is read only where an episode has `ended`.
        """
        slot = self.time % self._length
        columns = self._columns
        columns["actions"][slot] = actions
        columns["rewards"][slot] = rewards
        columns["terminated"][slot] = terminated
        for env in ended.nonzero()[0]:
            self._end_episode(int(env), last_frames)
        self.time += 1
        self._begin_step(frames, age=(columns["age"][slot] + 1) * ~ended)
        if self._compressed and self.time == _STEPS_THAT_SHOW_THE_SIZE // self.n_envs + 1:
            self._warn_if_it_will_not_fit()

    def read(self, column: str, times: np.ndarray, envs: np.ndarray) -> np.ndarray:
        """Return a column's entries [row, ...] for the steps at `times` [row] in `envs` [row]."""
        return self._columns[column][times % self._length, envs]

    def ring(self, column: str) -> np.ndarray:
        """Return a whole column [slot, env, ...], whose memory never moves, for native code."""
        return self._columns[column]

    @property
    def last_frames(self) -> Arrays:
        """The frames that episodes ended on, each [place, ...]. They move as they grow."""
        return self._last_frames

    def episode_end(self, times: np.ndarray, envs: np.ndarray) -> np.ndarray:
        """Return the time [row] of each episode's last step, or of its newest if it goes on."""
        steps = self.read("steps_to_end", times, envs)
        return np.where(steps == NO_END, self.time - 1, times + steps)

    def ended(self, times: np.ndarray, envs: np.ndarray) -> np.ndarray:
        """Tell for each step, [row], whether it was its episode's last."""
        return self.read("last_frame", times, envs) != NO_END

    def next_frames(self, key: str, times: np.ndarray, envs: np.ndarray) -> np.ndarray:
        """Return the part `key` of the frames that the steps led to, [row, ...]."""
        frames = self.frames[key][(times + 1) % self._length, envs]
        places = self.read("last_frame", times, envs)
        ended = places != NO_END
        frames[ended] = self._last_frames[key][places[ended]]
        return frames

    def stack_slots(
        self, times: np.ndarray, envs: np.ndarray, after: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the slots of the frames up to each step, or up to just `after` it.

        Also returns which of them belong to the step's episode. Both are [row, stack].
        """
        steps_back = np.arange(self.stack - 1, -1, -1) - int(after)
        slots = (times[:, None] - steps_back) % self._length
        is_real = steps_back <= self.read("age", times, envs)[:, None]
        return slots, is_real

    def stacks(self, times: np.ndarray, envs: np.ndarray, after: bool) -> tuple[Arrays, np.ndarray]:
        """Return what `stack_slots` does, with frames [row, stack, ...] in place of their slots."""
        slots, is_real = self.stack_slots(times, envs, after)
        stacks = {key: ring[slots, envs[:, None]] for key, ring in self.frames.items()}
        if after:
            for key, stack in stacks.items():
                stack[:, -1] = self.next_frames(key, times, envs)
        return stacks, is_real

    def start_afresh(self, frames: Mapping[str, np.ndarray]) -> None:
        """Truncate the episodes that are going on, and begin new ones at `frames` [env, ...]."""
        head = self.head()
        if self.time:
            # The newest step is added again, as the end of each episode that had not ended.
            self.time -= 1
            slot = self.time % self._length
            self.add(
                self._columns["actions"][slot],
                self._columns["rewards"][slot],
                self._columns["terminated"][slot],
                ended=head["age"] > 0,
                frames=frames,
                last_frames=head["frames"],
            )
        self._begin_step(frames, age=np.zeros_like(head["age"]))

    def head(self) -> dict[str, Any]:
        """Return a copy of the step to come."""
        slot = self.time % self._length
        frames = {key: ring[slot].copy() for key, ring in self.frames.items()}
        return {"time": self.time, "frames": frames, "age": self._columns["age"][slot].copy()}

    def _begin_step(self, frames: Mapping[str, np.ndarray], age: np.ndarray) -> None:
        """Write the step to come over the oldest one, whose last frames' places become free."""
        slot = self.time % self._length
        columns = self._columns
        places = columns["last_frame"][slot].tolist()
        self._free_places += [place for place in places if place != NO_END]
        columns["age"][slot] = age
        columns["steps_to_end"][slot] = NO_END
        columns["last_frame"][slot] = NO_END
        for key, ring in self.frames.items():
            ring[slot] = frames[key]

    def _end_episode(self, env: int, last_frames: Mapping[str, np.ndarray]) -> None:
        """Keep an env's last frame, and tell its episode's steps how far they are from the end."""
        slot = self.time % self._length
        columns = self._columns
        place = self._take_place()
        columns["last_frame"][slot, env] = place
        for key, kept in self._last_frames.items():
            kept[place] = last_frames[key][env]
        earlier_steps = min(columns["age"][slot, env], self.capacity - 1)
        steps_back = np.arange(earlier_steps + 1)
        columns["steps_to_end"][(self.time - steps_back) % self._length, env] = steps_back

    def _take_place(self) -> int:
        """Return a free place for a last frame. If there is none, the places grow by a quarter."""
        if not self._free_places:
            count = len(next(iter(self._last_frames.values())))
            more = math.ceil(count / 4) + 1
            for key, kept in self._last_frames.items():
                blank = np.zeros((more, *kept.shape[1:]), kept.dtype)
                self._last_frames[key] = np.concatenate([kept, blank])
            self._free_places += range(count, count + more)
        return self._free_places.pop()

    def _warn_if_it_will_not_fit(self) -> None:
        """Only real frames show how well they compress, so this cannot be refused at the start."""
        held = sum(ring.packed_bytes for ring in self._compressed.values())
        to_come = held * (self._length / self.time - 1)
        if to_come > _free_memory():
            logger.warning(
                "As its frames compress so far, a full replay buffer needs %.1f GB more, and "
                "%.1f GB of memory is free. Lower buffer_size.",
                to_come / 1e9,
                _free_memory() / 1e9,
            )


def _rings_for(examples: Mapping[str, np.ndarray], length: int) -> Arrays:
    """Return zeros [length, env, ...] for each of one step's arrays [env, ...]."""
    return {key: np.zeros((length, *each.shape), each.dtype) for key, each in examples.items()}


def _worth_compressing(frames: Mapping[str, np.ndarray]) -> list[str]:
    keys = [key for key, frame in frames.items() if frame[0].nbytes >= SMALLEST_COMPRESSED]
    if not keys:
        raise InputError(
            f"compress_replay is for observations with an array of {SMALLEST_COMPRESSED} bytes or "
            "more, such as an image, and this env's have none. Set it to false."
        )
    return keys


def _free_memory() -> int:
    return min(psutil.virtual_memory().available, memory_limit().size)


def _require_memory(needed: int, steps: int) -> None:
    free = _free_memory()
    if needed > free:
        raise InputError(
            f"A replay buffer of {steps:,} steps needs {needed / 1e9:,.1f} GB, and "
            f"{free / 1e9:,.1f} GB of memory is free. Lower buffer_size."
        )
