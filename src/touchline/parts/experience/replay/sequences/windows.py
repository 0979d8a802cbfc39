"""Which stored frames make up a sequence."""

from typing import NamedTuple

import numpy as np

from touchline.parts.experience.replay.store import Store


class Windows(NamedTuple):
    """The frames of some sequences. Each array is [sequence, frame].

    Attributes:
        times: of the step that acts on the frame, or for a last frame the step that led to it.
        envs: the same throughout a sequence.
        is_last: the frame is an episode's last observation.
        is_step: a step from the frame is to be learned from, and leads to the next one.
    """

    times: np.ndarray
    envs: np.ndarray
    is_last: np.ndarray
    is_step: np.ndarray


def draw_starts(
    store: Store, count: int, length: int, burn_in: int, generator: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Draw the times and envs [count] at which sequences start, with replacement.

    Each episode has a start every `length` steps from its first. All starts whose burn-in is still
    held are equally likely. There is one as long as the store holds `length + burn_in` steps.
    """
    times = envs = np.zeros(0, np.int64)
    while len(times) < count:
        candidates = (count - len(times)) * length
        new_times = generator.integers(store.oldest, store.time, candidates)
        new_envs = generator.integers(store.n_envs, size=candidates)
        ages = store.read("age", new_times, new_envs)
        fits = (ages % length == 0) & (new_times - np.minimum(ages, burn_in) >= store.oldest)
        times = np.concatenate([times, new_times[fits]])
        envs = np.concatenate([envs, new_envs[fits]])
    return times[:count], envs[:count]


def windows_from(
    store: Store, starts: np.ndarray, envs: np.ndarray, length: int, burn_in: int
) -> Windows:
    """Lay out `burn_in + length + 1` frames around each of the `starts` [sequence] in `envs`.

    Where the burn-in would reach into an earlier episode, the episode's first frame is repeated.
    So is the newest frame, where a sequence would reach past it.
    """
    offsets = np.arange(length + 1)
    steps = np.minimum(starts[:, None] + offsets, store.time)
    sequences, ending = store.ended(steps, envs[:, None]).nonzero()
    # Each earlier ending in the same sequence has pushed a step one frame further on.
    earlier_endings = np.arange(len(sequences)) - sequences.searchsorted(sequences)
    last_frames = ending + earlier_endings + 1
    is_inside = last_frames <= length
    is_last = np.zeros(steps.shape, bool)
    is_last[sequences[is_inside], last_frames[is_inside]] = True

    times = np.minimum(starts[:, None] + offsets - is_last.cumsum(1), store.time)
    is_step = ~is_last & (times < store.time) & (offsets < length)
    if burn_in:
        ages = store.read("age", starts, envs)
        before = starts[:, None] - np.minimum(np.arange(burn_in, 0, -1), ages[:, None])
        no_flags = np.zeros(before.shape, bool)
        times = np.hstack([before, times])
        is_last = np.hstack([no_flags, is_last])
        is_step = np.hstack([no_flags, is_step])
    return Windows(times, np.broadcast_to(envs[:, None], times.shape), is_last, is_step)
