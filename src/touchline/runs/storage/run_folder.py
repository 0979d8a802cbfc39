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
SUMMARY = "summary.json"


def folder_name(env_name: str) -> str:
    """Return the name with a dash for each character that a folder's name should not have."""
    return re.sub(r"[^\w.-]", "-", env_name)


def numbered_runs(parent: Path, stem: str) -> dict[int, Path]:
    """Return the folders `<stem>_<k>` and `<stem>_<k>_<uuid>`, by k."""
    pattern = re.compile(rf"{re.escape(stem)}_(\d+)(_[0-9a-f-]{{36}})?")
    runs = {}
    for path in parent.glob("*"):
        if match := pattern.fullmatch(path.name):
            runs[int(match[1])] = path
    return runs


def create_numbered(parent: Path, stem: str, unique_suffix: bool = False) -> Path:
    """Make the next folder. Creating it is the claim, so runs that start together get one each."""
    try:
        parent.mkdir(parents=True, exist_ok=True)
        number = max(numbered_runs(parent, stem), default=0)
        while True:
            number += 1
            suffix = f"_{uuid.uuid4()}" if unique_suffix else ""
            path = parent / f"{stem}_{number}{suffix}"
            try:
                path.mkdir()
            except FileExistsError:
                continue
            return path
    except OSError as error:
        raise InputError(f"Cannot make a folder in {parent}: {error.strerror}.") from error


def create_for(spec: "RunSpec") -> Path:
    """Make the folder of a new run."""
    parent = spec.options.log_folder / spec.label
    return create_numbered(parent, folder_name(spec.recipe().name), spec.options.uuid)


class RunFolder:
    """A run's folder, which no other process can write while this is open.

    A killed process lets go of it. `patience` is the seconds to wait for another to do so. A rank
    after the first has only its own folder `locked`.
    """

    def __init__(self, path: Path, patience: float = 0, locked: Path | None = None) -> None:
        self.path = path
        self._lock = FileLock((locked or path) / ".lock", thread_local=False)
        try:
            self._lock.acquire(timeout=patience)
        except Timeout:
            raise InputError(f"Another process is writing to {path}.") from None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._lock.release()


def read_summary(folder: Path) -> dict[str, Any]:
    """Return a run's summary, or an empty dict if that is missing or damaged."""
    try:
        summary = dict(json.loads((folder / SUMMARY).read_bytes()))
    except (OSError, ValueError, TypeError, RecursionError):
        return {}
    numbers = (summary.get(key, 0) for key in ("steps", "wall_seconds"))
    return summary if all(isinstance(number, int | float) for number in numbers) else {}


def find_run(log_folder: Path, algo: str, env_name: str, exp_id: int) -> Path:
    """Find a run by the Zoo's `--exp-id`: 0 is the latest, and -1 the algorithm's folder itself."""
    parent = log_folder / algo
    if exp_id < 0:
        return parent
    runs = numbered_runs(parent, folder_name(env_name))
    number = exp_id or max(runs, default=0)
    if number not in runs:
        which = f"run {exp_id}" if exp_id else "run"
        raise InputError(f"{parent} holds no {which} of {env_name}.")
    return runs[number]


def score_in(summary: dict[str, Any]) -> float | None:
    """Return the score of a run's last evaluation, as its `best_by` names it, if it has one."""
    if "score" in summary:
        return summary["score"]["value"]
    return (summary.get("last_evaluation") or {}).get("mean_reward")  # as in 0.1.0
