"""The notes with which a new run's record begins."""

from typing import Any

from touchline.runs.observers.group import Observers
from touchline.runs.spec import RunSpec


def first_notes(spec: RunSpec) -> dict[str, Any]:
    """Return the notes of a run that has not begun. With `-tb`, this claims a folder there."""
    return {"resumes": [], **Observers.prepare(spec)}
