"""The newest steps of each env, in rings. Each frame is held once, raw; stacks are put together on reading."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import psutil

from touchline.base.errors import InputError
from touchline.base.memory_limit import memory_limit
from touchline.parts.experience.replay.infos import InfoRing

Arrays = dict[str, np.ndarray]

_NO_END = -1
_WRITTEN_ONCE = ("actions", "rewards", "terminated", "age")


class Store:
    """A step is addressed by its time, counted from the run's start, and its env.

    Time t holds the frame that was acted on. The frame it led to is that of t + 1, unless the episode ended: such
    last frames are kept apart.
    """

    def __init__(
        self,
        frames: Mapping[str, np.ndarray],
        actions: np.ndarray,
        capacity: int,
        stack: int,
        keeps_infos: bool = False,
    ) -> None:
        """From one step's frames and actions, [env, ...]. `capacity` counts the steps of each env."""
        self.n_envs, self.capacity, self.stack = len(actions), capacity, stack
        self.time = 0  # of the step that is to come
        self._length = capacity + stack  # with the oldest step's stack, and the newest's next frame
        flags, numbers = np.zeros(self.n_envs, bool), np.zeros(self.n_envs, np.int32)
        examples = {
            "actions": actions,
            "rewards": np.zeros(self.n_envs, np.float32),
            "terminated": flags,
        }
        examples |= {"age": numbers, "steps_to_end": numbers, "last_frame": numbers}
        self.bytes_a_step = sum(array.nbytes for array in (*frames.values(), *examples.values()))
        _require_memory(self._length * self.bytes_a_step, capacity * self.n_envs)
        self.frames, self._columns = (
            {key: np.zeros((self._length, *a.shape), a.dtype) for key, a in each.items()}
            for each in (frames, examples)
        )
        self._last_frames = {key: np.zeros((0, *a.shape[1:]), a.dtype) for key, a in frames.items()}
        self._free_places: list[int] = []
        self.infos = InfoRing(self._length, self.n_envs) if keeps_infos else None
        self._columns["last_frame"][:] = _NO_END
        self._begin_step(frames, numbers)

    @property
    def oldest(self) -> int:
        return max(self.time - self.capacity, 0)

    @property
    def first_held(self) -> int:
        """Before `oldest`, as its stack reaches back."""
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
        """One step of all envs, and the `frames` to act on next. `last_frames` is read where an episode `ended`."""
        row, columns = self.time % self._length, self._columns
        columns["actions"][row], columns["rewards"][row], columns["terminated"][row] = (
            actions,
            rewards,
            terminated,
        )
        for env in ended.nonzero()[0]:
            columns["last_frame"][row, env] = place = self._take_place()
            for key, kept in self._last_frames.items():
                kept[place] = last_frames[key][env]
            back = np.arange(min(columns["age"][row, env], self.capacity - 1) + 1)
            columns["steps_to_end"][(self.time - back) % self._length, env] = back
        self.time += 1
        self._begin_step(frames, (columns["age"][row] + 1) * ~ended)

    def read(self, column: str, times: np.ndarray, envs: np.ndarray) -> np.ndarray:
        """`actions`, `rewards`, `terminated`, or `age`: how many steps of its episode came before."""
        return self._columns[column][times % self._length, envs]

    def episode_end(self, times: np.ndarray, envs: np.ndarray) -> np.ndarray:
        """The time of each episode's last step, or of its newest if it is still going on."""
        steps = self.read("steps_to_end", times, envs)
        return np.where(steps == _NO_END, self.time - 1, times + steps)

    def ended(self, times: np.ndarray, envs: np.ndarray) -> np.ndarray:
        """Whether each step was its episode's last."""
        return self.read("last_frame", times, envs) != _NO_END

    def next_frames(self, key: str, times: np.ndarray, envs: np.ndarray) -> np.ndarray:
        """[sample, ...]: what the steps led to."""
        frames, places = (
            self.frames[key][(times + 1) % self._length, envs],
            self.read("last_frame", times, envs),
        )
        ended = places != _NO_END
        frames[ended] = self._last_frames[key][places[ended]]
        return frames

    def stack_rows(
        self, times: np.ndarray, envs: np.ndarray, after: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        """Both [sample, stack]: the rings' rows up to each step, or to just `after` it, and which are its episode's."""
        back = np.arange(self.stack - 1, -1, -1) - after
        return (times[:, None] - back) % self._length, back <= self.read("age", times, envs)[
            :, None
        ]

    def stacks(self, times: np.ndarray, envs: np.ndarray, after: bool) -> tuple[Arrays, np.ndarray]:
        """As `stack_rows`, with the frames [sample, stack, ...] in place of their rows."""
        rows, is_real = self.stack_rows(times, envs, after)
        stacks = {key: frames[rows, envs[:, None]] for key, frames in self.frames.items()}
        if after:
            for key, stack in stacks.items():
                stack[:, -1] = self.next_frames(key, times, envs)
        return stacks, is_real

    def state_dict(self) -> dict[str, Any]:
        """It shares the rings' memory, and leaves out the rows that have not been written yet."""
        used = slice(self.time + 1)
        rings = {
            name: {key: ring[used] for key, ring in each.items()}
            for name, each in self._rings().items()
        }
        state = {
            "time": self.time,
            **rings,
            "last_frames": self._last_frames,
            "free": np.array(self._free_places, int),
        }
        return state | self._packed_infos(self.first_held, self.time)

    def load_state_dict(self, state: dict[str, Any]) -> None:
        rows = min(state["time"] + 1, self._length)
        for name, rings in self._rings().items():
            found = {key: ring.shape for key, ring in state[name].items()}
            if found != (needed := {key: (rows, *ring.shape[1:]) for key, ring in rings.items()}):
                raise InputError(
                    f"it holds {found}, where this n_envs, buffer_size and env need {needed}"
                )
        self._unpack_infos(state)
        self.time, self._free_places = state["time"], state["free"].tolist()
        self._last_frames = {key: np.array(frames) for key, frames in state["last_frames"].items()}
        self._columns["last_frame"][:] = _NO_END
        for name, rings in self._rings().items():
            for key, ring in rings.items():
                ring[:rows] = state[name][key]

    def start_afresh(self, frames: Mapping[str, np.ndarray]) -> None:
        """Truncates the episodes that are going on, and begins new ones at `frames`."""
        head = self.head()
        if self.time:
            self.time -= 1
            taken = (
                self._columns[name][self.time % self._length]
                for name in ("actions", "rewards", "terminated")
            )
            self.add(*taken, head["age"] > 0, frames, head["frames"])  # type: ignore[call-arg]
        self._begin_step(frames, np.zeros_like(head["age"]))

    def head(self) -> dict[str, Any]:
        """The step that is to come. With the `increment`s from `first_held` on, it is the whole state."""
        row = self.time % self._length
        frames = {key: ring[row].copy() for key, ring in self.frames.items()}
        return {"time": self.time, "frames": frames, "age": self._columns["age"][row].copy()}

    def increment(self, start: int, stop: int) -> dict[str, Any]:
        """A copy of what never changes about some past steps: arrays [time, env, ...], and their last frames."""
        rows = np.arange(start, stop) % self._length
        places = self._columns["last_frame"][rows]
        return {
            "start": start,
            "frames": {key: ring[rows] for key, ring in self.frames.items()},
            "columns": {name: self._columns[name][rows] for name in _WRITTEN_ONCE},
            "ended": places != _NO_END,
            "last_frames": {
                key: kept[places[places != _NO_END]] for key, kept in self._last_frames.items()
            },
            **self._packed_infos(start, stop),
        }

    def rebuild(self, head: dict[str, Any], increments: Iterable[dict[str, Any]]) -> None:
        self.time, self._free_places, count = head["time"], [], 0
        columns, last_frames = (
            self._columns,
            {key: [kept[:0]] for key, kept in self._last_frames.items()},
        )
        columns["last_frame"][:] = _NO_END
        for part in increments:
            self._unpack_infos(part)
            outdated = max(self.first_held - part["start"], 0)
            rows = (part["start"] + np.arange(outdated, len(part["ended"]))) % self._length
            for name, rings in self._rings().items():
                for key, array in part[name].items():
                    rings[key][rows] = array[outdated:]
            times, envs = part["ended"][outdated:].nonzero()
            columns["last_frame"][rows[times], envs] = count + np.arange(len(envs))
            count += len(envs)
            for key, frames in part["last_frames"].items():
                last_frames[key].append(frames[len(frames) - len(envs) :])
        self._last_frames = {key: np.concatenate(parts) for key, parts in last_frames.items()}

        times = np.arange(self.first_held, self.time)[:, None]
        rows = times[:, 0] % self._length
        ends = np.minimum.accumulate(
            np.where(columns["last_frame"][rows] == _NO_END, self.time, times)[::-1]
        )[::-1]
        columns["steps_to_end"][rows] = np.where(ends == self.time, _NO_END, ends - times)
        self._begin_step(head["frames"], head["age"])

    def _packed_infos(self, start: int, stop: int) -> dict[str, Any]:
        return {} if self.infos is None else {"infos": self.infos.packed(start, stop)}

    def _unpack_infos(self, state: dict[str, Any]) -> None:
        if self.infos is not None:
            if "infos" not in state:
                raise InputError("it holds no infos, which copy_info_dict needs")
            self.infos.unpack(state["infos"])

    def _rings(self) -> dict[str, Arrays]:
        return {"frames": self.frames, "columns": self._columns}

    def _begin_step(self, frames: Mapping[str, np.ndarray], age: np.ndarray) -> None:
        row, columns = self.time % self._length, self._columns
        self._free_places += [
            place for place in columns["last_frame"][row].tolist() if place != _NO_END
        ]
        columns["age"][row], columns["steps_to_end"][row], columns["last_frame"][row] = (
            age,
            _NO_END,
            _NO_END,
        )
        for key, ring in self.frames.items():
            ring[row] = frames[key]

    def _take_place(self) -> int:
        if not self._free_places:
            count = len(next(iter(self._last_frames.values())))
            more = math.ceil(count / 4) + 1
            for key, kept in self._last_frames.items():
                self._last_frames[key] = np.concatenate(
                    [kept, np.zeros((more, *kept.shape[1:]), kept.dtype)]
                )
            self._free_places += range(count, count + more)
        return self._free_places.pop()


def _require_memory(needed: int, steps: int) -> None:
    free = min(psutil.virtual_memory().available, memory_limit().size)
    if needed > free:
        raise InputError(
            f"A replay buffer of {steps:,} steps needs {needed / 1e9:,.1f} GB, and {free / 1e9:,.1f} GB of memory is "
            "free. Lower buffer_size."
        )
