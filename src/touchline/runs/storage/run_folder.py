"""Where runs live: `<log folder>/<algo>/<ENV>_<k>`, as in the Zoo."""

import json
import re
import uuid
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from filelock import FileLock, Timeout

from touchline.base.errors import InputError

if TYPE_CHECKING:
    from touchline.runs.spec import RunSpec

FORMAT_VERSION = 1  # of the summary, the monitor files and the evaluations


def folder_name(env_name: str) -> str:
    return re.sub(r"[^\w.-]", "-", env_name)


def numbered_runs(parent: Path, stem: str) -> dict[int, Path]:
    """The folders `<stem>_<k>` and `<stem>_<k>_<uuid>`, by k."""
    pattern = re.compile(rf"{re.escape(stem)}_(\d+)(_[0-9a-f-]{{36}})?")
    matches = ((pattern.fullmatch(path.name), path) for path in parent.glob("*"))
    return {int(match[1]): path for match, path in matches if match}


def create_numbered(parent: Path, stem: str, unique_suffix: bool = False) -> Path:
    """Make the next folder. Creating it is the claim, so runs that start together get one each."""
    try:
        parent.mkdir(parents=True, exist_ok=True)
        number = max(numbered_runs(parent, stem), default=0)
        while True:
            number += 1
            path = parent / f"{stem}_{number}{f'_{uuid.uuid4()}' if unique_suffix else ''}"
            try:
                path.mkdir()
            except FileExistsError:
                continue
            return path
    except OSError as error:
        raise InputError(f"Cannot make a folder in {parent}: {error.strerror}.") from error


def create_for(spec: "RunSpec") -> Path:
    return create_numbered(
        spec.options.log_folder / spec.algo, folder_name(spec.recipe().name), spec.options.uuid
    )


class RunFolder:
    """A run's folder, which no other process can write while this is open. A killed process lets go of it."""

    def __init__(self, path: Path, patience: float = 0) -> None:
        self.path, self._lock = path, FileLock(path / ".lock", thread_local=False)
        try:
            self._lock.acquire(timeout=patience)
        except Timeout:
            raise InputError(f"Another process is writing to {path}.") from None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._lock.release()


def runs_below(folder: Path) -> str:
    """A sentence for someone who has named a folder too high up, with a leading space; else empty."""
    if (folder / "study.json").exists():
        return " It is a study: its runs are in trial_<N>, and the same `touchline tune` goes on with it."
    marks = (
        mark
        for depth in ("*", "*/*")
        for name in ("config.yml", "*.zip")
        for mark in folder.glob(f"{depth}/{name}")
    )
    nearest = min(
        (mark.parent for mark in marks), key=lambda run: (len(run.parts), run), default=None
    )
    return "" if nearest is None else f" Name a run inside it, such as {nearest}."


def read_summary(folder: Path) -> dict[str, Any]:
    """Empty if there is none to be read, or if its figures are not numbers."""
    try:
        summary = dict(json.loads((folder / "summary.json").read_bytes()))
    except (OSError, ValueError, TypeError, RecursionError):
        return {}
    figures = (summary.get(key, 0) for key in ("steps", "wall_seconds"))
    return summary if all(isinstance(figure, int | float) for figure in figures) else {}


def find_run(log_folder: Path, algo: str, env_name: str, exp_id: int) -> Path:
    """By the Zoo's `--exp-id`: 0 is the latest run, and -1 the algorithm's folder itself."""
    parent = log_folder / algo
    if exp_id < 0:
        return parent
    runs = numbered_runs(parent, folder_name(env_name))
    number = exp_id or max(runs, default=0)
    if number not in runs:
        raise InputError(f"{parent} holds no run {f'{exp_id} ' if exp_id else ''}of {env_name}.")
    return runs[number]
