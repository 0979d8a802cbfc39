"""A study's trials as plain files, which need neither Optuna nor the storage to be read."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self

from touchline.base.errors import InputError
from touchline.base.files import write_json
from touchline.studies.tables import write_csv

FORMAT_VERSION = 1
HISTORY = "study.json"
OWNER = (
    ".trial"  # the lock of the process that has a trial, which also marks the folder as a trial's
)


@dataclass(frozen=True)
class Tried:
    number: int
    state: str
    score: float | None
    values: dict[str, Any]


@dataclass(frozen=True)
class History:
    algo: str
    env: str
    name: str
    n_seeds: int
    trials: list[Tried]

    @property
    def ranked(self) -> list[Tried]:
        """The complete trials, from the best. In a tie the earlier one wins, so the starting settings do."""
        return sorted(
            (t for t in self.trials if t.state == "complete"), key=lambda trial: -(trial.score or 0)
        )

    @property
    def best(self) -> Tried | None:
        return next(iter(self.ranked), None)

    @property
    def keys(self) -> list[str]:
        return list(dict.fromkeys(key for trial in self.trials for key in trial.values))

    def write(self, folder: Path) -> None:
        write_json(folder / HISTORY, {"format_version": FORMAT_VERSION, **asdict(self)})
        keys = self.keys
        rows = ([t.number, t.state, t.score, *map(t.values.get, keys)] for t in self.trials)
        write_csv(folder / "trials.csv", ["trial", "state", "score", *keys], rows)

    @classmethod
    def read(cls, folder: Path) -> Self:
        data = json.loads((folder / HISTORY).read_bytes())
        if (version := data.pop("format_version")) != FORMAT_VERSION:
            raise InputError(f"it is in format {version}, and this version reads {FORMAT_VERSION}")
        return cls(**data | {"trials": [Tried(**trial) for trial in data["trials"]]})
