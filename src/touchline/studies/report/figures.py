"""The charts. Each is drawn once, for the page as SVG, and then with its legend into a file."""

import io
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter, MaxNLocator

from touchline.studies.history import History
from touchline.studies.report.comparison import Group

# Paul Tol's, which people with colour blindness can tell apart.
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
_PANELS = {
    "steps": ("Training reward", "steps"),
    "seconds": ("Training reward", "seconds"),
    "evaluation": ("Evaluation reward", "steps"),
}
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
    "svg.fonttype": "none",
    "text.parse_math": False,  # names may hold dollar signs
    "xtick.color": "#5b6570",
    "ytick.color": "#5b6570",
}
_WIDTH, _HEIGHT, _LEGEND_ROW = 11.0, 3.2, 0.22  # in inches
_BOTTOM, _TOP = 0.15, 0.9  # of the panels, as shares of that height


def draw_curves(groups: Mapping[str, Group], title: str, path: Path) -> str:
    """`groups` are by their colours."""
    kinds = [
        kind
        for kind in _PANELS
        if any(len(g.bands[kind][0]) > 1 for g in groups.values() if kind in g.bands)
    ]
    if not kinds:
        return ""
    with _figure(len(kinds)) as (figure, panels):
        for kind, axes in zip(kinds, panels, strict=True):
            for colour, group in groups.items():
                if kind in group.bands:
                    x, band = group.bands[kind]
                    axes.fill_between(x, band.low, band.high, color=colour, alpha=0.16, linewidth=0)
                    axes.plot(
                        x,
                        band.value,
                        color=colour,
                        linewidth=1.5,
                        marker="o" if len(x) < 25 else None,
                        ms=3,
                    )
            axes.set(title=_PANELS[kind][0], xlabel=_PANELS[kind][1], xlim=(0, None))
            axes.xaxis.set(major_formatter=EngFormatter(sep="") if kind != "seconds" else "{x:g}")
        lines = {group.name: Line2D([], [], color=colour) for colour, group in groups.items()}
        return _saved(figure, title, lines, path)


def draw_history(history: History, path: Path) -> str:
    ranked = sorted(history.ranked, key=lambda trial: trial.number)
    numbers, scores = (
        [trial.number for trial in ranked],
        np.array([trial.score for trial in ranked], float),
    )
    with _figure(1) as (figure, (axes,)):
        lines = {
            "trial": axes.plot(numbers, scores, "o", color=COLOURS[0], markersize=4.5)[0],
            "best so far": axes.step(
                numbers, np.maximum.accumulate(scores), where="post", color=COLOURS[1]
            )[0],
        }
        if numbers[:1] == [0]:
            lines["starting settings"] = axes.axhline(
                scores[0], color=COLOURS[-1], linestyle="--", linewidth=1
            )
        axes.set(title="Score", xlabel="trial")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        return _saved(figure, history.name, lines, path)


@contextmanager
def _figure(panels: int) -> Iterator[tuple[Figure, Any]]:
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = Figure((_WIDTH, _HEIGHT))
        # Fixed margins, as working them out takes longer than drawing.
        margins = {"left": 0.055, "right": 0.985, "top": _TOP, "bottom": _BOTTOM, "wspace": 0.2}
        all_axes = figure.subplots(1, panels, squeeze=False, gridspec_kw=margins)[0]
        for axes in all_axes:
            axes.locator_params(nbins=5)
        yield figure, all_axes


def _saved(figure: Figure, title: str, lines: Mapping[str, Any], path: Path) -> str:
    svg = io.StringIO()
    figure.savefig(svg, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    below = _LEGEND_ROW * ((len(lines) + 1) // 2 + 1)
    height = _HEIGHT + below + _LEGEND_ROW
    figure.set_figheight(height)
    for axes in figure.axes:
        left, _, width, _ = axes.get_position().bounds
        axes.set_position(
            (left, (below + _BOTTOM * _HEIGHT) / height, width, (_TOP - _BOTTOM) * _HEIGHT / height)
        )
    figure.suptitle(title, x=0.055, ha="left", fontweight="bold")
    figure.legend(lines.values(), lines, loc="lower center", ncols=2, frameon=False)
    figure.savefig(path, dpi=150)
    return svg.getvalue()[svg.getvalue().index("<svg") :]
