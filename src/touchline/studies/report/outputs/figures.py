"""Draw each chart once, and save it twice: as SVG for the page, and with a legend as a file."""

import io
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter, MaxNLocator, PercentFormatter

from touchline.runs.storage.run_folder import folder_name
from touchline.studies.history import History
from touchline.studies.report.comparison import EnvComparison
from touchline.studies.report.groups import Band, Group
from touchline.studies.report.metric import in_words, is_rate

# These are Paul Tol's colours, which people with colour blindness can tell apart.
COLOURS = (
    "#0077bb",
    "#ee7733",
    "#009988",
    "#cc3311",
    "#882255",
    "#33bbee",
    "#999933",
    "#ee3377",
    "#332288",
    "#777777",
)
_STYLE: Any = {
    "axes.edgecolor": "#9aa3ad",
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 10.5,
    "font.size": 9.5,
    "grid.color": "#e8ebef",
    "pdf.fonttype": 42,  # TrueType, as publishers refuse the Type 3 fonts of the default
    "svg.fonttype": "none",
    "text.parse_math": False,  # names may hold dollar signs
    "xtick.color": "#5b6570",
    "ytick.color": "#5b6570",
}
# Sizes are in inches.
_WIDTH = 11.0
_HEIGHT = 3.2
_LEGEND_ROW = 0.22
# The margins are fixed shares of the figure, as working them out takes longer than drawing.
_MARGINS = {"left": 0.055, "right": 0.985, "top": 0.9, "bottom": 0.15, "wspace": 0.2}
_MOST_MARKED_POINTS = 24
_LONGEST_STEM = 100


@dataclass(frozen=True)
class FigureFiles:
    """The folder that gets a file of each chart, and those files' format."""

    folder: Path
    format: str

    def path(self, stem: str, name: str) -> Path:
        """Return the file of one chart. `stem` must be unique, and `name` may be any text."""
        return self.folder / f"{stem}-{folder_name(name)[:_LONGEST_STEM]}.{self.format}"


class Panel(NamedTuple):
    """One plot of a chart: the kind of curve that it shows, its title, and the unit of x."""

    kind: str
    title: str
    unit: str = "steps"


REWARD_PANELS = (
    Panel("steps", "Training reward"),
    Panel("seconds", "Training reward", "seconds"),
    Panel("evaluation", "Evaluation reward"),
)


def info_panels(key: str) -> tuple[Panel, ...]:
    """Return the panels of one score other than the mean reward."""
    title = in_words(key)
    return Panel(f"rollout/{key}", f"Training {title}"), Panel(f"eval/{key}", f"Evaluation {title}")


def colours_by_env(comparisons: Sequence[EnvComparison]) -> dict[str, dict[str, str]]:
    """Choose colours by env and name. A name keeps its colour across envs, if there are enough."""
    names = {
        each.env: [group.name for group in each.groups[: len(COLOURS)]] for each in comparisons
    }
    everyone = sorted({name for on_env in names.values() for name in on_env})
    if len(everyone) <= len(COLOURS):
        names = dict.fromkeys(names, everyone)
    return {env: dict(zip(on_env, COLOURS, strict=False)) for env, on_env in names.items()}


def drawn_groups(comparison: EnvComparison, colours: Mapping[str, str]) -> dict[str, Group]:
    """Return the best groups of an env, by their colours."""
    return {colours[group.name]: group for group in comparison.groups[: len(COLOURS)]}


def draw_curves(
    groups: Mapping[str, Group], panels: tuple[Panel, ...], title: str, path: Path, lines: str
) -> str:
    """Draw the groups, which are given by their colours, into `path`, and return the chart as SVG.

    A panel without a line is left out. If all are, no file is written and the text is empty.
    """
    drawn = [panel for panel in panels if has_lines(groups, panel)]
    if not drawn:
        return ""
    with _figure(len(drawn)) as figure:
        for panel, axes in zip(drawn, figure.axes, strict=True):
            draw_panel(axes, groups, panel, lines)
        legend = {group.name: Line2D([], [], color=colour) for colour, group in groups.items()}
        return _save(figure, title, legend, path)


def draw_history(history: History, path: Path) -> str:
    """Draw the scores of a study's complete trials into `path`, and return the chart as SVG."""
    trials = sorted(history.ranked, key=lambda trial: trial.number)
    numbers = [trial.number for trial in trials]
    scores = np.array([trial.score for trial in trials], float)
    best_so_far = np.maximum.accumulate(scores)
    with _figure(1) as figure:
        axes = figure.axes[0]
        legend = {
            "trial": axes.plot(numbers, scores, "o", color=COLOURS[0], markersize=4.5)[0],
            "best so far": axes.step(numbers, best_so_far, where="post", color=COLOURS[1])[0],
        }
        if 0 in numbers:
            legend["starting settings"] = axes.axhline(
                scores[0], color=COLOURS[-1], linestyle="--", linewidth=1
            )
        axes.set(title=f"Score, as {history.best_by}", xlabel="trial")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        return _save(figure, history.name, legend, path)


def has_lines(groups: Mapping[str, Group], panel: Panel) -> bool:
    """Tell whether some group has more than one point for the panel."""
    bands = [group.bands.get(panel.kind) for group in groups.values()]
    return any(band is not None and len(band.x) > 1 for band in bands)


def draw_panel(axes: Any, groups: Mapping[str, Group], panel: Panel, lines: str) -> None:
    """Draw each group's line within its band. `lines` is "iqm" or "mean"."""
    for colour, group in groups.items():
        if panel.kind in group.bands:
            _draw_band(axes, group.bands[panel.kind], colour, lines)
    axes.set(title=panel.title, xlabel=panel.unit, xlim=(0, None))
    axes.locator_params(nbins=5)
    if is_rate(panel.kind):
        axes.set_ylim(-0.03, 1.03)
        axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    if panel.unit == "steps":
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
    else:
        axes.xaxis.set_major_formatter("{x:g}")


@contextmanager
def styled(changes: Mapping[str, Any]) -> Iterator[None]:
    """Give the figures that are drawn and saved meanwhile the report's look, with these changes."""
    with matplotlib.rc_context(_STYLE | changes), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def _draw_band(axes: Any, band: Band, colour: str, lines: str) -> None:
    line, low, high = band.y.iqm
    if lines == "mean":
        line = band.y.mean
        low, high = line - band.y.std, line + band.y.std
    marker = "o" if len(band.x) <= _MOST_MARKED_POINTS else None
    axes.fill_between(band.x, low, high, color=colour, alpha=0.16, linewidth=0)
    axes.plot(band.x, line, color=colour, linewidth=1.5, marker=marker, markersize=3)


@contextmanager
def _figure(n_panels: int) -> Iterator[Figure]:
    with styled({}):
        figure = Figure((_WIDTH, _HEIGHT))
        figure.subplots(1, n_panels, gridspec_kw=_MARGINS)
        for axes in figure.axes:
            axes.locator_params(nbins=5)
        yield figure


def _save(figure: Figure, title: str, legend: Mapping[str, Any], path: Path) -> str:
    """Return the bare figure as SVG, and write it with a title and a legend into `path`."""
    buffer = io.StringIO()
    no_metadata = dict.fromkeys(("Creator", "Date", "Format", "Type"))
    figure.savefig(buffer, format="svg", metadata=no_metadata)
    svg = buffer.getvalue()

    # The panels keep their size, while the figure grows below and above them.
    legend_rows = (len(legend) + 1) // 2
    below = _LEGEND_ROW * (legend_rows + 1)
    height = below + _HEIGHT + _LEGEND_ROW
    figure.set_figheight(height)
    for axes in figure.axes:
        box = axes.get_position()
        bottom = (below + box.y0 * _HEIGHT) / height
        axes.set_position((box.x0, bottom, box.width, box.height * _HEIGHT / height))
    figure.suptitle(title, x=_MARGINS["left"], ha="left", fontweight="bold")
    figure.legend(legend.values(), legend, loc="lower center", ncols=2, frameon=False)
    figure.savefig(path, dpi=150)
    return svg[svg.index("<svg") :]
