"""Fill the page's template with tables, charts and videos, so that it needs no other file."""

import base64
import math
from collections.abc import Iterable
from datetime import date, timedelta
from pathlib import Path
from statistics import median
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined, Template

from touchline import __version__
from touchline.studies.options import ReportOptions
from touchline.studies.report.comparison import EnvComparison
from touchline.studies.report.groups import Group
from touchline.studies.report.metric import REWARD, is_rate
from touchline.studies.report.outputs.content import Content
from touchline.studies.report.outputs.figures import (
    COLOURS,
    REWARD_PANELS,
    FigureFiles,
    colours_by_env,
    draw_curves,
    draw_history,
    drawn_groups,
    info_panels,
)

MOST_VIDEO_BYTES = 30 * 2**20
_VIDEO_TYPES = {".mp4": "video/mp4", ".gif": "image/gif"}


def render_page(content: Content, files: FigureFiles, options: ReportOptions) -> str:
    """Draw the charts, and return the page. A video that is left out adds a remark to `content`."""
    videos = _Videos(content.remarks)
    colours = colours_by_env(content.comparisons)
    sections = []
    for number, comparison in enumerate(content.comparisons, start=1):
        colour_of = colours[comparison.env]
        drawn = drawn_groups(comparison, colour_of)
        section = {
            "comparison": comparison,
            "colours": colour_of,
            "charts": _charts(comparison, number, drawn, files, options.lines),
            "videos": list(filter(None, map(videos.embed, drawn.values()))),
        }
        sections.append(section)
    studies = [
        (study, draw_history(study, files.path(f"tuning-{number}", study.name)))
        for number, study in enumerate(content.studies, start=1)
    ]
    return _template().render(
        title=options.title,
        options=options,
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
    comparison: EnvComparison, number: int, groups: dict[str, Group], files: FigureFiles, lines: str
) -> list[str]:
    """Draw an env's chosen metric, its rating and win rate, its rewards, and each other score."""
    env = comparison.env
    path = files.path(f"curves-{number}", env)
    charts = {REWARD: draw_curves(groups, REWARD_PANELS, env, path, lines)}
    for key_number, key in enumerate(comparison.info_keys, start=1):
        path = files.path(f"info-{number}-{key_number}", f"{env}-{key}")
        charts[key] = draw_curves(groups, info_panels(key), env, path, lines)
    first = ["rating", "win_rate"]
    if comparison.metric.name != REWARD:
        first.insert(0, comparison.metric.name)
    return [charts[key] for key in dict.fromkeys([*first, *charts]) if key in charts]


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
    if share is None or math.isnan(share):
        return ""
    return f"{share:.1%}".replace(".0%", "%")


def _median(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return median(known) if known else None


def _duration(seconds: float | None) -> str:
    if seconds is None:
        return ""
    return f"{seconds:.0f} s" if seconds < 600 else str(timedelta(seconds=round(seconds)))
