"""Batches of chosen steps from a replay buffer."""

import numpy as np

from touchline.parts import ReplayBatch


def transitions(replay, times, envs):
    """Return the batch of the steps at `times` [row] in `envs` [row]."""
    return ReplayBatch(replay.builder.build(times, envs, np.random.default_rng(0)))
