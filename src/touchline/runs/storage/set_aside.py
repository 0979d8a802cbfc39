"""Keeps what a resume is about to replace, in the run's folders `set_aside_<k>`."""

import logging
import os
import shutil
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from touchline.base.files import replacing
from touchline.runs.storage.run_folder import create_numbered

logger = logging.getLogger("touchline")


class SetAside:
    """The folder for one start of a run. It is made when it is first needed."""

    def __init__(self, run_folder: Path) -> None:
        self._run_folder = run_folder
        self._folder: Path | None = None

    def keep(self, paths: Iterable[Path], what: str) -> None:
        """Copy the files that exist, each to the place that it has in the run.

        `what` names them in the warning that says where they are.
        """
        paths = [path for path in paths if path.is_file()]
        if not paths:
            return
        if self._folder is None:
            self._folder = create_numbered(self._run_folder, "set_aside")
        copies = {path: self._folder / self._place_of(path) for path in paths}
        new = {path: copy for path, copy in copies.items() if not copy.exists()}
        for path, copy in new.items():
            copy.parent.mkdir(parents=True, exist_ok=True)
            _copy(path, copy)
        if new:
            logger.warning("%s is kept in %s.", what, self._folder)

    def _place_of(self, path: Path) -> Path:
        is_inside = path.is_relative_to(self._run_folder)
        return path.relative_to(self._run_folder) if is_inside else Path(path.name)


def _copy(path: Path, copy: Path) -> None:
    # These files are large and are never changed in place, so a second name is as good as a copy.
    if path.suffix == ".safetensors":
        with suppress(OSError):  # not every file system has hard links
            os.link(path, copy)
            return
    with replacing(copy) as draft:
        shutil.copyfile(path, draft)
