"""Write CSV files in which text stays text."""

import csv
import io
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from touchline.base.files import write_whole

_STARTS_OF_A_FORMULA = ("=", "+", "-", "@")


def write_csv(path: Path, header: Iterable[str], rows: Iterable[Iterable[Any]]) -> None:
    """Write a table, with an apostrophe before any text that a spreadsheet would evaluate."""
    text = io.StringIO()
    writer = csv.writer(text)
    for row in (header, *rows):
        writer.writerow(map(_never_a_formula, row))
    write_whole(path, text.getvalue().encode())


def _never_a_formula(cell: Any) -> Any:
    if isinstance(cell, str) and cell.lstrip().startswith(_STARTS_OF_A_FORMULA):
        return f"'{cell}"
    return cell
