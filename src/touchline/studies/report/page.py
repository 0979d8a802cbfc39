"""Fill the page's template with tables, charts and videos, so that it needs no other file."""

import base64
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from pathlib import Path
from statistics import median
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined, Template

from touchline import __version__
from touchline.runs.storage.run_folder import folder_name
from touchline.studies.history import History
from touchline.studies.report.comparison import EnvComparison
from touchline.studies.report.figures import (
    COLOURS,
    REWARD_PANELS,
    draw_curves,
    draw_history,
    info_panels,
    is_rate,
)
from touchline.studies.report.groups import Group
from touchline.studies.report.records import Record
from touchline.studies.report.statistics import Estimate

MOST_VIDEO_BYTES = 30 * 2**20
_VIDEO_TYPES = {".mp4": "video/mp4", ".gif": "image/gif"}
_LONGEST_STEM = 100


@dataclass(frozen=True)
class Content:
    """All that a report says."""

    runs: list[Record]
    comparisons: list[EnvComparison]
    overall: dict[str, Estimate]  # the score across envs, by the group's name
    studies: list[History]
    remarks: list[str]  # on what was left out


@dataclass(frozen=True)
class FigureFiles:
    """The folder that gets a file of each chart, and those files' format."""

    folder: Path
    format: str

    def path(self, stem: str, name: str) -> Path:
        """Return the file of one chart. `stem` must be unique, and `name` may be any text."""
        return self.folder / f"{stem}-{folder_name(name)[:_LONGEST_STEM]}.{self.format}"


def render_page(content: Content, title: str, files: FigureFiles) -> str:
    """Draw the charts, and return the page. A video that is left out adds a remark to `content`."""
    videos = _Videos(content.remarks)
    colours = _colours(content.comparisons)
    sections = []
    for number, comparison in enumerate(content.comparisons, start=1):
        colour_of = colours[comparison.env]
        drawn = {colour_of[group.name]: group for group in _drawn_groups(comparison)}
        section = {
            "comparison": comparison,
            "colours": colour_of,
            "charts": _charts(comparison, number, drawn, files),
            "videos": list(filter(None, map(videos.embed, drawn.values()))),
        }
        sections.append(section)
    studies = [
        (study, draw_history(study, files.path(f"tuning-{number}", study.name)))
        for number, study in enumerate(content.studies, start=1)
    ]
    return _template().render(
        title=title,
        version=__version__,
        today=date.today(),
        palette=COLOURS,
        sections=sections,
        studies=studies,
        overall=content.overall,
        runs=content.runs,
        remarks=content.remarks,
    )


def _charts(
    comparison: EnvComparison, number: int, groups: dict[str, Group], files: FigureFiles
) -> list[str]:
    """Draw an env's rating and win rate, its rewards, and then each other score."""
    env = comparison.env
    charts = [draw_curves(groups, REWARD_PANELS, env, files.path(f"curves-{number}", env))]
    for key_number, key in enumerate(comparison.info_keys, start=1):
        path = files.path(f"info-{number}-{key_number}", f"{env}-{key}")
        chart = draw_curves(groups, info_panels(key), env, path)
        charts.insert(0 if key in ("win_rate", "rating") else len(charts), chart)
    return charts


def _drawn_groups(comparison: EnvComparison) -> list[Group]:
    return comparison.groups[: len(COLOURS)]


def _colours(comparisons: Sequence[EnvComparison]) -> dict[str, dict[str, str]]:
    """Choose colours by env and name. A name keeps its colour across envs, if there are enough."""
    names = {each.env: [group.name for group in _drawn_groups(each)] for each in comparisons}
    everyone = sorted({name for on_env in names.values() for name in on_env})
    if len(everyone) <= len(COLOURS):
        names = dict.fromkeys(names, everyone)
    return {env: dict(zip(on_env, COLOURS, strict=False)) for env, on_env in names.items()}


class _Videos:
    """Embeds a video for each group, for as long as the page stays small enough to send."""

    def __init__(self, remarks: list[str]) -> None:
        self._remarks = remarks
        self._bytes_left = MOST_VIDEO_BYTES

    def embed(self, group: Group) -> dict[str, Any] | None:
        """Return the first video in the group's folders, as the template takes it."""
        for run in group.runs:
            for path in sorted(run.path.glob("video*/*")) + sorted(run.path.glob("*")):
                if path.suffix in _VIDEO_TYPES:
                    return self._embed_file(path, caption=f"{group.name}, seed {run.seed}")
        return None

    def _embed_file(self, path: Path, caption: str) -> dict[str, Any] | None:
        size = path.stat().st_size
        if size > self._bytes_left:
            most = MOST_VIDEO_BYTES // 2**20
            self._remarks.append(f"{path} was left out: the page holds {most} MB of video at most.")
            return None
        self._bytes_left -= size
        encoded = base64.b64encode(path.read_bytes()).decode()
        return {
            "caption": caption,
            "source": f"data:{_VIDEO_TYPES[path.suffix]};base64,{encoded}",
            "is_image": path.suffix == ".gif",
        }


def _template() -> Template:
    environment = Environment(
        loader=PackageLoader(__package__, "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        number=_number,
        percent=_percent,
        median=_median,
        duration=_duration,
        thousands="{:,.0f}".format,
    )
    environment.tests["rate"] = is_rate
    return environment.get_template("page.html")


def _number(value: Any) -> str:
    if value is None:
        return ""
    if not isinstance(value, float):
        return str(value)
    if math.isnan(value):
        return ""
    if abs(value) >= 100:
        return f"{value:,.1f}"
    return f"{value:.2f}" if abs(value) >= 1 else f"{value:.3g}"


def _percent(share: float | None) -> str:
    return "" if share is None else f"{share:.1%}".replace(".0%", "%")


def _median(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return median(known) if known else None


def _duration(seconds: float | None) -> str:
    if seconds is None:
        return ""
    return f"{seconds:.0f} s" if seconds < 600 else str(timedelta(seconds=round(seconds)))
