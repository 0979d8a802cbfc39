"""A study's trials as plain files, which can be read without Optuna or the study's storage."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self

from touchline.base.errors import InputError
from touchline.base.files import write_json
from touchline.studies.tables import write_csv

FORMAT_VERSION = 1
HISTORY = "study.json"
# The process that has a trial locks this file, which also marks the folder as a trial's.
TRIAL_LOCK = ".trial"


@dataclass(frozen=True)
class TrialRow:
    """One trial: its number, its state, its score if it is complete, and the values it tried."""

    number: int
    state: str  # running, complete, pruned or fail
    score: float | None
    values: dict[str, Any]


@dataclass(frozen=True)
class History:
    """What a study is for, and all of its trials."""

    algo: str
    env: str
    name: str
    n_seeds: int
    trials: list[TrialRow]
    best_by: str = "mean_reward"  # what a trial's score is

    @property
    def ranked(self) -> list[TrialRow]:
        """The complete trials, from the best. The earlier one wins a tie, as trial 0 should."""
        complete = [trial for trial in self.trials if trial.state == "complete"]
        return sorted(complete, key=lambda trial: -(trial.score or 0))

    @property
    def best(self) -> TrialRow | None:
        """The best complete trial, if there is one."""
        return next(iter(self.ranked), None)

    @property
    def keys(self) -> list[str]:
        """The settings that any trial has a value for."""
        return list(dict.fromkeys(key for trial in self.trials for key in trial.values))

    def write(self, folder: Path) -> None:
        """Write `study.json` and `trials.csv` into the study's folder."""
        write_json(folder / HISTORY, {"format_version": FORMAT_VERSION, **asdict(self)})
        keys = self.keys
        rows = [
            [trial.number, trial.state, trial.score, *map(trial.values.get, keys)]
            for trial in self.trials
        ]
        write_csv(folder / "trials.csv", ["trial", "state", "score", *keys], rows)

    @classmethod
    def read(cls, folder: Path) -> Self:
        """Read the `study.json` in a study's folder."""
        data = json.loads((folder / HISTORY).read_bytes())
        version = data.pop("format_version")
        if version != FORMAT_VERSION:
            raise InputError(f"it is in format {version}, and this version reads {FORMAT_VERSION}")
        data["trials"] = [TrialRow(**trial) for trial in data["trials"]]
        return cls(**data)
