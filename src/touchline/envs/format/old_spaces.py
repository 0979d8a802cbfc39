"""The spaces of the old Gym and of the official MAPPO code's envs, as Gymnasium's."""

from typing import Any

import numpy as np
from gymnasium import spaces

from touchline.base.errors import InputError


def as_gymnasium(space: Any, box_dtype: Any = None) -> spaces.Space:
    """Convert a space, which is known by its class's name so that Gym need not be imported.

    With `box_dtype`, each Box gets that type in place of its own.
    """
    if isinstance(space, spaces.Space):
        return space
    match type(space).__name__:
        case "Box":
            return spaces.Box(space.low, space.high, dtype=box_dtype or space.dtype)
        case "Discrete":
            return spaces.Discrete(space.n, start=getattr(space, "start", 0))
        case "MultiBinary":
            return spaces.MultiBinary(space.n)
        case "MultiDiscrete" if hasattr(space, "nvec"):
            return spaces.MultiDiscrete(space.nvec)
        case "MultiDiscrete":  # the particles' own class, with each choice's first and last option
            return spaces.MultiDiscrete(np.asarray(space.high) - space.low + 1, start=space.low)
        case "Dict":
            parts = space.spaces.items()
            return spaces.Dict([(key, as_gymnasium(part, box_dtype)) for key, part in parts])
        case "Tuple":
            return spaces.Tuple([as_gymnasium(part, box_dtype) for part in space.spaces])
        case "list" if space and isinstance(space[0], int | np.integer):
            # SMAC gives a vector's size, and then those of its sections.
            return spaces.Box(-np.inf, np.inf, (int(space[0]),))
    raise InputError(f"{space!r:.100} is not a space of Gym's or of Gymnasium's.")
