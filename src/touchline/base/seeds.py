"""Independent seeds for each purpose, all from the run's one seed."""

import zlib
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from touchline.base.errors import InputError
from touchline.base.global_generators import global_state, load_global_state, seed_globals


def derive(seed: int, *purpose: str | int) -> int:
    """Return a 32-bit seed that depends on `seed` and on every word of the purpose."""
    if seed < 0:
        raise InputError(f"The seed must be 0 or more, not {seed}.")
    words = [zlib.crc32(word.encode()) if isinstance(word, str) else word for word in purpose]
    return int(np.random.SeedSequence(seed, spawn_key=words).generate_state(1)[0])


def for_rank(seed: int, rank: int) -> int:
    """Return a rank's own seed. That of rank 0 is the run's, so one rank changes nothing."""
    return derive(seed, "rank", rank) if rank else seed


def for_evaluation(seed: int, *purpose: str | int) -> int:
    """Return the first of a block of env seeds, half the range away from those of training."""
    return (seed + 2**31 + derive(seed, "evaluation", *purpose) % 2**30) % 2**32


@contextmanager
def borrowing_globals(seed: int) -> Iterator[None]:
    """Seed the global generators, and afterwards put them back as they were."""
    before = global_state()
    seed_globals(seed)
    try:
        yield
    finally:
        load_global_state(before)
