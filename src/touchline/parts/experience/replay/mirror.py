"""A copy of a store's images on the network's device, so that each crosses to it once and not with every batch."""

import numpy as np
import torch
from torch import Tensor

from touchline.parts.experience.policy import Policy
from touchline.parts.experience.replay.store import Store
from touchline.parts.networks.view import Tensors

_FRAMES_AT_ONCE = 4096  # bounds the pinned memory that catching up takes after a resume


class Mirror:
    """The store stays the one that is saved, and gives the same bytes, so having a mirror never changes a run."""

    def __init__(self, store: Store, policy: Policy) -> None:
        self._store, self._policy = store, policy
        self._rings = {
            key: torch.empty(ring.shape, dtype=torch.uint8, device=policy.device)
            for key, ring in store.frames.items()
        }
        self._first_missing = 0  # a time

    def forget(self) -> None:
        """Call it when the store has been filled from elsewhere."""
        self._first_missing = 0

    def stacks(
        self, times: np.ndarray, envs: np.ndarray, after: bool
    ) -> tuple[Tensors, np.ndarray]:
        """As the store's, with the frames on the device."""
        self._catch_up()
        store = self._store
        rows, is_real = store.stack_rows(times, envs, after)
        places = self._moved(rows * store.n_envs + envs[:, None])
        stacks = {key: ring.flatten(0, 1)[places] for key, ring in self._rings.items()}
        # Episodes' last frames are few, and stay on the host.
        if after and len(ends := np.flatnonzero(store.ended(times, envs))):
            for key, stack in stacks.items():
                stack[self._moved(ends), -1] = self._moved(
                    store.next_frames(key, times[ends], envs[ends])
                )
        return stacks, is_real

    def _catch_up(self) -> None:
        store = self._store
        first, stop = max(self._first_missing, store.first_held), store.time + 1
        block = max(_FRAMES_AT_ONCE // store.n_envs, 1)
        for start in range(first, stop, block):
            for key, ring in self._rings.items():
                rows = np.arange(start, min(start + block, stop)) % len(ring)
                ring[self._moved(rows)] = self._moved(store.frames[key][rows])
        self._first_missing = stop

    def _moved(self, array: np.ndarray) -> Tensor:
        return self._policy.moved(torch.from_numpy(array))
