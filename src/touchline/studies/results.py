"""What `sweep`, `tune` and `report` return."""

import html
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from touchline.base.errors import RunError
from touchline.base.references import module_of
from touchline.runs.spec import RunSpec
from touchline.runs.storage.run_folder import read_summary, score_in
from touchline.studies.history import TrialRow

if TYPE_CHECKING:
    from touchline.models.model import Model


class StudyRun:
    """One run of a sweep or of a trial. Its summary and its model are read when first asked for.

    Attributes:
        algo: the algorithm's name, which for a user's class is without its module.
        env: the env's id, or the name of its function.
        seed: the run's seed.
        values: the settings that the grid or the trial gave it.
        path: its folder. In a dry run, one that does not exist yet has None.
        status: `finished`, `skipped` if it had finished before, `failed`, `interrupted` or
            `waiting`.
        error: why it failed.
    """

    def __init__(
        self,
        spec: RunSpec,
        env: str,
        values: dict[str, Any],
        path: Path | None,
        status: str,
        error: str = "",
    ) -> None:
        self.algo = spec.label
        self.env = env
        self.seed = spec.options.seed
        self.values = values
        self.path = path
        self.status = status
        self.error = error
        self._spec = spec

    @property
    def is_finished(self) -> bool:
        """Whether the run has been trained to its end, in this call or an earlier one."""
        return self.status in ("finished", "skipped")

    @cached_property
    def summary(self) -> dict[str, Any]:
        """The content of the run's `summary.json`, which is empty if it has not begun."""
        return read_summary(self.path) if self.path else {}

    @property
    def score(self) -> float | None:
        """The last evaluation's mean reward, or what `best_by` names, if the run has finished."""
        return score_in(self.summary) if self.is_finished else None

    @property
    def win_rate(self) -> float | None:
        """The share of its last evaluation's episodes that a team won, if the run has finished."""
        evaluation = self.summary.get("last_evaluation")
        return evaluation.get("win_rate") if evaluation and self.is_finished else None

    @cached_property
    def model(self) -> "Model":
        """The final model, on the CPU."""
        if self.path is None or not self.is_finished:
            reason = f": {self.error}" if self.error else "."
            raise RunError(f"{self} has no final model, as its status is '{self.status}'{reason}")
        from touchline.models.loading import load

        spec = self._spec
        env = None if isinstance(spec.env, str) else spec.env  # a file cannot name a lambda
        # The file may import whatever the user has named for this very run.
        factory = spec.identity()["env"]["factory"]
        paths = [factory, *spec.settings.own_encoders]
        named = [*spec.modules, *(module_of(path) for path in paths if path)]
        return load(self.path, trust=[*spec.options.trust, *named], env=env)

    def __str__(self) -> str:
        name = [self._spec.options.name] if self._spec.options.name else []
        values = [f"{key}={value}" for key, value in self.values.items()]
        return " ".join([self.algo, self.env, *name, *values, f"seed {self.seed}"])

    def __repr__(self) -> str:
        return f"<{self}: {self.status}>"


@dataclass(frozen=True, repr=False)
class SweepResult:
    """A sweep's runs, by env, algorithm, grid value and seed. It prints as a table."""

    runs: list[StudyRun]

    @property
    def failed(self) -> list[StudyRun]:
        """The runs that failed, each with its `error`."""
        return [run for run in self.runs if run.status == "failed"]

    def __iter__(self) -> Iterator[StudyRun]:
        return iter(self.runs)

    def __len__(self) -> int:
        return len(self.runs)

    def __getitem__(self, index: int) -> StudyRun:
        return self.runs[index]

    def __repr__(self) -> str:
        has_wins = any(run.win_rate is not None for run in self.runs)
        rows = [["run", "status", "score", *(["wins"] if has_wins else []), "folder"]]
        for run in self.runs:
            score = "-" if run.score is None else f"{run.score:.2f}"
            wins = ["-" if run.win_rate is None else f"{run.win_rate:.0%}"] if has_wins else []
            rows.append([str(run), run.status, score, *wins, str(run.path or "-")])
        errors = [f"{run}: {run.error}" for run in self.failed]
        counts = Counter(run.status for run in self.runs)
        totals = ", ".join(f"{count} {status}" for status, count in counts.items())
        return "\n".join([*_aligned(rows), *errors, totals])


@dataclass(frozen=True)
class Tuned:
    """The outcome of a search.

    Attributes:
        path: the study's folder.
        conf_file: its `best.yml`, which `train` and `sweep` take as `conf_file`.
        trial: the number of the best trial.
        score: that trial's score.
        settings: all of its settings, as `best.yml` has them.
        runs: its runs, one for each seed.
        trials: every trial of the study, with its `number`, `state`, `score` and `values`.
        best_by: what a score is, as that setting names it.
    """

    path: Path
    conf_file: Path
    trial: int
    score: float
    settings: dict[str, Any] = field(default_factory=dict, repr=False, compare=False)
    runs: list[StudyRun] = field(default_factory=list, repr=False, compare=False)
    trials: list[TrialRow] = field(default_factory=list, repr=False, compare=False)
    best_by: str = field(default="mean_reward", repr=False, compare=False)

    @property
    def values(self) -> dict[str, Any]:
        """The best trial's values of the settings that were searched."""
        return self.runs[0].values

    @property
    def model(self) -> "Model":
        """The final model of the best trial's first seed."""
        return self.runs[0].model


@dataclass(frozen=True)
class Report:
    """A report that has been written. A notebook shows its page.

    Attributes:
        path: the page.
        files: the folder of its CSV files, its LaTeX table and its figures.
        rows: the rows of `scores.csv`, one for each group of runs.
        runs: the rows of `runs.csv`, one for each run.
        remarks: what was left out or kept apart, and why.
        improvements: the rows of `improvement.csv`, one for each ordered pair of groups.
    """

    path: Path
    files: Path
    rows: list[dict[str, Any]] = field(repr=False)
    runs: list[dict[str, Any]] = field(repr=False)
    remarks: list[str] = field(repr=False)
    improvements: list[dict[str, Any]] = field(repr=False, default_factory=list)

    def _repr_html_(self) -> str:
        page = html.escape(self.path.read_text(encoding="utf-8"))
        return f'<iframe sandbox srcdoc="{page}" style="width: 100%; height: 640px"></iframe>'


def _aligned(rows: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
