"""The ratings of a self-play run, and their file. It needs no torch."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from touchline.base.errors import InputError
from touchline.base.files import write_json
from touchline.models.competition.ratings import Pair

RATINGS = "ratings.json"
FORMAT_VERSION = 1


@dataclass(frozen=True)
class Rung:
    """One evaluation's version of the model.

    Attributes:
        steps: the run's, at that evaluation.
        pairs: its games against the anchor, and then against earlier versions.
    """

    steps: int
    rating: float
    pairs: list[Pair]

    def to_data(self) -> dict[str, Any]:
        """Return the rung as plain data."""
        return vars(self) | {"pairs": [pair.to_data() for pair in self.pairs]}

    @classmethod
    def from_data(cls, data: dict[str, Any]) -> Self:
        """Undo `to_data`."""
        pairs = [Pair.from_data(pair) for pair in data["pairs"]]
        return cls(int(data["steps"]), float(data["rating"]), pairs)


def version_name(steps: int) -> str:
    """Return what the version of these steps is called in tables."""
    return f"step {steps:,}"


def write_ladder(folder: Path, ladder: Sequence[Rung]) -> None:
    """Write a run's ratings, or remove the file if there are none."""
    if not ladder:
        (folder / RATINGS).unlink(missing_ok=True)
        return
    versions = [rung.to_data() for rung in ladder]
    write_json(folder / RATINGS, {"format_version": FORMAT_VERSION, "versions": versions})


def read_ladder(folder: Path) -> list[Rung]:
    """Return a run's ratings, from the first. A run without self-play has none."""
    if not (folder / RATINGS).exists():
        return []
    data = json.loads((folder / RATINGS).read_bytes())
    if data["format_version"] != FORMAT_VERSION:
        raise InputError(
            f"its {RATINGS} is in format {data['format_version']}, "
            f"and this version reads {FORMAT_VERSION}"
        )
    return [Rung.from_data(rung) for rung in data["versions"]]
