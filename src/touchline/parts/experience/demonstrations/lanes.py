"""Demonstrations laid out as a run's envs would have played them, side by side, in a replay."""

import heapq
from itertools import cycle
from typing import Any

import numpy as np
from gymnasium import spaces

from touchline.base.errors import InputError
from touchline.parts.experience.demonstrations.dataset import Demonstrations
from touchline.parts.experience.replay.builder import MASKS
from touchline.parts.experience.replay.rings import Arrays
from touchline.parts.experience.replay.store import Store
from touchline.parts.networks.network import squashed


def write_into(store: Store, data: Demonstrations, space: Any, bootstraps: bool) -> None:
    """Add all steps to the store, and end every env's episode. `space` is that of the actions.

    Unless the replay `bootstraps` from truncations, they are stored as terminations.
    """
    steps = lanes_for(data, store.n_envs)
    if len(steps) > store.capacity:
        raise InputError(
            f"The demonstrations take {steps.size:,} steps of the replay buffer, which holds "
            f"{store.capacity * store.n_envs:,}. Raise buffer_size."
        )
    episodes = data.episodes()[steps]
    frames = steps + episodes
    ended = data.ages()[steps] + 1 == data.lengths[episodes]
    terminated = ended & (data.terminated[episodes] | (not bootstraps))
    ended[-1] = True  # a lane may stop in the middle of an episode, which is bootstrapped from
    actions = _as_stored(data, space, store)
    arrays = data.frames if data.masks is None else data.frames | {MASKS: data.masks}

    def at(indices: np.ndarray) -> Arrays:
        return {key: array[indices] for key, array in arrays.items()}

    store.start_afresh(at(frames[0]))
    for time, taken in enumerate(steps):
        following = at(frames[(time + 1) % len(steps)])  # the caller replaces the last of these
        led_to = at(frames[time] + 1) if ended[time].any() else following
        store.add(
            actions[taken], data.rewards[taken], terminated[time], ended[time], following, led_to
        )


def lanes_for(data: Demonstrations, n_envs: int) -> np.ndarray:
    """Deal out whole episodes to the envs, and return the indices of their steps, [time, env].

    No episode begins in its middle, so every frame stack is a real one. But a replay's envs all
    have the same number of steps. So a lane that would be shorter than the longest goes on with
    episodes that are played already, of which the last is cut short.
    """
    episodes = np.split(np.arange(len(data)), data.lengths.cumsum()[:-1])
    lanes: list[list[np.ndarray]] = [[] for _ in range(n_envs)]
    filled = [(0, env) for env in range(n_envs)]  # a heap, with the shortest lane first
    for steps in episodes:
        length, env = filled[0]
        lanes[env].append(steps)
        heapq.heapreplace(filled, (length + len(steps), env))

    longest, _ = max(filled)
    spares = cycle(episodes)
    for length, env in sorted(filled):
        while length < longest:
            lanes[env].append(next(spares)[: longest - length])
            length += len(lanes[env][-1])
    return np.stack([np.concatenate(lane) for lane in lanes], 1)


def _as_stored(data: Demonstrations, space: Any, store: Store) -> np.ndarray:
    """Return the actions [step, ...] as a `ReplayBatch` has them: from zero, or in [-1, 1]."""
    actions = data.flat_actions(space)
    if isinstance(space, spaces.Box):
        actions = squashed(actions, space)
    nowhere = np.zeros(0, int)
    shape = store.read("actions", nowhere, nowhere).shape[1:]
    is_unbounded = isinstance(space, spaces.Box) and not space.is_bounded()
    if is_unbounded or actions.shape[1] != np.prod(shape):
        raise InputError(
            f"Demonstrations cannot fill this replay, whose actions of {space} are {shape}."
        )
    return actions.numpy().reshape(-1, *shape)
