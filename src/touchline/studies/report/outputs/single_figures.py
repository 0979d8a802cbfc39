"""Each plot as a file of its own, at the size at which a paper prints it."""

import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import PercentFormatter

from touchline.studies.options import ReportOptions
from touchline.studies.report.comparison import Ranking
from touchline.studies.report.groups import Group
from touchline.studies.report.metric import is_rate
from touchline.studies.report.outputs.content import ALL_ENVS, Content
from touchline.studies.report.outputs.figures import (
    COLOURS,
    REWARD_PANELS,
    FigureFiles,
    Panel,
    colours_by_env,
    draw_panel,
    drawn_groups,
    has_lines,
    info_panels,
    styled,
)

_PRINT_STYLE = {"font.size": 8, "axes.titlesize": 8, "axes.titleweight": "bold"}
_DOTS_AN_INCH = 300
# Sizes are in inches.
_HEIGHT_FOR_WIDTH = 0.68
_ROW = 0.17
_CHARACTER = 0.062
_LEGEND_KEY = 0.5
_ROUND_THE_ROWS = 0.75


def write_single_figures(content: Content, files: FigureFiles, options: ReportOptions) -> None:
    """Write each env's curves and its scores, and the scores across envs, one plot a file."""
    files.folder.mkdir(exist_ok=True)
    colours = colours_by_env(content.comparisons)
    for number, comparison in enumerate(content.comparisons, start=1):
        env = comparison.env
        groups = drawn_groups(comparison, colours[env])
        panels = [*REWARD_PANELS]
        panels += [panel for key in comparison.info_keys for panel in info_panels(key)]
        for place, panel in enumerate(panels, start=1):
            if has_lines(groups, panel):
                path = files.path(f"{number}-{place}", f"{env}-{panel.kind}")
                _draw_curves(groups, panel, env, path, options)
        if comparison.ranking.strata:
            path = files.path(f"{number}-scores", env)
            _draw_scores(comparison.ranking, colours[env], env, path, options.figure_width)
    if content.overall:
        first_colours = colours[content.comparisons[0].env]
        path = files.path("all", "scores")
        _draw_scores(content.overall, first_colours, ALL_ENVS, path, options.figure_width)


def _draw_curves(
    groups: Mapping[str, Group], panel: Panel, env: str, path: Path, options: ReportOptions
) -> None:
    width = options.figure_width
    shown = {colour: group for colour, group in groups.items() if panel.kind in group.bands}
    names = [group.name for group in shown.values()]
    widest = _LEGEND_KEY + _CHARACTER * max(map(len, names))
    columns = max(int(width / widest), 1)
    height = width * _HEIGHT_FOR_WIDTH + _ROW * math.ceil(len(names) / columns)
    with _one_plot(width, height, path) as axes:
        draw_panel(axes, shown, panel, options.lines)
        axes.set(title=env, ylabel=panel.title, xlabel=panel.unit.capitalize())
        keys = [Line2D([], [], color=colour) for colour in shown]
        axes.figure.legend(keys, names, loc="outside lower center", ncols=columns, frameon=False)


def _draw_scores(
    ranking: Ranking, colours: Mapping[str, str], env: str, path: Path, width: float
) -> None:
    """Draw each group's interquartile mean within its interval, with the best at the top."""
    names = ranking.paired
    with _one_plot(width, _ROUND_THE_ROWS + 2 * _ROW * len(names), path) as axes:
        for row, name in enumerate(names):
            iqm = ranking.summaries[name].iqm
            colour = colours.get(name, COLOURS[-1])
            axes.plot([iqm.low, iqm.high], [row, row], color=colour, linewidth=6, alpha=0.3)
            axes.plot(iqm.value, row, "o", color=colour, markersize=4.5)
            # A name goes above its bar, since a long one beside it would leave the bars no room.
            axes.text(0.02, row - 0.22, name, transform=axes.get_yaxis_transform(), in_layout=False)
        axes.set_yticks([])
        axes.set(title=env, xlabel=f"IQM of {ranking.column}", ylim=(len(names) - 0.6, -0.7))
        axes.locator_params(axis="x", nbins=4)
        if is_rate(ranking.column):
            axes.xaxis.set_major_formatter(PercentFormatter(1))


@contextmanager
def _one_plot(width: float, height: float, path: Path) -> Iterator[Any]:
    with styled(_PRINT_STYLE | {"lines.solid_capstyle": "butt"}):
        figure = Figure((width, height), layout="constrained")
        yield figure.subplots()
        figure.savefig(path, dpi=_DOTS_AN_INCH)
