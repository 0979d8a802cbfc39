"""What `train` and `resume` return."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from touchline.models.model import Model


@dataclass(frozen=True)
class Run:
    """A run that has ended: its folder, its final model, and the content of its `summary.json`."""

    path: Path
    model: "Model"
    summary: dict[str, Any]

    def __fspath__(self) -> str:
        """Stand for the run's folder, so that `load`, `resume` and `trained_agent` take a run."""
        return os.fspath(self.path)
