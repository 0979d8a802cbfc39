"""Each training episode as a row, in the Zoo's format."""

import csv
import io
import json
import os
import time
import zlib
from codecs import BOM_UTF8
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

from touchline.base.files import reading, sync, write_whole, writing
from touchline.envs.format.step_format import Episode
from touchline.runs.loop import Progress
from touchline.runs.storage.run_folder import FORMAT_VERSION
from touchline.runs.storage.set_aside import SetAside

_SECONDS_BETWEEN_FLUSHES = 1.0
_SUCCESS = "is_success"


class MonitorFiles:
    """`<env>.monitor.csv`, a row an episode. The files are not held open, as there may be thousands."""

    def __init__(
        self, folder: Path, env_name: str, n_envs: int, info_keys: tuple[str, ...] = ()
    ) -> None:
        self._paths = [folder / f"{env}.monitor.csv" for env in range(n_envs)]
        self._started = self._flushed = time.time()
        self._header = json.dumps(
            {"t_start": self._started, "env_id": env_name, "format_version": FORMAT_VERSION}
        )
        self._keys = [key for key in info_keys if key != _SUCCESS]
        self._has_success: bool | None = (
            _SUCCESS in info_keys or None
        )  # if that is open, the first episode tells
        self._rows: dict[int, list[list[Any]]] = defaultdict(list)
        self._sizes = [0] * n_envs  # of what has been written
        self._checksums: list[int | None] = [0] * n_envs
        self._unsynced: set[int] = set()
        self._earlier_seconds = 0.0  # before this start of the run

    def losses(self) -> list[str]:
        """Says which files do not hold the rows that they held at the checkpoint."""
        lost = [path for env, path in enumerate(self._paths) if self._recovered(env) is None]
        return [f"{path} has lost rows or was changed" for path in lost]

    def open(self, aside: SetAside | None = None) -> Self:
        """Brings each file back to the state, which for a new one is nothing but the header."""
        for env, path in enumerate(self._paths):
            found, content = self._content_of(env), self._recovered(env)
            if content is None:
                if aside is not None:
                    aside.keep([path], path.name)
                content = self._heading() + self._surviving_rows(found)
            if found.startswith(content):
                os.truncate(path, len(content))
            elif found:
                write_whole(path, content)
            else:
                self._begin_file(env, content)
            self._sizes[env], self._checksums[env] = len(content), zlib.crc32(content)
        return self

    def update(self, progress: Progress) -> None:
        self.record(progress.episodes)

    def record(self, episodes: list[Episode]) -> None:
        now = time.time()
        for episode in episodes:
            if self._has_success is None:
                self._has_success = episode.success is not None
                for env in range(len(self._paths)):
                    self._begin_file(env, self._heading())
            row = [round(episode.reward, 6), episode.length, round(now - self._started, 6)]
            extras = [(episode.extras or {})[key] for key in self._keys]
            self._rows[episode.env].append(
                [*row, *[bool(episode.success)] * self._has_success, *extras]
            )
        if now - self._flushed > _SECONDS_BETWEEN_FLUSHES:
            self._flush()

    def close(self) -> None:
        self._flush()

    def state_dict(self) -> dict[str, Any]:
        self._flush()
        while self._unsynced:
            path = self._paths[self._unsynced.pop()]
            with writing(path):
                sync(path)
        seconds = time.time() - self._started
        return {
            "sizes": list(self._sizes),
            "checksums": list(self._checksums),
            "header": self._header,
            "has_success": self._has_success,
            "seconds": seconds,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._sizes, self._header, self._has_success = (
            state["sizes"],
            state["header"],
            state["has_success"],
        )
        self._checksums = state.get("checksums", [None] * len(self._sizes))  # 0.1.0 kept none
        self._started = time.time() - state["seconds"]
        self._earlier_seconds = state["seconds"]

    def _heading(self) -> bytes:
        columns = [*"rlt", *[_SUCCESS] * bool(self._has_success), *self._keys]
        return f"#{self._header}\n".encode() + _as_csv([columns])

    def _content_of(self, env: int) -> bytes:
        with suppress(FileNotFoundError), reading(self._paths[env]):
            return self._paths[env].read_bytes()
        return b""

    def _recovered(self, env: int) -> bytes | None:
        """Returns the file's content at the checkpoint, if that can still be had."""
        size, heading = self._sizes[env], self._heading()
        if size <= len(heading):
            return heading
        found = self._content_of(env)
        # An editor may add a byte order mark, change the line ends, and drop the last one.
        unedited = found.removeprefix(BOM_UTF8).replace(b"\r\n", b"\n")
        for content in (found[:size], (unedited + b"\n")[:size]):
            is_same = self._checksums[env] in (None, zlib.crc32(content))
            if (
                is_same
                and len(content) == size
                and content.startswith(heading)
                and content.endswith(b"\n")
            ):
                return content
        return None

    def _surviving_rows(self, found: bytes) -> bytes:
        """Returns the whole rows from before the checkpoint. Later episodes will be played again."""
        text = found[: found.rfind(b"\n") + 1].decode(errors="replace")
        width = 3 + bool(self._has_success) + len(self._keys)
        rows = []
        with suppress(csv.Error):
            for row in csv.reader(io.StringIO(text, newline="")):
                with suppress(ValueError):
                    if len(row) == width and float(row[2]) <= self._earlier_seconds:
                        rows.append(row)
        return _as_csv(rows)

    def _begin_file(self, env: int, content: bytes) -> None:
        with writing(self._paths[env]):
            self._paths[env].write_bytes(content)
        self._sizes[env], self._checksums[env] = len(content), zlib.crc32(content)

    def _flush(self) -> None:
        self._flushed = time.time()
        while self._rows:
            env, rows = self._rows.popitem()
            content = _as_csv(rows)
            with writing(self._paths[env]), self._paths[env].open("ab") as file:
                file.write(content)
            self._sizes[env] += len(content)
            self._checksums[env] = zlib.crc32(content, self._checksums[env] or 0)
            self._unsynced.add(env)


def _as_csv(rows: Iterable[list[Any]]) -> bytes:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    return text.getvalue().encode()
