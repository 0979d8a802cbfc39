"""TensorBoard's event files, under the Zoo's names."""

import logging
import math
import os
import time
import zlib
from contextlib import suppress
from io import BytesIO
from pathlib import Path
from typing import Any, BinaryIO

from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.record_writer import RecordWriter

from touchline.base.files import reading, write_whole, writing
from touchline.runs.loop import Progress
from touchline.runs.storage.set_aside import SetAside

_SUFFIX = ".touchline"  # tells our files from those of users' callbacks
_LENGTH_BYTES, _FRAME_BYTES = 8, 16  # a record is its length, a checksum, its data and a checksum

logger = logging.getLogger("touchline")


class TensorBoardFiles:
    """A file for each start of the run, as an open TensorBoard never reads a file's past again."""

    def __init__(self, run_folder: Path, elsewhere: Path | None, run_id: str) -> None:
        self._run_folder = run_folder.resolve()
        self._folder = elsewhere.resolve() if elsewhere else self._run_folder
        # Marks the files of this run, and not of a copy of it.
        mark = zlib.crc32(run_id.encode() + os.fsencode(self._run_folder))
        self._ending = f".{mark:08x}{_SUFFIX}"
        self._sizes: dict[str, int] = {}
        self._checksums: dict[str, int] = {}
        self._is_owner = True  # of the folder that it was given
        self._file: BinaryIO | None = None

    def own_files(self) -> list[Path]:
        known = [self._source_of(name) for name in self._sizes]
        return [*known, *self._folder.glob(f"*{self._ending}")]

    def losses(self) -> list[str]:
        """Says which files do not hold what they held at the checkpoint."""
        lost = [name for name in self._sizes if self._recovered(name) is None]
        return [f"{self._source_of(name)} has lost curves or was changed" for name in lost]

    def open(self, aside: SetAside) -> None:
        """Brings the run's earlier files back to what the state knows of, and begins a new one."""
        folder = self._folder_to_write()
        folder.mkdir(parents=True, exist_ok=True)
        for name in list(self._sizes):
            self._bring_back(name, folder, aside)
        self._folder = folder
        for path in folder.glob(f"events.out.tfevents.*{_SUFFIX}"):
            if path.name in self._sizes:
                continue
            if path.name.endswith(self._ending):
                path.unlink()  # from a start that reached no checkpoint
            elif folder == self._run_folder:
                aside.keep([path], path.name)
                path.unlink()
        self._name = f"events.out.tfevents.{int(time.time())}.{len(self._sizes):04}{self._ending}"
        self._sizes[self._name] = self._checksums[self._name] = 0
        self._file = (folder / self._name).open("wb")
        self._write(file_version="brain.Event:2")

    def update(self, progress: Progress) -> None:
        if progress.figures:
            values = [
                Summary.Value(tag=tag, simple_value=value)
                for tag, value in progress.figures.items()
                if not math.isnan(value)
            ]
            self._write(step=progress.steps, summary=Summary(value=values))

    def close(self) -> None:
        if self._file is not None:
            with writing(self._folder / self._name):
                self._file.close()

    def state_dict(self) -> dict[str, Any]:
        assert self._file is not None
        with writing(self._folder / self._name):
            os.fsync(self._file.fileno())
        return {
            "sizes": dict(self._sizes),
            "checksums": dict(self._checksums),
            "owner": self._folder != self._run_folder and str(self._run_folder),
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._sizes, self._checksums = state["sizes"], state.get("checksums", {})
        self._is_owner = state["owner"] == str(self._run_folder)
        if not state["owner"]:
            self._folder = self._run_folder

    def _folder_to_write(self) -> Path:
        """A copy of a run, and a run whose folder another has taken, keep their curves at home."""
        if self._folder == self._run_folder or not self._is_owner:
            return self._run_folder
        for path in self._folder.glob(f"*{_SUFFIX}"):
            if path.name not in self._sizes and not path.name.endswith(self._ending):
                message = "%s holds other curves, so this run's go into its own folder."
                logger.warning(message, self._folder)
                return self._run_folder
        return self._folder

    def _source_of(self, name: str) -> Path:
        at_home = self._run_folder / name
        return at_home if at_home.exists() else self._folder / name

    def _content_of(self, name: str) -> bytes:
        path = self._source_of(name)
        with suppress(FileNotFoundError), reading(path):
            return path.read_bytes()
        return b""

    def _recovered(self, name: str) -> bytes | None:
        """Returns the file's content at the checkpoint, if that can still be had."""
        found, size = self._content_of(name), self._sizes[name]
        for content in (found[:size], found.replace(b"\r\n", b"\n")[:size]):
            is_same = self._checksums.get(name) in (None, zlib.crc32(content))  # 0.1.0 kept none
            if is_same and len(_whole_records(content)) == size:
                return content
        return None

    def _bring_back(self, name: str, folder: Path, aside: SetAside) -> None:
        found, content, path = self._content_of(name), self._recovered(name), folder / name
        if content is None:
            aside.keep([self._source_of(name)], name)
            content = _whole_records(found[: self._sizes[name]])
        if self._source_of(name) == path and found.startswith(content):
            if len(found) > len(content):
                os.truncate(path, len(content))
        elif content:
            write_whole(path, content)
        self._sizes[name], self._checksums[name] = len(content), zlib.crc32(content)

    def _write(self, **content: Any) -> None:
        assert self._file is not None
        record = BytesIO()
        RecordWriter(record).write(Event(wall_time=time.time(), **content).SerializeToString())
        with writing(self._folder / self._name):
            self._file.write(record.getvalue())
            self._file.flush()
        self._sizes[self._name] += record.tell()
        self._checksums[self._name] = zlib.crc32(record.getvalue(), self._checksums[self._name])


def _whole_records(content: bytes) -> bytes:
    """Returns the content up to the first record that runs past its end."""
    end = 0
    while True:
        length = int.from_bytes(content[end : end + _LENGTH_BYTES], "little")
        if end + length + _FRAME_BYTES > len(content):
            return content[:end]
        end += length + _FRAME_BYTES
