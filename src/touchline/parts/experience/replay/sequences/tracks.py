"""One group's share of a replay of sequences: what it stores of a step, and how it reads that.

A stored frame holds what the agents saw, and also the actions and rewards that led to it. So a
`Store` keeps any number of groups, with each step once.
"""

from collections.abc import Mapping

import numpy as np
import torch

from touchline.parts.experience.feed import Feed, Outcome
from touchline.parts.experience.replay.base import rewards_to_store
from touchline.parts.experience.replay.rings import Arrays
from touchline.parts.experience.replay.sequences.windows import Windows
from touchline.parts.experience.replay.store import Store
from touchline.parts.networks.view import MEMORY, Tensors, View

_OBSERVATIONS = "observations/"


class FrameReader:
    """Reads the frames of some `windows` from a `store`."""

    def __init__(self, store: Store, windows: Windows) -> None:
        self.store = store
        self.windows = windows
        self.shape = windows.times.shape
        self._times = windows.times.ravel()
        self._envs = windows.envs.ravel()
        self._lasts = np.flatnonzero(windows.is_last)
        slots, is_real = store.stack_slots(self._times, self._envs, after=False)
        self._ends = (self._times[self._lasts], self._envs[self._lasts])
        slots[self._lasts], is_real[self._lasts] = store.stack_slots(*self._ends, after=True)
        # A slot before the episode may never have been written, and so lie outside the space.
        self._slots = np.where(is_real, slots, slots[:, -1:])
        self.in_episode = is_real

    def stacks(self, key: str) -> np.ndarray:
        """Return the part `key` of the frames up to each, [sequence x frame, stack, ...]."""
        stacks = self.store.frames[key][self._slots, self._envs[:, None]]
        stacks[self._lasts, -1] = self.store.next_frames(key, *self._ends)
        return stacks

    def frames(self, key: str) -> np.ndarray:
        """Return the part `key` of each frame, [sequence, frame, ...]."""
        return self.unflattened(self.stacks(key)[:, -1])

    def results(self, key: str) -> np.ndarray:
        """Return the part `key` of what each frame's step led to, [sequence, frame, ...]."""
        return self.unflattened(self.store.next_frames(key, self._times, self._envs))

    def firsts(self, key: str) -> np.ndarray:
        """Return the part `key` of each sequence's first frame, [sequence, ...]."""
        every = self.shape[1]
        return self.store.frames[key][self._slots[::every, -1], self._envs[::every]]

    def unflattened(self, rows: np.ndarray) -> np.ndarray:
        """Turn [sequence x frame, ...] into [sequence, frame, ...]."""
        return rows.reshape(*self.shape, *rows.shape[1:])


class Track:
    """Turns a feed's steps into frames, and frames into a `SequenceBatch`'s columns.

    Args:
        feed: the group's.
        actions: an example of one step's, [row, ...].
        prefix: sets its keys in the store apart from other groups'.

    Attributes:
        pays_late: whether an agent may have been paid after it left.
    """

    def __init__(self, feed: Feed, actions: np.ndarray, prefix: str) -> None:
        self.feed = feed
        self.pays_late = False
        self._prefix = prefix
        self._agents = len(feed.present) // feed.n_envs
        self._example = actions
        self._memories = list(feed.view.memory)
        self._shares_reward = bool(feed.reward_sharers)
        self.note_what_is_acted_on()

    def note_what_is_acted_on(self) -> None:
        """Keep what is needed of the present frame once the next step has overwritten it."""
        masks = self.feed.raw_masks
        self._acting = self.feed.present.copy()
        self._masks = None if masks is None else masks.copy()

    def first_frame(self) -> Arrays:
        """Return the feed's present frame, each [env, ...], as one that no step has led to."""
        values = len(self.feed.valued)
        results = {
            "actions": np.zeros_like(self._example),
            "rewards": np.zeros(values, np.float32),
            "terminated": np.zeros(values, bool),
        }
        return self._as_stored(self._seen(np.ones_like(self._acting)) | results)

    def step(
        self, actions: np.ndarray, outcome: Outcome, ended: np.ndarray
    ) -> tuple[Arrays, Arrays]:
        """Return the frame to act on next, and the last frame of the envs that have `ended`."""
        feed = self.feed
        rewards = rewards_to_store(feed, outcome)
        if feed.may_pay_late and not self.pays_late:
            self.pays_late = bool(rewards[~self._acting].any())
        results = {"actions": actions, "rewards": rewards, "terminated": outcome.terminated}
        row_ended = ended.repeat(self._agents)
        frame = self._seen(row_ended | ~self._acting) | results
        is_cut = feed.cut_off & self._acting
        last = frame
        if ended.any() or is_cut.any():
            last = frame | self._last_seen() | {"present": is_cut, "starts": ~self._acting}
            # An agent that is cut off before its env is absent next, which leaves its row free.
            leaves = is_cut & ~row_ended
            if leaves.any() and not self._shares_reward:
                for key, array in self._last_seen().items():
                    frame[key] = frame[key].copy()
                    frame[key][leaves] = array[leaves]
        self.note_what_is_acted_on()
        return self._as_stored(frame), self._as_stored(last)

    def columns(self, reader: FrameReader, gamma: float) -> Tensors:
        """Return the group's columns of a `SequenceBatch`."""
        feed = self.feed
        prefix = self._prefix
        present = reader.frames(prefix + "present")
        counted = reader.windows.is_step[..., None] & (present | self._shares_reward)
        rewards = reader.results(prefix + "rewards")
        if self.pays_late and feed.may_pay_late:
            self._add_late_rewards(rewards, counted[:, :-1] & ~present[:, 1:], reader)
        if feed.scaler is not None:
            rewards = feed.scaler.scale(rewards)
        goes_on = counted & ~reader.results(prefix + "terminated")
        numbers = {
            "rewards": rewards * counted,
            "discounts": gamma * goes_on,
            "present": present,
            "counted": counted,
        }
        columns = {name: torch.tensor(each.astype(np.float32)) for name, each in numbers.items()}
        columns["actions"] = torch.tensor(reader.results(prefix + "actions"))
        return self._view(reader).columns() | columns

    def _view(self, reader: FrameReader) -> View:
        """Return a view whose tensors are [sequence, frame, agent, ...], but for the memory."""
        feed = self.feed
        prefix = self._prefix

        def as_rows(stacks: np.ndarray) -> np.ndarray:
            return stacks.swapaxes(1, 2).reshape(-1, stacks.shape[1], *stacks.shape[3:])

        # A frame is in an agent's stack unless the agent has started afresh since.
        starts = reader.stacks(prefix + "starts") & reader.in_episode[..., None]
        starts_since = starts[:, ::-1].cumsum(1)[:, ::-1] - starts
        raw = {key: as_rows(reader.stacks(prefix + _OBSERVATIONS + key)) for key in feed.raw}
        rows = feed.policy.pipeline.stacked(raw, as_rows(starts_since == 0))
        shape = (*reader.shape, self._agents)
        view = View({key: column.unflatten(0, shape) for key, column in rows.items()})

        if feed.raw_masks is not None:
            view = view._replace(action_masks=torch.tensor(reader.frames(prefix + "masks")))
        if feed.policy.network.reads_alive:
            view = view._replace(alive=torch.tensor(reader.frames(prefix + "present")))
        if self._memories:
            memory = {key: reader.firsts(prefix + MEMORY + key) for key in self._memories}
            view = view._replace(
                starts={"actor": torch.tensor(reader.unflattened(starts[:, -1]))},
                memory={key: torch.tensor(each) for key, each in memory.items()},
            )
        return view

    def _add_late_rewards(
        self, rewards: np.ndarray, leaves: np.ndarray, reader: FrameReader
    ) -> None:
        """Add to the step in which an agent `leaves` all that it has been paid while away."""
        store = reader.store
        windows = reader.windows
        for sequence, frame, agent in np.argwhere(leaves & ~windows.is_last[:, 1:, None]):
            time = windows.times[sequence, frame : frame + 1]
            env = windows.envs[sequence, :1]
            since = np.arange(time[0], store.episode_end(time, env)[0])
            envs = env.repeat(len(since))
            is_back = store.next_frames(self._prefix + "present", since, envs)[:, agent]
            paid = store.next_frames(self._prefix + "rewards", since + 1, envs)[:, agent]
            rewards[sequence, frame, agent] += paid[is_back.cumsum() == 0].sum()

    def _seen(self, starts: np.ndarray) -> Arrays:
        feed = self.feed
        seen = {_OBSERVATIONS + key: array for key, array in feed.raw.items()}
        if self._memories:
            columns = feed.columns
            seen |= {MEMORY + key: columns[MEMORY + key] for key in self._memories}
        if feed.raw_masks is not None:
            seen["masks"] = feed.raw_masks
        return seen | {"present": feed.present, "starts": starts}

    def _last_seen(self) -> Arrays:
        feed = self.feed
        seen = {_OBSERVATIONS + key: array for key, array in feed.raw_last.items()}
        if feed.raw_last_masks is not None and self._masks is not None:
            # Many envs allow nothing once an episode is over. The mask before is the best guess.
            is_given = feed.raw_last_masks.any(1, keepdims=True)
            seen["masks"] = np.where(is_given, feed.raw_last_masks, self._masks)
        return seen

    def _as_stored(self, rows: Mapping[str, np.ndarray]) -> Arrays:
        n_envs = self.feed.n_envs
        return {
            self._prefix + key: array.reshape(n_envs, -1, *array.shape[1:])
            for key, array in rows.items()
        }
