"""The settings `opponents` and `self_play`, and the names of the players in them."""

import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator

from touchline.base.fields import Count, NonNegative, Proportion, Settings, setting
from touchline.base.references import path_of

RANDOM = "random"
BUILTIN = "builtin"

_FUNCTION = re.compile(r"[^\W\d][\w.]*:[^\W\d]\w*")


def is_function(player: str) -> bool:
    """Tell whether a player's name has the form `module:function`."""
    return _FUNCTION.fullmatch(player) is not None


def is_stored(player: str) -> bool:
    """Tell whether a player's name is the path of a run or a model."""
    return player not in (RANDOM, BUILTIN) and not is_function(player)


def modules_of(players: Iterable[str]) -> list[str]:
    """Return the modules that these players import. A stored file needs leave for them."""
    return [player.partition(":")[0] for player in players if is_function(player)]


def _as_name(player: Any) -> str:
    """Return a player's name. A path is made absolute, so that it holds in any folder."""
    if isinstance(player, str) and player.strip() and not is_stored(player.strip()):
        return player.strip()
    if isinstance(player, os.PathLike) or (isinstance(player, str) and player.strip()):
        return str(Path(os.path.expanduser(player)).resolve())  # noqa: PTH111 (it never raises)
    if not callable(player):
        raise ValueError(
            "expected a player: random, builtin, the path of a run or a model, or module:function"
        )
    path = path_of(player)
    if path is None:
        raise ValueError("a run's files cannot name a lambda or a local function. Use a module's")
    return ":".join(path.rsplit(".", 1))


def _by_side(opponents: Any) -> Any:
    if opponents is None:
        return {}
    if not isinstance(opponents, dict):
        raise ValueError("expected sides with their players, as in {adversary: random}")
    return {str(side): player for side, player in opponents.items()}


PlayerName = Annotated[str, BeforeValidator(_as_name)]
"""`random`, `builtin`, `module:function`, or the absolute path of a run or a model."""

OpponentsSetting = Annotated[dict[str, PlayerName], BeforeValidator(_by_side)]
"""The player of each side that does not learn."""


class SelfPlaySettings(Settings):
    """The options of `self_play`."""

    latest: Proportion = setting(
        0.5, "the share of episodes against the latest version. The rest are against the pool"
    )
    pool_size: Count = setting(16, "the most past versions in the pool")
    every: Count | None = setting(
        None, "steps between two versions of the pool. Unset, a fortieth of `n_timesteps`"
    )
    exponent: NonNegative = setting(
        2.0,
        "a version is drawn in proportion to (1 - the learner's score against it) to this power",
    )
    one_policy: bool = setting(
        True, "sides with the same spaces share one policy. False gives each side its own"
    )
    anchor: PlayerName = setting(RANDOM, "the fixed player that is evaluated against, and rated 0")
    rivals: Count = setting(2, "the earlier evaluations' versions that a rating is also taken from")
    games: Count = setting(40, "a rating's games against the anchor, and against each rival")


def _as_options(value: Any) -> Any:
    if isinstance(value, bool):
        return {} if value else None
    if not isinstance(value, dict | SelfPlaySettings | None):
        raise ValueError("expected true, false, or options such as {pool_size: 8}")
    return value


SelfPlaySetting = Annotated[SelfPlaySettings | None, BeforeValidator(_as_options)]
"""The options of self-play, or None without it."""
