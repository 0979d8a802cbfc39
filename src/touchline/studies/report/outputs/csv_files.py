"""The report's numbers as rows, and as CSV files."""

import json
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from touchline.studies.report.groups import flat_settings
from touchline.studies.report.outputs.content import ALL_ENVS, Content, known
from touchline.studies.report.statistics import Summary
from touchline.studies.tables import write_csv

Row = dict[str, Any]

_SCORE_COLUMNS = ("env", "group", "seeds", "iqm", "low", "high", "mean", "std", "metric")
_CURVE_COLUMNS = ("env", "group", "curve", "x", "iqm", "low", "high", "mean", "std")
_IMPROVEMENT_COLUMNS = ("env", "group", "other", "probability", "low", "high", "metric")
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
_TAKEN = {*_SCORE_COLUMNS, *_CURVE_COLUMNS, *_FACTS_OF_A_RUN, "folder", "iqm_of"}


def score_rows(content: Content) -> list[Row]:
    """Return a row for each scored group on each env, and then for each name across envs."""
    swept = _swept_columns(content)
    rows = []
    for comparison in content.comparisons:
        metric = comparison.metric
        for group in comparison.groups:
            if summary := comparison.scores.summaries.get(group.name):
                numbers = _numbers(summary)
                cells = [comparison.env, group.name, len(group.runs), *numbers, metric.column]
                row = dict(zip(_SCORE_COLUMNS, cells, strict=True))
                if any("/win_rate" in column for column in group.info):
                    row["iqm_of"] = metric.name  # lest a shaped reward be taken for wins
                row |= {"algo": group.algo, "name": group.runs[0].name}
                rows.append(row | _swept_values(swept, group.settings) | group.info)
    if content.overall:
        for name, summary in content.overall.summaries.items():
            cells = [ALL_ENVS, name, None, *_numbers(summary), content.overall.column]
            rows.append(dict(zip(_SCORE_COLUMNS, cells, strict=True)))
    return _with_equal_columns(rows)


def run_rows(content: Content) -> list[Row]:
    """Return a row for each run. One that was left out has no group."""
    swept = _swept_columns(content)
    groups = [group for comparison in content.comparisons for group in comparison.groups]
    group_of = {run.path: group.name for group in groups for run in group.runs}
    rows = []
    for run in content.runs:
        row: Row = {"folder": str(run.path), "group": group_of.get(run.path)}
        row |= {column: getattr(run, column) for column in _FACTS_OF_A_RUN}
        rows.append(row | _swept_values(swept, flat_settings(run.settings)) | run.info)
    return _with_equal_columns(rows)


def improvement_rows(content: Content) -> list[Row]:
    """Return a row for each ordered pair of groups, on each env and then across envs."""
    rows = []
    for env, ranking in content.rankings():
        for names, chance in ranking.improvements.items():
            cells = [env, *names, *map(known, chance), ranking.column]
            rows.append(dict(zip(_IMPROVEMENT_COLUMNS, cells, strict=True)))
    return rows


def write_csv_files(content: Content, folder: Path) -> None:
    """Write `scores.csv`, `improvement.csv`, `runs.csv` and `curves.csv`."""
    _write_rows(folder / "scores.csv", score_rows(content), _SCORE_COLUMNS)
    _write_rows(folder / "improvement.csv", improvement_rows(content), _IMPROVEMENT_COLUMNS)
    _write_rows(folder / "runs.csv", run_rows(content), _FACTS_OF_A_RUN)
    swept = _swept_columns(content)
    write_csv(folder / "curves.csv", [*_CURVE_COLUMNS, *swept.values()], _points(content, swept))


def _points(content: Content, swept: Mapping[str, str]) -> Iterator[list[Any]]:
    for comparison in content.comparisons:
        for group in comparison.groups:
            values = _swept_values(swept, group.settings).values()
            for kind, band in group.bands.items():
                for point in zip(band.x, *band.y.iqm, band.y.mean, band.y.std, strict=True):
                    yield [comparison.env, group.name, kind, *map(known, point), *values]


def _swept_columns(content: Content) -> dict[str, str]:
    """Name a column for each setting in which the groups on some env differ, by its key."""
    keys = [key for comparison in content.comparisons for key in comparison.differing]
    return {key: f"settings.{key}" if key in _TAKEN else key for key in keys}


def _swept_values(columns: Mapping[str, str], settings: Mapping[str, str]) -> Row:
    return {column: _as_cell(settings.get(key)) for key, column in columns.items()}


def _as_cell(text: str | None) -> Any:
    """Turn a number or a boolean back into one, so that it can be sorted and plotted."""
    try:
        value = json.loads(text or "")
    except (ValueError, RecursionError):
        return text
    return value if isinstance(value, int | float) else text


def _numbers(summary: Summary) -> list[float | None]:
    return [known(value) for value in (*summary.iqm, summary.mean, summary.std)]


def _write_rows(path: Path, rows: list[Row], columns_if_empty: Iterable[str]) -> None:
    write_csv(path, rows[0] if rows else columns_if_empty, (row.values() for row in rows))


def _with_equal_columns(rows: list[Row]) -> list[Row]:
    """Give every row the columns that any has, as only some runs may log a key."""
    blank = dict.fromkeys(column for row in rows for column in row)
    return [blank | row for row in rows]
