"""Keeps a run's record up to date with its resumes."""

import logging
from pathlib import Path
from typing import Any

from touchline.parts.ranks import current_ranks
from touchline.runs.spec import RunSpec, write_record

logger = logging.getLogger("touchline")


class Journal:
    """A run's notes, which list each resume and why it was not exact."""

    def __init__(self, spec: RunSpec, folder: Path, notes: dict[str, Any]) -> None:
        self.notes = notes
        self._spec = spec
        self._folder = folder
        self._writes = current_ranks().is_first

    @property
    def resumes(self) -> list[dict[str, Any]]:
        """Each resume's `steps`, whether it was `exact`, and the `reasons` if not."""
        return self.notes["resumes"]

    def write(self) -> None:
        """Write the run's record, unless that is another rank's task."""
        if self._writes:
            write_record(self._spec, self._folder, self.notes)

    def add_resume(self, steps: int, reasons: list[str]) -> None:
        """Record a resume, which is exact unless there are `reasons`."""
        self.resumes.append({"steps": steps, "exact": True, "reasons": []})
        self.doubt(reasons)
        self.write()

    def doubt(self, reasons: list[str]) -> None:
        """Record that the latest resume is not exact, if any of the reasons is new."""
        resume = self.resumes[-1]
        new = [reason for reason in dict.fromkeys(reasons) if reason not in resume["reasons"]]
        if new:
            if self._writes:
                logger.warning("This resume is not exact: %s.", "; ".join(new))
            resume["exact"] = False
            resume["reasons"] += new
            self.write()
