"""From a player's name to the player."""

from collections.abc import Iterable
from pathlib import Path

from touchline.base.references import import_object, require_trust
from touchline.models.competition.model_player import ModelPlayer
from touchline.models.competition.opponents import model_file_of
from touchline.models.competition.players import (
    BuiltinPlayer,
    FunctionPlayer,
    Player,
    RandomPlayer,
)
from touchline.models.loading import load_for
from touchline.models.model import Model
from touchline.settings.players import BUILTIN, RANDOM, is_function, modules_of


def find_player(name: str, trust: Iterable[str]) -> Player:
    """Return the player of this name. It may import the modules in `trust`, and no others."""
    if name == RANDOM:
        return RandomPlayer(name)
    if name == BUILTIN:
        return BuiltinPlayer(name)
    if is_function(name):
        require_trust(modules_of([name]), trust)
        return FunctionPlayer(name, import_object(name.replace(":", ".")))
    return ModelPlayer(name, load_player(Path(name), trust).policies)


def load_player(path: Path, trust: Iterable[str]) -> Model:
    """Load the model of a stored player."""
    return load_for(model_file_of(path), None, trust)
