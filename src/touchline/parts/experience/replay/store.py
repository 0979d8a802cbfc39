"""A replay's rings, saved whole or in increments."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from touchline.base.errors import InputError
from touchline.parts.experience.replay.compression import SavedFrames, pieces_of, shape_of
from touchline.parts.experience.replay.rings import NO_END, Rings

_WRITTEN_ONCE = ("actions", "rewards", "terminated", "age")


class Store(Rings):
    """Rings that can be saved and restored.

    `state_dict` gives the whole state. So do `head` and the increments from `first_held` on, of
    which a checkpoint need write only the newest.
    """

    def state_dict(self) -> dict[str, Any]:
        """Return the whole state, but for unwritten slots. It shares the raw rings' memory."""
        written = slice(min(self.time + 1, self._length))
        return {
            "time": self.time,
            "frames": self._frames_to_save(written),
            "columns": {name: ring[written] for name, ring in self._columns.items()},
            "last_frames": self._last_frames,
            "free": np.array(self._free_places, int),
            **self._packed_infos(self.first_held, self.time),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Go on from what `state_dict` returned. A state of other shapes is refused."""
        written = min(state["time"] + 1, self._length)
        for part, rings in self._rings().items():
            found = {key: shape_of(saved) for key, saved in state[part].items()}
            needed = {key: (written, *ring.shape[1:]) for key, ring in rings.items()}
            if found != needed:
                raise InputError(
                    f"it holds {found}, where this n_envs, buffer_size and env need {needed}"
                )
        self._unpack_infos(state)
        self.time = state["time"]
        self._free_places = state["free"].tolist()
        self._last_frames = {key: np.array(frames) for key, frames in state["last_frames"].items()}
        self._columns["last_frame"][:] = NO_END
        for part, rings in self._rings().items():
            for key, ring in rings.items():
                self._write(ring, state[part][key], start=0, first_wanted=0)

    def increment(self, start: int, stop: int) -> dict[str, Any]:
        """Return a copy of what never changes about the steps from time `start` up to `stop`.

        The arrays are [time, env, ...], but for the last frames, which are [episode, ...].
        """
        slots = np.arange(start, stop) % self._length
        places = self._columns["last_frame"][slots]
        ended = places != NO_END
        return {
            "start": start,
            "frames": self._frames_to_save(slots),
            "columns": {name: self._columns[name][slots] for name in _WRITTEN_ONCE},
            "ended": ended,
            "last_frames": {key: kept[places[ended]] for key, kept in self._last_frames.items()},
            **self._packed_infos(start, stop),
        }

    def rebuild(self, head: dict[str, Any], increments: Iterable[dict[str, Any]]) -> None:
        """Go on from a `head` and the increments before it, which come oldest first."""
        self.time = head["time"]
        self._free_places = []
        self._columns["last_frame"][:] = NO_END
        last_frames = {key: [kept[:0]] for key, kept in self._last_frames.items()}
        places_taken = 0
        for increment in increments:
            episodes = self._put_back(increment, places_taken)
            places_taken += episodes
            for key, frames in increment["last_frames"].items():
                last_frames[key].append(frames[len(frames) - episodes :])
        self._last_frames = {key: np.concatenate(parts) for key, parts in last_frames.items()}
        self._recount_steps_to_end()
        self._begin_step(head["frames"], head["age"])

    def _put_back(self, increment: dict[str, Any], first_place: int) -> int:
        """Write an increment's steps that are still held. Returns how many ended an episode."""
        self._unpack_infos(increment)
        start = increment["start"]
        outdated = max(self.first_held - start, 0)
        slots = (start + np.arange(outdated, len(increment["ended"]))) % self._length
        for part, rings in self._rings().items():
            for key, saved in increment[part].items():
                self._write(rings[key], saved, start, self.first_held)
        offsets, envs = increment["ended"][outdated:].nonzero()
        self._columns["last_frame"][slots[offsets], envs] = first_place + np.arange(len(envs))
        return len(envs)

    def _recount_steps_to_end(self) -> None:
        """Work out that column for all held steps, from where their episodes ended."""
        times = np.arange(self.first_held, self.time)[:, None]
        slots = times[:, 0] % self._length
        goes_on = self._columns["last_frame"][slots] == NO_END
        own_ends = np.where(goes_on, self.time, times)  # the time to come stands for no end
        next_ends = np.minimum.accumulate(own_ends[::-1])[::-1]
        steps = np.where(next_ends == self.time, NO_END, next_ends - times)
        self._columns["steps_to_end"][slots] = steps

    def _frames_to_save(self, slots: slice | np.ndarray) -> dict[str, SavedFrames]:
        """Return the frames in `slots`. Those that are kept compressed are saved so."""
        return {
            key: ring.packed(np.r_[slots]) if key in self._compressed else ring[slots]
            for key, ring in self.frames.items()
        }

    def _write(self, ring: Any, saved: SavedFrames, start: int, first_wanted: int) -> None:
        """Write saved entries that begin at the time `start`, but none before `first_wanted`."""
        for offset, entries in pieces_of(saved):
            outdated = max(first_wanted - start - offset, 0)
            times = start + offset + np.arange(outdated, len(entries))
            ring[times % self._length] = entries[outdated:]

    def _rings(self) -> dict[str, dict[str, Any]]:
        return {"frames": self.frames, "columns": self._columns}

    def _packed_infos(self, start: int, stop: int) -> dict[str, Any]:
        return {} if self.infos is None else {"infos": self.infos.packed(start, stop)}

    def _unpack_infos(self, state: dict[str, Any]) -> None:
        if self.infos is None:
            return
        if "infos" not in state:
            raise InputError("it holds no infos, which copy_info_dict needs")
        self.infos.unpack(state["infos"])
