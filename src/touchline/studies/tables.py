"""CSV files in which text stays text."""

import csv
import io
from collections.abc import Iterable
from itertools import chain
from pathlib import Path
from typing import Any

from touchline.base.files import write_whole


def write_csv(path: Path, header: Iterable[str], rows: Iterable[Iterable[Any]]) -> None:
    text = io.StringIO()
    csv.writer(text).writerows(map(_never_a_formula, row) for row in chain([header], rows))
    write_whole(path, text.getvalue().encode())


def _never_a_formula(cell: Any) -> Any:
    return (
        f"'{cell}"
        if isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@"))
        else cell
    )
