"""The family of MinAtar's games."""

from collections.abc import Callable
from functools import partial
from typing import Any

import gymnasium as gym

from touchline.base.errors import InputError, did_you_mean
from touchline.base.references import require_extra
from touchline.envs.families.protocol import Family

_GAMES = {
    "Asterix": "asterix",
    "Breakout": "breakout",
    "Freeway": "freeway",
    "Seaquest": "seaquest",
    "SpaceInvaders": "space_invaders",
}
# As in the package's own ids, v0 has all six actions, and v1 only those that the game uses.
_IDS = {
    f"MinAtar/{name}-v{version}": (game, version == 1)
    for name, game in _GAMES.items()
    for version in (0, 1)
}


class MinAtar(Family):
    """The ids `MinAtar/GAME-v0` and `MinAtar/GAME-v1`."""

    name = "minatar"

    def takes(self, env_id: str) -> bool:
        return env_id.startswith("MinAtar/") and env_id not in gym.registry

    def find(self, env_id: str) -> Callable[..., Any]:
        if env_id not in _IDS:
            hint = did_you_mean(env_id, _IDS) or f" MinAtar's games are {', '.join(_GAMES)}."
            raise InputError(f"There is no env '{env_id}'.{hint}")
        require_extra("minatar", "minatar", needed_by=env_id)
        from touchline.envs.families.minatar.env import MinAtarEnv

        return partial(MinAtarEnv, *_IDS[env_id])

    def is_slow(self, env_id: str) -> bool:
        return False

    def suggested_ids(self) -> list[str]:
        return list(_IDS)
