"""What an algorithm is told about its run."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Plan:
    """The facts of a run that an algorithm is built for.

    Attributes:
        n_timesteps: the run's length, summed over envs.
        n_envs: the envs that step together. On several ranks, a feed has its share of them.
        seed: the algorithm's own, derived from the run's. Each rank has another.
        compile: "auto", "on" or "off".
        compute_reward: a goal env's method of that name, or None.
    """

    n_timesteps: int
    n_envs: int
    seed: int
    compile: str = "off"
    compute_reward: Callable[..., Any] | None = None
