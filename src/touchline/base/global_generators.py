"""The global generators of Python and NumPy, from which some envs draw, and the envs' seeds."""

import random
from typing import Any

import numpy as np


def env_seed(seed: int, row: int) -> int:
    """Return the seed of the env with this index, whichever worker it is in."""
    return (seed + row) % 2**32


def seed_globals(seed: int) -> None:
    """Seed the global generators."""
    random.seed(seed)
    np.random.seed(seed)


def global_state() -> dict[str, Any]:
    """Return the state of the global generators."""
    return {"python": random.getstate(), "numpy": np.random.get_state()}


def load_global_state(state: dict[str, Any]) -> None:
    """Put the global generators in a state that `global_state` gave."""
    random.setstate(state["python"])
    np.random.set_state(state["numpy"])
