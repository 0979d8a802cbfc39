"""What a model knows of the fixed players that it was trained against. It needs no torch."""

import hashlib
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from touchline.base.errors import InputError
from touchline.base.references import import_object
from touchline.models.locating import locate
from touchline.settings.players import is_function, is_stored

if TYPE_CHECKING:
    from touchline.models.competition.players import Player


@dataclass
class Opponents:
    """The sides that a model does not play, and who does.

    Attributes:
        names: each such side's player.
        digests: of each stored player's file as it was in training, by the player's name.
        trust: the modules that the players may import.
        players: the same as `names`, once they have been loaded.
    """

    names: dict[str, str] = field(default_factory=dict)
    digests: dict[str, str] = field(default_factory=dict)
    trust: tuple[str, ...] = ()
    players: "dict[str, Player] | None" = None

    def changed(self) -> list[str]:
        """Return the stored players whose files are not what they were."""
        now = digests_of(self.digests)
        return [name for name, digest in now.items() if digest != self.digests[name]]


def require_findable(player: str) -> None:
    """Refuse a player's name that leads to no function and no model."""
    if is_function(player):
        import_object(player.replace(":", "."))
    elif is_stored(player):
        model_file_of(Path(player))


def model_file_of(player: Path) -> Path:
    """Return the file of a stored player."""
    try:
        return locate(player)
    except InputError as error:
        if player.exists():
            raise
        raise InputError(
            f"{error} A player is random, builtin, a run, a model file, or module:function."
        ) from None


def digests_of(players: Iterable[str]) -> dict[str, str]:
    """Return the digest of each stored player's model file. One that cannot be read has none."""
    digests = {}
    for name in filter(is_stored, players):
        with suppress(InputError, OSError), locate(Path(name)).open("rb") as file:
            digests[name] = hashlib.file_digest(file, "sha256").hexdigest()[:16]
    return digests
