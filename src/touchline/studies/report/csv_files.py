"""The report's numbers as rows, and as CSV files."""

import math
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from touchline.studies.report.page import Content
from touchline.studies.tables import write_csv

Row = dict[str, Any]

_SCORE_COLUMNS = ("env", "group", "seeds", "iqm", "low", "high")
_CURVE_COLUMNS = ("env", "group", "curve", "x", "iqm", "low", "high")
_FACTS_OF_A_RUN = (
    "program",
    "algo",
    "env",
    "seed",
    "status",
    "steps",
    "seconds",
    "last_evaluation",
    "recent_reward",
    "name",
)


def score_rows(content: Content) -> list[Row]:
    """Return a row for each scored group on each env, and then for each name across envs."""
    rows = []
    for comparison in content.comparisons:
        for group in comparison.groups:
            if group.score is not None:
                cells = [comparison.env, group.name, len(group.runs), *_numbers(group.score)]
                row = dict(zip(_SCORE_COLUMNS, cells, strict=True))
                if any("/win_rate" in column for column in group.info):
                    row["iqm_of"] = "mean_reward"  # lest a shaped reward be taken for wins
                rows.append(row | group.info)
    for name, score in content.overall.items():
        cells = ["all, normalised", name, None, *_numbers(score)]
        rows.append(dict(zip(_SCORE_COLUMNS, cells, strict=True)))
    return _with_equal_columns(rows)


def run_rows(content: Content) -> list[Row]:
    """Return a row for each run. One that was left out has no group."""
    groups = [group for comparison in content.comparisons for group in comparison.groups]
    group_of = {run.path: group.name for group in groups for run in group.runs}
    rows = []
    for run in content.runs:
        facts = {column: getattr(run, column) for column in _FACTS_OF_A_RUN}
        rows.append({"folder": str(run.path), "group": group_of.get(run.path), **facts, **run.info})
    return _with_equal_columns(rows)


def write_csv_files(content: Content, folder: Path) -> None:
    """Write `scores.csv`, `runs.csv` and `curves.csv`, if the report has any run."""
    if not content.runs:
        return
    scores = score_rows(content)
    columns = scores[0] if scores else _SCORE_COLUMNS
    write_csv(folder / "scores.csv", columns, (row.values() for row in scores))
    runs = run_rows(content)
    write_csv(folder / "runs.csv", runs[0], (row.values() for row in runs))
    points = (
        [comparison.env, group.name, kind, *_numbers(point)]
        for comparison in content.comparisons
        for group in comparison.groups
        for kind, band in group.bands.items()
        for point in zip(band.x, *band.y, strict=True)
    )
    write_csv(folder / "curves.csv", _CURVE_COLUMNS, points)


def _numbers(values: Iterable[Any]) -> list[float | None]:
    return [None if math.isnan(value) else float(value) for value in values]


def _with_equal_columns(rows: list[Row]) -> list[Row]:
    """Give every row the columns that any has, as only some runs may log a key."""
    blank = dict.fromkeys(column for row in rows for column in row)
    return [blank | row for row in rows]
