"""TensorBoard's event files, under the Zoo's names."""

import math
import os
import time
from pathlib import Path
from typing import Any, BinaryIO

from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.record_writer import RecordWriter

from touchline.experiment.loop import Progress

_SUFFIX = ".touchline"  # tells our files from those of users' callbacks


class TensorBoardFiles:
    """A file for each start of the run, since a TensorBoard that is open never reads a file's past again."""

    def __init__(self, run_folder: Path, elsewhere: Path | None) -> None:
        self._run_folder, self._folder = run_folder.resolve(), elsewhere or run_folder
        self._sizes: dict[str, int] = {}  # of the earlier files
        self._file: BinaryIO | None = None

    def open(self) -> None:
        """Trims the earlier files to what the state knows of."""
        self._folder.mkdir(parents=True, exist_ok=True)
        for path in self._folder.glob(f"events.out.tfevents.*{_SUFFIX}"):
            if path.name in self._sizes:
                os.truncate(path, min(self._sizes[path.name], path.stat().st_size))
            else:
                path.unlink()
        self._name = f"events.out.tfevents.{int(time.time())}.{len(self._sizes):04}{_SUFFIX}"
        self._file = (self._folder / self._name).open("wb")
        self._records = RecordWriter(self._file)
        self._write(file_version="brain.Event:2")

    def update(self, progress: Progress) -> None:
        if progress.figures:
            figures = progress.figures.items()
            values = [Summary.Value(tag=tag, simple_value=value) for tag, value in figures if not math.isnan(value)]
            self._write(step=progress.steps, summary=Summary(value=values))

    def close(self) -> None:
        if self._file is not None:
            self._file.close()

    def state_dict(self) -> dict[str, Any]:
        assert self._file is not None
        os.fsync(self._file.fileno())
        is_elsewhere = self._folder.resolve() != self._run_folder
        return {"sizes": self._sizes | {self._name: self._file.tell()}, "owner": is_elsewhere and str(self._run_folder)}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._sizes = state["sizes"]
        # A copy of a run must leave the original's curves alone, so it takes its own into its folder.
        if state["owner"] != str(self._run_folder):
            for path in self._folder.glob(f"*{_SUFFIX}") if state["owner"] else ():
                (self._run_folder / path.name).write_bytes(path.read_bytes())
            self._folder = self._run_folder

    def _write(self, **content: Any) -> None:
        self._records.write(Event(wall_time=time.time(), **content).SerializeToString())
        self._records.flush()
