"""Builds replay's batches in native code, from frames that need no more than to be copied.

The batches are those of `BatchBuilder`, which needs some forty calls to NumPy and torch for one.
"""

import ctypes
from collections.abc import Mapping

import numpy as np

from touchline.parts.experience.batch import NEXT, Packing
from touchline.parts.experience.replay.builder import MASKS, ReplayBatch
from touchline.parts.experience.replay.samplers import Draw
from touchline.parts.experience.replay.store import Store
from touchline.parts.optimise.drivers.native import CannotCompile, load_handwritten
from touchline.parts.settings.replay import ReplaySettings

_FLOAT = np.dtype(np.float32)
_LARGEST_INT = 2**31 - 1
_COLUMNS = ("actions", "rewards", "terminated", "steps_to_end", "last_frame")


class _Part(ctypes.Structure):
    """See replay.c."""

    _fields_ = (
        *((name, ctypes.c_void_p) for name in ("ring", "last_frames", "column", "next_column")),
        *((name, ctypes.c_int64) for name in ("numbers", "item_bytes")),
    )


class _Store(ctypes.Structure):
    """See replay.c."""

    _fields_ = (
        *((name, ctypes.c_void_p) for name in (*_COLUMNS, "times", "envs", "powers")),
        *((f"batch_{name}", ctypes.c_void_p) for name in ("actions", "rewards", "discounts")),
        ("parts", ctypes.POINTER(_Part)),
        *((name, ctypes.c_int64) for name in ("n_parts", "action_bytes", "length", "n_envs")),
        *((name, ctypes.c_int64) for name in ("n_steps", "count", "time", "places")),
    )


class NativeBatches:
    """Makes batches of `count` steps. The caller fills the arrays in `extras` before each.

    `extra_shapes` gives the further columns, which are float32.
    """

    def __init__(
        self,
        settings: ReplaySettings,
        store: Store,
        count: int,
        extra_shapes: Mapping[str, tuple[int, ...]],
    ) -> None:
        library = load_handwritten("replay")
        self._gather = library.gather
        self._draw_and_gather = library.draw_and_gather
        self._store = store
        self._times = np.zeros(count, np.int64)
        self._envs = np.zeros(count, np.int64)
        self._powers = settings.gamma ** np.arange(settings.n_steps + 1, dtype=float)

        names = {key: f"observations/{key}" for key in store.frames} | {MASKS: "action_masks"}
        actions = store.ring("actions")
        columns = {
            prefix + names[key]: ((count, *ring.shape[2:]), ring.dtype if key == MASKS else _FLOAT)
            for prefix in ("", NEXT)
            for key, ring in store.frames.items()
        }
        columns |= dict.fromkeys(("rewards", "discounts"), ((count,), _FLOAT))
        columns["actions"] = ((count, *actions.shape[2:]), actions.dtype)
        columns |= {name: ((count, *shape), _FLOAT) for name, shape in extra_shapes.items()}
        self._packing = Packing(columns)
        self.extras = {name: self._packing.arrays[name] for name in extra_shapes}

        places = {name: array.ctypes.data for name, array in self._packing.arrays.items()}
        self._parts = (_Part * len(store.frames))()
        for part, (key, ring) in zip(self._parts, store.frames.items(), strict=True):
            part.ring = ring.ctypes.data
            part.column = places[names[key]]
            part.next_column = places[NEXT + names[key]]
            part.numbers = ring[0, 0].size
            part.item_bytes = ring.itemsize
        read = (*map(store.ring, _COLUMNS), self._times, self._envs, self._powers)
        self._job = _Store(
            *(array.ctypes.data for array in read),
            *(places[name] for name in ("actions", "rewards", "discounts")),
            parts=self._parts,
            n_parts=len(self._parts),
            action_bytes=actions[0, 0].nbytes,
            length=len(actions),
            n_envs=store.n_envs,
            n_steps=settings.n_steps,
            count=count,
        )
        self._reference = ctypes.byref(self._job)
        self._first_key = next(iter(store.frames))
        self._last_frames: np.ndarray | None = None

    @classmethod
    def if_possible(
        cls,
        settings: ReplaySettings,
        store: Store,
        count: int,
        extra_shapes: Mapping[str, tuple[int, ...]],
    ) -> "NativeBatches | None":
        """Return None if there is no compiler, say, as the builder gives the same batches."""
        if store.capacity > _LARGEST_INT:
            return None
        try:
            return cls(settings, store, count, extra_shapes)
        except CannotCompile:
            return None

    def build(self, draw: Draw) -> ReplayBatch:
        """Return the steps that have been drawn, with what `extras` holds now."""
        self._times[:] = draw.times
        self._envs[:] = draw.envs
        self._catch_up()
        return self._batch(self._gather(self._reference))

    def build_uniform(self, generator: np.random.Generator) -> ReplayBatch:
        """Do as `build`, with the steps that a `UniformSampler` would draw. That is quicker."""
        held = self._catch_up()
        bits = generator.bit_generator.ctypes.bit_generator
        return self._batch(self._draw_and_gather(self._reference, bits, held))

    def _catch_up(self) -> int:
        """Tell the code how the store stands, and return how many steps it holds of each env."""
        store = self._store
        self._job.time = store.time
        last_frames = store.last_frames
        if last_frames[self._first_key] is not self._last_frames:  # they have grown, or been loaded
            self._last_frames = last_frames[self._first_key]
            self._point_at(last_frames)
        return min(store.time, store.capacity)

    def _batch(self, has_failed: int) -> ReplayBatch:
        if has_failed:
            raise ValueError("a step that was drawn is not in the replay's store")
        return ReplayBatch.from_packing(self._packing)

    def _point_at(self, last_frames: Mapping[str, np.ndarray]) -> None:
        for part, (key, ring) in zip(self._parts, self._store.frames.items(), strict=True):
            kept = last_frames[key]
            is_alike = (kept.shape[1:], kept.dtype) == (ring.shape[2:], ring.dtype)
            if not (is_alike and kept.flags.c_contiguous):
                raise ValueError(f"the replay's last frames of '{key}' are unlike its others")
            part.last_frames = kept.ctypes.data
        self._job.places = min(map(len, last_frames.values()))
