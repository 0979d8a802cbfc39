"""The report's scores as a LaTeX table, in which names stay text."""

import math
import re
from pathlib import Path

from touchline.base.files import write_whole
from touchline.studies.report.comparison import Ranking
from touchline.studies.report.outputs.content import Content

_OPENING = r"""% Scores over seeds: the interquartile mean with its 95% bootstrap interval,
% and the mean with the sample standard deviation. This needs \usepackage{booktabs}.
\begin{tabular}{lrrcr}
\toprule
 & Runs & IQM & 95\% interval & Mean $\pm$ SD \\"""
_CLOSING = "\\bottomrule\n\\end{tabular}\n"
_ESCAPES = {character: f"\\{character}" for character in "#$%&_{}"} | {
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    # LaTeX's default font has other glyphs in the places of these.
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': r"\texttt{\char34}",
    "'": r"\textquotesingle{}",
    "`": r"\textasciigrave{}",
    # At the start of a row, these would be read as arguments of the line break before it.
    "[": "{[}",
    "*": "{*}",
    "·": r"\textperiodcentered{}",
}
_SIGNIFICANT_DIGITS = 4
_MOST_DECIMALS = 10


def write_latex(content: Content, path: Path) -> None:
    """Write a `tabular` with a block for each env, and in it the groups from the best."""
    lines = [_OPENING]
    for env, ranking in content.rankings():
        heading = rf"\textbf{{{escaped(env)}}} ({escaped(ranking.column)})"
        lines += [r"\midrule", rf"\multicolumn{{5}}{{l}}{{{heading}}} \\", *_rows(ranking)]
    write_whole(path, "\n".join([*lines, _CLOSING]).encode(errors="replace"))


def escaped(text: str) -> str:
    """Return LaTeX that prints the text as it is, on one line."""
    printable = (character if character.isprintable() else " " for character in text)
    latex = "".join(_ESCAPES.get(character, character) for character in printable)
    return re.sub("-(?=-)", "-{}", latex)  # two hyphens would join into a dash


def _rows(ranking: Ranking) -> list[str]:
    decimals = _decimals(ranking)
    rows = []
    for name, summary in ranking.summaries.items():
        numbers = (*summary.iqm, summary.mean, summary.std)
        iqm, low, high, mean, std = (f"{number:z.{decimals}f}" for number in numbers)
        cells = [
            escaped(name),
            str(sum(map(len, ranking.strata[name]))),
            f"${iqm}$",
            "--" if math.isnan(summary.iqm.low) else f"$[{low}, {high}]$",
            f"${mean}$" if math.isnan(summary.std) else rf"${mean} \pm {std}$",
        ]
        rows.append(" & ".join(cells) + r" \\")
    return rows


def _decimals(ranking: Ranking) -> int:
    """Choose one number of decimals for an env's block, so that its digits line up."""
    sizes = [abs(summary.iqm.value) for summary in ranking.summaries.values()]
    largest = max(filter(math.isfinite, sizes), default=0) or 1
    whole_digits = math.floor(math.log10(largest)) + 1
    return min(max(_SIGNIFICANT_DIGITS - whole_digits, 0), _MOST_DECIMALS)
