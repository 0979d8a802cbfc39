"""A copy of a store's images on the network's device.

Each image then crosses to the device once, and not again with every batch.
"""

import numpy as np
import torch
from torch import Tensor

from touchline.parts.experience.policy import Policy
from touchline.parts.experience.replay.store import Store
from touchline.parts.networks.view import Tensors

_FRAMES_AT_ONCE = 4096  # bounds the pinned memory that catching up takes after a resume


class Mirror:
    """Gives the same bytes as its store, which is the one that is saved, so it changes no run."""

    def __init__(self, store: Store, policy: Policy) -> None:
        self._store = store
        self._policy = policy
        self._rings = {
            key: torch.empty(ring.shape, dtype=torch.uint8, device=policy.device)
            for key, ring in store.frames.items()
        }
        self._first_missing_time = 0

    def forget(self, since: int = 0) -> None:
        """Have the frames from that time on copied again, as the store has other ones."""
        self._first_missing_time = min(self._first_missing_time, since)

    def stacks(
        self, times: np.ndarray, envs: np.ndarray, after: bool
    ) -> tuple[Tensors, np.ndarray]:
        """Return what `Store.stacks` does, with the frames [row, stack, ...] on the device."""
        self._catch_up()
        store = self._store
        slots, is_real = store.stack_slots(times, envs, after)
        indices = self._moved(slots * store.n_envs + envs[:, None])
        stacks = {key: ring.flatten(0, 1)[indices] for key, ring in self._rings.items()}
        if after:
            self._put_in_last_frames(stacks, times, envs)
        return stacks, is_real

    def _put_in_last_frames(self, stacks: Tensors, times: np.ndarray, envs: np.ndarray) -> None:
        """Finish the stacks of steps that ended episodes. Such frames are few, and on the host."""
        ended = np.flatnonzero(self._store.ended(times, envs))
        if not len(ended):
            return
        for key, stack in stacks.items():
            last_frames = self._store.next_frames(key, times[ended], envs[ended])
            stack[self._moved(ended), -1] = self._moved(last_frames)

    def _catch_up(self) -> None:
        """Copy the frames that the store has gained since the last call."""
        store = self._store
        first = max(self._first_missing_time, store.first_held)
        stop = store.time + 1
        times_at_once = max(_FRAMES_AT_ONCE // store.n_envs, 1)
        for start in range(first, stop, times_at_once):
            times = np.arange(start, min(start + times_at_once, stop))
            for key, ring in self._rings.items():
                slots = times % len(ring)
                ring[self._moved(slots)] = self._moved(store.frames[key][slots])
        self._first_missing_time = stop

    def _moved(self, array: np.ndarray) -> Tensor:
        return self._policy.moved(torch.from_numpy(array))
