"""A replay of sequences, for teams and for networks with memory."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from touchline.base.errors import InputError
from touchline.parts.experience.batch import Batch
from touchline.parts.experience.feed import Feed, Outcome
from touchline.parts.experience.replay.base import Replay
from touchline.parts.experience.replay.rings import Arrays
from touchline.parts.experience.replay.sequences.batch import STATE, SequenceBatch
from touchline.parts.experience.replay.sequences.tracks import FrameReader, Track
from touchline.parts.experience.replay.sequences.windows import draw_starts, windows_from
from touchline.parts.experience.replay.store import Store
from touchline.parts.settings.replay import BufferSettings

# Small batches are built many at a time, which is much quicker. This bounds their observations.
_NUMBERS_AT_ONCE = 2**19


class SequenceReplay(Replay):
    """Holds each step of all groups once, raw, and gives `SequenceBatch`es of one shape.

    Each episode has a sequence that starts at its first step, and another every `length` steps.
    A sequence runs on into the following episodes, so there is next to no padding. A recurrent
    network starts it from the memory that it had when acting, which at an episode's start is blank.

    Args:
        settings: the algorithm's. Its `batch_size` counts sequences.
        feeds: the groups whose steps are recorded, by name.
        actions: an example of one step's for each group, [row, ...], for their shape and type.
        generator: draws the sequences.
        length: the most steps that are counted in a sequence, which has one frame more.
        burn_in: further frames before those, which only bring a memory up to date.
    """

    def __init__(
        self,
        settings: BufferSettings,
        feeds: Mapping[str, Feed],
        actions: Mapping[str, np.ndarray],
        generator: np.random.Generator,
        length: int = 1,
        burn_in: int = 0,
    ) -> None:
        self._feed = next(iter(feeds.values()))  # which stands for all in what concerns the env
        n_envs = self._feed.n_envs
        super().__init__(settings, n_envs)
        self._settings = settings
        self._generator = generator
        self._length = length
        self._burn_in = burn_in
        self._tracks = {
            name: Track(feed, actions[name], f"groups/{name}/") for name, feed in feeds.items()
        }

        capacity = self._capacity
        if capacity < length + burn_in:
            raise InputError(
                f"A sequence has {length + burn_in} steps, and the replay would hold {capacity} of "
                "each env. Raise buffer_size."
            )
        # A step's own actions and rewards are in the frame that it led to, so these stay blank.
        self._blank = np.zeros(n_envs, bool)
        stack = self._feed.policy.pipeline.frame_stack
        self.store = Store(
            self._frames(), self._blank, capacity, stack, compress=settings.compress_replay
        )

        views = [feed.view.observations for feed in feeds.values()] + [self._feed.view.state]
        a_frame = sum(math.prod(each.shape) for view in views for each in view.values()) / n_envs
        most = int(_NUMBERS_AT_ONCE / (settings.batch_size * self.frames_in_a_sequence * a_frame))
        self._batches_at_once = max(min(self.schedule.usual_updates, most), 1)
        share = self._share_of(settings.batch_size)
        rows = torch.arange(self._batches_at_once * share, device=self._feed.policy.device)
        self._rows = rows.split(share)

    @property
    def frames_in_a_sequence(self) -> int:
        """The size of a batch's second axis."""
        return self._burn_in + self._length + 1

    def record(self, actions: Mapping[str, np.ndarray], outcomes: Mapping[str, Outcome]) -> None:
        """Store one step, in which each group's `actions` [row, ...] brought its outcome."""
        ended = self._feed.ended
        frames = self._state(self._feed.raw_state)
        last_frames = self._state(self._feed.raw_last_state)
        for name, track in self._tracks.items():
            frame, last_frame = track.step(actions[name], outcomes[name], ended)
            frames |= frame
            last_frames |= last_frame
        self.store.add(self._blank, self._blank, self._blank, ended, frames, last_frames)
        self.schedule.count_step(bool(ended[0]))

    def batches(self) -> Iterator[tuple[SequenceBatch, Tensor]]:
        """For each update that is now due, yield data and the sequences of it to use.

        Several updates in a row may get the same data.
        """
        for update in range(self.schedule.begin_round(self.steps)):
            turn = update % self._batches_at_once
            if turn == 0:
                data = self.sample(self._batches_at_once * self._settings.batch_size)
            yield data, self._rows[turn]

    def sample(self, count: int) -> SequenceBatch:
        """Draw a batch of `count` sequences now, whatever the schedule says."""
        count = self._share_of(count)
        starts = draw_starts(self.store, count, self._length, self._burn_in, self._generator)
        return self.sequences(*starts)

    def sequences(self, times: np.ndarray, envs: np.ndarray) -> SequenceBatch:
        """Return the sequences that start at the stored `times` [sequence] in `envs` [sequence]."""
        windows = windows_from(self.store, times, envs, self._length, self._burn_in)
        reader = FrameReader(self.store, windows)
        gamma = self._settings.gamma
        parts = {name: Batch(track.columns(reader, gamma)) for name, track in self._tracks.items()}
        columns = Batch.joined(parts).columns

        policy = self._feed.policy
        if policy.state_pipeline is not None:
            raw = {key: reader.stacks(STATE + key) for key in self._feed.raw_state}
            for key, rows in policy.state_pipeline.stacked(raw, reader.in_episode).items():
                columns[STATE + key] = rows.unflatten(0, reader.shape)
        return SequenceBatch({name: policy.moved(column) for name, column in columns.items()})

    def state_dict(self) -> dict[str, Any]:
        pays_late = [track.pays_late for track in self._tracks.values()]
        return super().state_dict() | {"pays_late": pays_late}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        for track, pays_late in zip(self._tracks.values(), state["pays_late"], strict=True):
            track.pays_late = pays_late
            track.note_what_is_acted_on()

    def inherit(self, store_state: dict[str, Any]) -> None:
        super().inherit(store_state)
        for track in self._tracks.values():
            track.pays_late = True  # for all that is known of the other run

    def take_over(self, steps: int) -> None:
        super().take_over(steps)
        for track in self._tracks.values():
            track.pays_late = True  # for all that is known of the other ranks

    def _frames(self) -> Arrays:
        frames = self._state(self._feed.raw_state)
        for track in self._tracks.values():
            frames |= track.first_frame()
        return frames

    def _state(self, arrays: Mapping[str, np.ndarray]) -> Arrays:
        return {STATE + key: array for key, array in arrays.items()}
