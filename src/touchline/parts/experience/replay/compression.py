"""A ring of frames that is kept compressed, without loss, and the form in which it is saved.

A few consecutive frames of one env are one block of Zstandard, since each is much like the last.
"""

import math
from collections.abc import Iterator
from functools import lru_cache, partial
from typing import Any

import numpy as np
import zstandard

from touchline.base.errors import InputError

FORMAT_VERSION = 1

# Longer blocks would be smaller, but a stack of four would have to unpack more than it needs.
_FRAMES_IN_A_BLOCK = 4
_LEVEL = 3
# A batch reads most of its blocks twice, for its observations and for the next ones.
_BYTES_KEPT_UNPACKED = 24 * 2**20

SavedFrames = np.ndarray | dict[str, Any]
"""Frames [time, env, ...] in a file: an array, or what `CompressedRing.packed` returns."""


class CompressedRing:
    """Stands for an array of zeros [slot, env, ...], in the ways in which a store indexes one.

    Those are `ring[slots]` and `ring[slots, envs]`, which give copies, and `ring[slots] = frames`.
    The block of slots that was last written is held raw, so writing in order packs each block once.

    Attributes:
        shape, dtype, nbytes: those of the array that it stands for.
        packed_bytes: the size of its compressed blocks.
    """

    def __init__(self, shape: tuple[int, ...], dtype: np.dtype) -> None:
        self.shape = shape
        self.dtype = dtype
        self.nbytes = math.prod(shape) * dtype.itemsize
        self.packed_bytes = 0
        length, n_envs, *frame = shape
        self._compressor = zstandard.ZstdCompressor(level=_LEVEL)
        self._open = np.zeros((n_envs, _FRAMES_IN_A_BLOCK, *frame), dtype)
        self._open_index = 0
        # None stands for a block of zeros.
        self._blocks = np.full((math.ceil(length / _FRAMES_IN_A_BLOCK), n_envs), None)
        self._zeros = np.zeros_like(self._open[0])
        unpack = partial(_unpacked, zstandard.ZstdDecompressor(), self._zeros.shape, dtype)
        self._unpack = lru_cache(_BYTES_KEPT_UNPACKED // self._zeros.nbytes)(unpack)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, index: Any) -> np.ndarray:
        if not isinstance(index, tuple):
            index = (np.asarray(index)[..., None], np.arange(self.shape[1]))
        slots, envs = np.broadcast_arrays(*index)
        frames = np.empty((slots.size, *self.shape[2:]), self.dtype)
        for row, (slot, env) in enumerate(zip(slots.flat, envs.flat, strict=True)):
            block, offset = divmod(int(slot), _FRAMES_IN_A_BLOCK)
            frames[row] = self._block(block, env)[offset]
        return frames.reshape(*slots.shape, *self.shape[2:])

    def __setitem__(self, slots: int | np.ndarray, frames: np.ndarray) -> None:
        by_slot = frames if np.ndim(slots) else [frames]
        for slot, of_all_envs in zip(np.ravel(slots).tolist(), by_slot, strict=True):
            block, offset = divmod(slot, _FRAMES_IN_A_BLOCK)
            if block != self._open_index:
                self._turn_to(block)
            self._open[:, offset] = of_all_envs

    def packed(self, slots: np.ndarray) -> dict[str, Any]:
        """Return the frames of `slots` [time] for a file, without ever holding them all raw.

        `zstd` has the blocks end to end, and `lengths` [block, env] their sizes.
        """
        data = bytearray()
        lengths = []
        for start in range(0, len(slots), _FRAMES_IN_A_BLOCK):
            for frames in self[slots[start : start + _FRAMES_IN_A_BLOCK]].swapaxes(0, 1):
                block = self._compressor.compress(frames.tobytes())
                data += block
                lengths.append(len(block))
        return {
            "format_version": FORMAT_VERSION,
            "shape": [len(slots), *self.shape[1:]],
            "dtype": self.dtype.name,
            "zstd": np.frombuffer(data, np.uint8),
            "lengths": np.array(lengths, np.int64).reshape(-1, self.shape[1]),
        }

    def _block(self, index: int, env: int) -> np.ndarray:
        """Return one env's frames [frame, ...] in a block, which must not be changed."""
        if index == self._open_index:
            return self._open[env]
        block = self._blocks[index, env]
        return self._zeros if block is None else self._unpack(block)

    def _turn_to(self, index: int) -> None:
        """Pack the open block, and open another, whose older frames may still be needed."""
        for env, frames in enumerate(self._open):
            # The library's result keeps room for the worst case, which a copy does not.
            block = bytes(memoryview(self._compressor.compress(frames.tobytes())))
            self.packed_bytes += len(block) - len(self._blocks[self._open_index, env] or b"")
            self._blocks[self._open_index, env] = block
            frames[...] = self._block(index, env)
        self._open_index = index


def shape_of(saved: SavedFrames) -> tuple[int, ...]:
    """Return the shape [time, env, ...] of saved frames."""
    return saved.shape if isinstance(saved, np.ndarray) else tuple(saved["shape"])


def pieces_of(saved: SavedFrames) -> Iterator[tuple[int, np.ndarray]]:
    """Yield saved frames in order, as arrays [time, env, ...], each after its first's index."""
    if isinstance(saved, np.ndarray):
        yield 0, saved
        return
    if saved["format_version"] != FORMAT_VERSION:
        raise InputError(
            f"its compressed frames are in format {saved['format_version']}, and this version "
            f"reads format {FORMAT_VERSION}"
        )
    count, _, *frame = saved["shape"]
    dtype = np.dtype(saved["dtype"])
    decompressor = zstandard.ZstdDecompressor()
    position = 0
    for start, lengths in zip(range(0, count, _FRAMES_IN_A_BLOCK), saved["lengths"], strict=True):
        shape = (min(_FRAMES_IN_A_BLOCK, count - start), *frame)
        by_env = []
        for length in lengths:
            block = saved["zstd"][position : position + length].tobytes()
            by_env.append(_unpacked(decompressor, shape, dtype, block))
            position += length
        yield start, np.stack(by_env, 1)


def _unpacked(
    decompressor: zstandard.ZstdDecompressor, shape: tuple[int, ...], dtype: np.dtype, block: bytes
) -> np.ndarray:
    """Return a block's frames. One of another size is refused before it takes any memory."""
    try:
        if zstandard.frame_content_size(block) == math.prod(shape) * dtype.itemsize:
            return np.frombuffer(decompressor.decompress(block), dtype).reshape(shape)
    except zstandard.ZstdError as error:
        raise InputError(f"its compressed frames are damaged: {error}") from error
    raise InputError(f"a block of its compressed frames does not hold {shape}")
