"""The algorithms, by the name that `--algo` takes."""

from dataclasses import dataclass, field
from typing import Any

from touchline.algorithms.ppo import IPPO_DEFAULTS, MAPPO_DEFAULTS, PPO, RMAPPO_DEFAULTS
from touchline.algorithms.protocol import Algorithm
from touchline.errors import InputError


@dataclass(frozen=True)
class Variant:
    """An algorithm, and the settings in which this name departs from its defaults."""

    kind: type[Algorithm]
    presets: str  # their folder
    defaults: dict[str, Any] = field(default_factory=dict)
    # What the name promises, and so no setting may undo. None leaves it open.
    central: bool | None = None
    recurrent: bool | None = None


ALGORITHMS = {
    "ppo": Variant(PPO, "ppo"),
    "mappo": Variant(PPO, "mappo", MAPPO_DEFAULTS, central=True, recurrent=False),
    "rmappo": Variant(PPO, "mappo", RMAPPO_DEFAULTS, central=True, recurrent=True),
    "ippo": Variant(PPO, "mappo", IPPO_DEFAULTS, central=False),
}


def find_algorithm(name: str) -> Variant:
    if name not in ALGORITHMS:
        raise InputError(f"The algorithm '{name}' is not supported. This version has: {', '.join(ALGORITHMS)}.")
    return ALGORITHMS[name]
