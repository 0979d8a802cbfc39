"""Writes each training episode as a row, in the Zoo's format."""

import csv
import io
import json
import os
import time
import zlib
from codecs import BOM_UTF8
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Self

from touchline.base.files import reading, sync, write_whole, writing
from touchline.envs.format.step_format import Episode
from touchline.runs.progress import Progress
from touchline.runs.storage.run_folder import FORMAT_VERSION
from touchline.runs.storage.set_aside import SetAside

_SECONDS_BETWEEN_FLUSHES = 1.0
_SCORE_COLUMNS = ("r", "l", "t")  # the return, the length, and the seconds since the start
_SUCCESS = "is_success"


class MonitorFiles:
    """Keeps a file `<env>.monitor.csv` for each env. None is held open, as there may be thousands.

    Args:
        folder: where the files go.
        env_name: for their headers.
        n_envs: the number of files.
        info_keys: the entries of an episode's `extras` that get a column.
        logged_keys: the entries of its `logged` that get one, which is blank where it lacks them.
        sides: a team's. If there are several, each has a column for its return and for its wins.
    """

    def __init__(
        self,
        folder: Path,
        env_name: str,
        n_envs: int,
        info_keys: Sequence[str] = (),
        logged_keys: Sequence[str] = (),
        sides: Sequence[str] = (),
    ) -> None:
        self._paths = [folder / f"{env}.monitor.csv" for env in range(n_envs)]
        self._started = time.time()
        self._flushed = self._started
        self._earlier_seconds = 0.0  # before this start of the run
        self._header = json.dumps(
            {"t_start": self._started, "env_id": env_name, "format_version": FORMAT_VERSION}
        )
        self._info_keys = [key for key in info_keys if key != _SUCCESS]
        self._logged_keys = [key for key in logged_keys if key not in (_SUCCESS, *info_keys)]
        self._sides = list(sides) if len(sides) > 1 else []
        # While this is None, the first episode will tell.
        self._has_success: bool | None = True if _SUCCESS in info_keys else None
        self._unwritten: dict[int, list[list[Any]]] = defaultdict(list)  # rows, by env
        self._unsynced: set[int] = set()
        # These two describe what has been written to each file.
        self._sizes = [0] * n_envs
        self._checksums: list[int | None] = [0] * n_envs

    def losses(self) -> list[str]:
        """Say which files do not hold the rows that they held at the checkpoint."""
        lost = [path for env, path in enumerate(self._paths) if self._recovered(env) is None]
        return [f"{path} has lost rows or was changed" for path in lost]

    def open(self, aside: SetAside | None = None) -> Self:
        """Bring each file back to the loaded state, or in a new run write its heading."""
        for env, path in enumerate(self._paths):
            found = self._content_of(env)
            content = self._recovered(env)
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
            self._note_content(env, content)
        return self

    def update(self, progress: Progress) -> None:
        """Record the episodes that this step has ended."""
        self.record(progress.episodes)

    def record(self, episodes: list[Episode]) -> None:
        """Add a row for each episode. Rows are written about once a second."""
        now = time.time()
        for episode in episodes:
            if self._has_success is None:
                self._has_success = episode.success is not None
                for env in range(len(self._paths)):
                    self._begin_file(env, self._heading())
            self._unwritten[episode.env].append(self._row(episode, now - self._started))
        if now - self._flushed > _SECONDS_BETWEEN_FLUSHES:
            self._flush()

    def close(self) -> None:
        """Write the rows that are waiting."""
        self._flush()

    def state_dict(self) -> dict[str, Any]:
        """Bring every row to the disk, and return each file's size and checksum."""
        self._flush()
        while self._unsynced:
            path = self._paths[self._unsynced.pop()]
            with writing(path):
                sync(path)
        return {
            "sizes": list(self._sizes),
            "checksums": list(self._checksums),
            "header": self._header,
            "has_success": self._has_success,
            "sides": self._sides,
            "seconds": time.time() - self._started,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Go on from what `state_dict` returned. The files change only in `open`."""
        self._sizes = state["sizes"]
        self._checksums = state.get("checksums", [None] * len(self._sizes))  # 0.1.0 kept none
        self._header = state["header"]
        self._has_success = state["has_success"]
        self._sides = state.get("sides", [])  # the files of 0.1.0 have no such columns
        self._started = time.time() - state["seconds"]
        self._earlier_seconds = state["seconds"]

    def _columns(self) -> list[str]:
        success = [_SUCCESS] if self._has_success else []
        of_sides = [f"{column}/{side}" for side in self._sides for column in ("r", _SUCCESS)]
        return [*_SCORE_COLUMNS, *success, *self._info_keys, *self._logged_keys, *of_sides]

    def _row(self, episode: Episode, seconds: float) -> list[Any]:
        row: list[Any] = [round(episode.reward, 6), episode.length, round(seconds, 6)]
        if self._has_success:
            row.append(bool(episode.success))
        extras = episode.extras or {}
        logged = episode.logged or {}
        row += [extras[key] for key in self._info_keys]
        row += [logged.get(key, "") for key in self._logged_keys]
        returns = episode.by_side or {}
        for side in self._sides:
            row.append(round(returns[side], 6) if side in returns else "")
            row.append("" if episode.wins is None else episode.was_won_by(side))
        return row

    def _heading(self) -> bytes:
        return f"#{self._header}\n".encode() + _as_csv([self._columns()])

    def _content_of(self, env: int) -> bytes:
        with suppress(FileNotFoundError), reading(self._paths[env]):
            return self._paths[env].read_bytes()
        return b""

    def _recovered(self, env: int) -> bytes | None:
        """Return the file's content at the checkpoint, if that can still be had."""
        size = self._sizes[env]
        heading = self._heading()
        if size <= len(heading):
            return heading
        found = self._content_of(env)
        # An editor may add a byte order mark, change the line ends, and drop the last one.
        unedited = found.removeprefix(BOM_UTF8).replace(b"\r\n", b"\n") + b"\n"
        for content in (found[:size], unedited[:size]):
            is_same = self._checksums[env] in (None, zlib.crc32(content))
            is_whole = content.startswith(heading) and content.endswith(b"\n")
            if is_same and is_whole and len(content) == size:
                return content
        return None

    def _surviving_rows(self, found: bytes) -> bytes:
        """Return the whole rows from before the checkpoint. Later episodes will be played again."""
        whole_lines = found[: found.rfind(b"\n") + 1].decode(errors="replace")
        width = len(self._columns())
        time_column = _SCORE_COLUMNS.index("t")
        rows = []
        with suppress(csv.Error):
            for row in csv.reader(io.StringIO(whole_lines, newline="")):
                with suppress(ValueError):
                    if len(row) == width and float(row[time_column]) <= self._earlier_seconds:
                        rows.append(row)
        return _as_csv(rows)

    def _begin_file(self, env: int, content: bytes) -> None:
        with writing(self._paths[env]):
            self._paths[env].write_bytes(content)
        self._note_content(env, content)

    def _note_content(self, env: int, content: bytes) -> None:
        self._sizes[env] = len(content)
        self._checksums[env] = zlib.crc32(content)

    def _flush(self) -> None:
        self._flushed = time.time()
        while self._unwritten:
            env, rows = self._unwritten.popitem()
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
