"""Seeds for envs."""

import random
from typing import Any

import numpy as np


def env_seed(seed: int, row: int) -> int:
    """Seeds belong to the env's index, so results do not depend on how envs are spread over workers."""
    return (seed + row) % 2**32


def seed_globals(seed: int) -> None:
    """For envs that draw from Python's and NumPy's global generators."""
    random.seed(seed)
    np.random.seed(seed)


def global_state() -> dict[str, Any]:
    return {"python": random.getstate(), "numpy": np.random.get_state()}


def load_global_state(state: dict[str, Any]) -> None:
    random.setstate(state["python"])
    np.random.set_state(state["numpy"])
