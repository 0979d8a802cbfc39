"""Reads `run.json`, the record from which a run is made again, and checks its shape."""

import json
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError

from touchline.base.errors import InputError
from touchline.base.files import reading
from touchline.models.locating import runs_below

FORMAT_VERSION = 1
RECORD = "run.json"
CONFIG = "config.yml"  # the settings again, as a file that `--conf-file` takes


class _Shape(BaseModel):
    """Lists the keys that must be there. Others may be there too."""

    model_config = ConfigDict(strict=True, defer_build=True)


class _Versioned(_Shape):
    format_version: int


class _Env(_Shape):
    id: str | None
    factory: str | None


class _Record(_Shape):
    algo: str
    env: _Env
    eval_env: _Env | None = None
    seed: int
    trained_agent: str | None
    settings: dict[str, Any]
    origin: str
    options: dict[str, Any]


class _Resume(_Shape):
    steps: int
    exact: bool
    reasons: list[str]


class _Tracker(_Shape):
    id: str
    name: str


class _Notes(_Shape):
    resumes: list[_Resume]
    curves: str | None
    tracker: _Tracker
    objects: dict[str, Any] = {}  # 0.1.0 recorded none


class _WithNotes(_Shape):
    notes: _Notes


def read_record(folder: Path) -> dict[str, Any]:
    """Return a run's record. Its notes are not checked, as only training needs them."""
    path = folder / RECORD
    if not folder.is_dir():
        raise InputError(f"There is no run folder at {folder}.")
    try:
        with reading(path):
            content = path.read_bytes()
    except FileNotFoundError:
        advice = runs_below(folder) or " `touchline train -i` starts a new run from its model."
        raise InputError(
            f"{folder} has no {RECORD}, and so is no run that can be resumed.{advice}"
        ) from None
    try:
        record = json.loads(content)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is damaged: {error!r}") from error
    _require(_Versioned, record, path)
    if record["format_version"] != FORMAT_VERSION:
        raise InputError(
            f"{path} is in format {record['format_version']}. "
            f"This version reads format {FORMAT_VERSION}: upgrade it."
        )
    _require(_Record, record, path)
    return record


def read_notes(folder: Path) -> dict[str, Any]:
    """Return a run's notes: its resumes, its marks, and where its curves and tracker are."""
    record = read_record(folder)
    _require(_WithNotes, record, folder / RECORD)
    return record["notes"]


def _require(shape: type[_Shape], record: Any, path: Path) -> None:
    try:
        shape.model_validate(record)
    except ValidationError as error:
        fault = error.errors()[0]
        key = ".".join(map(str, fault["loc"])) or "its content"
        problem = "is missing" if fault["type"] == "missing" else "is of the wrong type"
        raise InputError(f"{path} is damaged: {key} {problem}.") from None
