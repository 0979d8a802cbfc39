"""Writes the page, and beside it the same as CSV and figure files."""

import base64
import logging
import math
from collections.abc import Sequence
from datetime import date, timedelta
from pathlib import Path
from statistics import median
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from touchline import __version__
from touchline.base.errors import InputError
from touchline.base.files import write_whole
from touchline.runs.storage.run_folder import folder_name
from touchline.studies.report.comparison import EnvComparison, Group, across_envs, compare
from touchline.studies.report.figures import COLOURS, draw_curves, draw_history
from touchline.studies.report.objects import told_apart
from touchline.studies.report.records import Record, read_folders
from touchline.studies.tables import write_csv

MOST_VIDEO_BYTES = 30 * 2**20
_VIDEO_TYPES = {".mp4": "video/mp4", ".gif": "image/gif"}
_LONGEST_STEM = 100

logger = logging.getLogger("touchline")


def write_report(folders: Sequence[Path], output: Path, title: str, figure_format: str) -> Path:
    """Returns the folder of the other files."""
    found = read_folders(folders)
    if not (found.runs or found.studies):
        raise InputError(
            "\n".join(
                [f"There is no run or study in {', '.join(map(str, folders))}.", *found.unreadable]
            )
        )
    runs, doubts = told_apart(found.runs)
    comparisons, remarks = compare(runs)
    remarks += doubts + found.unreadable
    files = output.with_name(f"{output.stem}_files")
    files.mkdir(parents=True, exist_ok=True)

    def figure_path(kind: str, index: int, name: str) -> Path:
        return files / f"{kind}-{index + 1}-{folder_name(name)[:_LONGEST_STEM]}.{figure_format}"

    videos, colour_of = _Videos(remarks), _colours(comparisons)
    sections = []
    for index, comparison in enumerate(comparisons):
        drawn = {
            colour_of[comparison.env][group.name]: group
            for group in comparison.groups[: len(COLOURS)]
        }
        sections.append(
            {
                "comparison": comparison,
                "colours": colour_of[comparison.env],
                "chart": draw_curves(
                    drawn, comparison.env, figure_path("curves", index, comparison.env)
                ),
                "videos": [video for group in drawn.values() if (video := videos.of(group))],
            }
        )
    studies = [
        (study, draw_history(study, figure_path("tuning", i, study.name)))
        for i, study in enumerate(found.studies)
    ]
    overall = across_envs(comparisons)
    if comparisons:
        _write_tables(files, runs, comparisons, overall)
    for remark in remarks:
        logger.warning("%s", remark)
    content = {
        "sections": sections,
        "studies": studies,
        "overall": overall,
        "runs": runs,
        "remarks": remarks,
    }
    page = _template().render(
        title=title, version=__version__, today=date.today(), palette=COLOURS, **content
    )
    write_whole(output, page.encode(errors="replace"))
    return files


def _colours(comparisons: Sequence[EnvComparison]) -> dict[str, dict[str, str]]:
    """By env and name. A name keeps its colour from env to env, if there are colours enough."""
    drawn = {
        each.env: [group.name for group in each.groups[: len(COLOURS)]] for each in comparisons
    }
    everyone = sorted({name for names in drawn.values() for name in names})
    return {
        env: dict(zip(everyone if len(everyone) <= len(COLOURS) else names, COLOURS, strict=False))
        for env, names in drawn.items()
    }


class _Videos:
    """One for each group, for as long as the page stays small enough to send."""

    def __init__(self, remarks: list[str]) -> None:
        self._remarks, self._room = remarks, MOST_VIDEO_BYTES

    def of(self, group: Group) -> dict[str, Any] | None:
        found = (
            (run, path)
            for run in group.runs
            for path in sorted(run.path.glob("video*/*")) + sorted(run.path.glob("*"))
        )
        run, path = next(
            ((run, path) for run, path in found if path.suffix in _VIDEO_TYPES), (None, None)
        )
        if run is None or path is None:
            return None
        if path.stat().st_size > self._room:
            self._remarks.append(
                f"{path} was left out: the page holds {MOST_VIDEO_BYTES // 2**20} MB of video at most."
            )
            return None
        self._room -= path.stat().st_size
        source = f"data:{_VIDEO_TYPES[path.suffix]};base64,{base64.b64encode(path.read_bytes()).decode()}"
        return {
            "caption": f"{group.name}, seed {run.seed}",
            "source": source,
            "is_image": path.suffix == ".gif",
        }


def _write_tables(
    files: Path, runs: list[Record], comparisons: list[EnvComparison], overall: dict[str, Any]
) -> None:
    def numbers(values: Any) -> list[float | None]:
        return [None if math.isnan(value) else float(value) for value in values]

    groups = [(comparison.env, group) for comparison in comparisons for group in comparison.groups]
    scores = [
        [env, group.name, len(group.runs), *numbers(group.score)]
        for env, group in groups
        if group.score
    ]
    scores += [["all, normalised", name, None, *numbers(score)] for name, score in overall.items()]
    write_csv(files / "scores.csv", ["env", "group", "seeds", "iqm", "low", "high"], scores)
    points = (
        [env, group.name, kind, *numbers(point)]
        for env, group in groups
        for kind, (x, band) in group.bands.items()
        for point in zip(x, *band, strict=True)
    )
    write_csv(files / "curves.csv", ["env", "group", "curve", "x", "iqm", "low", "high"], points)
    names = {run.path: group.name for _, group in groups for run in group.runs}
    columns = [
        "program",
        "algo",
        "env",
        "seed",
        "status",
        "steps",
        "seconds",
        "last_evaluation",
        "recent_reward",
    ]
    columns += ["name"]
    rows = (
        [str(run.path), names.get(run.path), *(getattr(run, column) for column in columns)]
        for run in runs
    )
    write_csv(files / "runs.csv", ["folder", "group", *columns], rows)


def _template() -> Any:
    def number(value: Any) -> str:
        if not isinstance(value, float) or math.isnan(value):
            return "" if value is None or isinstance(value, float) else str(value)
        return (
            f"{value:,.1f}"
            if abs(value) >= 100
            else f"{value:.3g}"
            if abs(value) < 1
            else f"{value:.2f}"
        )

    def middle(values: Any) -> float | None:
        known = [value for value in values if value is not None]
        return median(known) if known else None

    def duration(seconds: float | None) -> str:
        return (
            ""
            if seconds is None
            else f"{seconds:.0f} s"
            if seconds < 600
            else str(timedelta(seconds=round(seconds)))
        )

    environment = Environment(
        loader=PackageLoader(__package__, "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        number=number, median=middle, duration=duration, thousands=lambda n: f"{n:,.0f}"
    )
    return environment.get_template("page.html")
