"""Writes a run's metrics to TensorBoard's event files."""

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
from touchline.runs.progress import Progress
from touchline.runs.storage.set_aside import SetAside

_PREFIX = "events.out.tfevents."
_SUFFIX = ".touchline"  # tells our files from those of users' callbacks
# A record is its length, a checksum, its data and another checksum.
_LENGTH_BYTES = 8
_FRAME_BYTES = 16  # all but the data

logger = logging.getLogger("touchline")


class TensorBoardFiles:
    """Begins a file at each start of a run, as an open TensorBoard never rereads a file's past.

    Args:
        run_folder: where the files go, unless there is an `elsewhere`.
        elsewhere: the folder that `tensorboard_log` has given to the run.
        run_id: tells this run's files from those of others in the same folder.
    """

    def __init__(self, run_folder: Path, elsewhere: Path | None, run_id: str) -> None:
        self._run_folder = run_folder.resolve()
        self._folder = elsewhere.resolve() if elsewhere else self._run_folder
        self._owns_folder = True
        # With the folder in it, the mark also tells a run from a copy of it.
        mark = zlib.crc32(run_id.encode() + os.fsencode(self._run_folder))
        self._ending = f".{mark:08x}{_SUFFIX}"
        # These two describe what has been written to each file, by its name.
        self._sizes: dict[str, int] = {}
        self._checksums: dict[str, int] = {}
        self._name = ""  # of the file that is being written
        self._file: BinaryIO | None = None

    def own_files(self) -> list[Path]:
        """Return the run's event files, whether or not the checkpoint knows of them."""
        known = [self._source_of(name) for name in self._sizes]
        return [*known, *self._folder.glob(f"*{self._ending}")]

    def losses(self) -> list[str]:
        """Say which files do not hold what they held at the checkpoint."""
        lost = [name for name in self._sizes if self._recovered(name) is None]
        return [f"{self._source_of(name)} has lost curves or was changed" for name in lost]

    def open(self, aside: SetAside) -> None:
        """Bring the run's earlier files back to the loaded state, and begin a new one."""
        folder = self._folder_to_write()
        folder.mkdir(parents=True, exist_ok=True)
        for name in list(self._sizes):
            self._bring_back(name, folder, aside)
        self._folder = folder
        self._remove_unknown_files(aside)

        self._name = f"{_PREFIX}{int(time.time())}.{len(self._sizes):04}{self._ending}"
        self._note_content(self._name, b"")
        self._file = (folder / self._name).open("wb")
        self._write(file_version="brain.Event:2")

    def update(self, progress: Progress) -> None:
        """Write this step's metrics, if it has any. Those that are NaN are left out."""
        if progress.metrics:
            values = [
                Summary.Value(tag=tag, simple_value=value)
                for tag, value in progress.metrics.items()
                if not math.isnan(value)
            ]
            self._write(step=progress.steps, summary=Summary(value=values))

    def close(self) -> None:
        """Close the file that is being written."""
        if self._file is not None:
            with writing(self._folder / self._name):
                self._file.close()

    def state_dict(self) -> dict[str, Any]:
        """Bring every record to the disk, and return each file's size and checksum."""
        assert self._file is not None
        with writing(self._folder / self._name):
            os.fsync(self._file.fileno())
        is_elsewhere = self._folder != self._run_folder
        return {
            "sizes": dict(self._sizes),
            "checksums": dict(self._checksums),
            "owner": str(self._run_folder) if is_elsewhere else False,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Go on from what `state_dict` returned. The files change only in `open`."""
        self._sizes = state["sizes"]
        self._checksums = state.get("checksums", {})  # 0.1.0 kept none
        self._owns_folder = state["owner"] == str(self._run_folder)
        if not state["owner"]:
            self._folder = self._run_folder

    def _folder_to_write(self) -> Path:
        """Choose the run folder for a copy of a run, and for a run whose place another took."""
        if self._folder == self._run_folder or not self._owns_folder:
            return self._run_folder
        for path in self._folder.glob(f"*{_SUFFIX}"):
            if path.name not in self._sizes and not path.name.endswith(self._ending):
                message = "%s holds other curves, so this run's go into its own folder."
                logger.warning(message, self._folder)
                return self._run_folder
        return self._folder

    def _remove_unknown_files(self, aside: SetAside) -> None:
        """Remove the files that the state does not know of, whose curves would mix with ours."""
        for path in self._folder.glob(f"{_PREFIX}*{_SUFFIX}"):
            if path.name in self._sizes:
                continue
            if path.name.endswith(self._ending):
                path.unlink()  # it is from a start that reached no checkpoint
            elif self._folder == self._run_folder:
                aside.keep([path], path.name)
                path.unlink()

    def _source_of(self, name: str) -> Path:
        at_home = self._run_folder / name
        return at_home if at_home.exists() else self._folder / name

    def _content_of(self, name: str) -> bytes:
        path = self._source_of(name)
        with suppress(FileNotFoundError), reading(path):
            return path.read_bytes()
        return b""

    def _recovered(self, name: str) -> bytes | None:
        """Return the file's content at the checkpoint, if that can still be had."""
        found = self._content_of(name)
        size = self._sizes[name]
        unconverted = found.replace(b"\r\n", b"\n")  # a copy in text mode changes line ends
        for content in (found[:size], unconverted[:size]):
            is_same = self._checksums.get(name) in (None, zlib.crc32(content))
            if is_same and len(_whole_records(content)) == size:
                return content
        return None

    def _bring_back(self, name: str, folder: Path, aside: SetAside) -> None:
        """Leave in `folder` what the file held at the checkpoint, or as much as has survived."""
        source = self._source_of(name)
        target = folder / name
        found = self._content_of(name)
        content = self._recovered(name)
        if content is None:
            aside.keep([source], name)
            content = _whole_records(found[: self._sizes[name]])
        if source == target and found.startswith(content):
            if len(found) > len(content):
                os.truncate(target, len(content))
        elif content:
            write_whole(target, content)
        self._note_content(name, content)

    def _note_content(self, name: str, content: bytes) -> None:
        self._sizes[name] = len(content)
        self._checksums[name] = zlib.crc32(content)

    def _write(self, **fields: Any) -> None:
        assert self._file is not None
        event = Event(wall_time=time.time(), **fields)
        buffer = BytesIO()
        RecordWriter(buffer).write(event.SerializeToString())
        record = buffer.getvalue()
        with writing(self._folder / self._name):
            self._file.write(record)
            self._file.flush()
        self._sizes[self._name] += len(record)
        self._checksums[self._name] = zlib.crc32(record, self._checksums[self._name])


def _whole_records(content: bytes) -> bytes:
    """Return the content up to the first record that runs past its end."""
    end = 0
    while True:
        length = int.from_bytes(content[end : end + _LENGTH_BYTES], "little")
        if end + length + _FRAME_BYTES > len(content):
            return content[:end]
        end += length + _FRAME_BYTES
