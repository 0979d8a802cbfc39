"""Writing that leaves either the old file or the new one, and errors that name their file."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from touchline.base.errors import InputError


class Unreadable(InputError):
    """The system will not give the file's content, which may well be whole."""


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn the system's errors into `Unreadable`, except that of a missing file."""
    try:
        yield
    except FileNotFoundError:
        raise
    except OSError as error:
        raise Unreadable(f"{path} is unreadable: {error.strerror or error}.") from error


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Put the path into the system's errors. That of a full disk comes without one."""
    try:
        yield
    except OSError as error:
        if error.errno is None:
            raise
        raise OSError(error.errno, error.strerror, str(path)) from error


def sync(path: Path) -> None:
    """Wait until a file, or a folder's list of files, would survive a loss of power."""
    handle = os.open(path, os.O_RDONLY if path.is_dir() else os.O_RDWR)
    try:
        os.fsync(handle)
    finally:
        os.close(handle)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a path to write to, which takes the place of `path` once it is safely on the disk."""
    draft = path.with_name(f".{path.name}.part")
    with writing(path):
        try:
            draft.unlink(missing_ok=True)
            draft.touch()
            usual_mode = draft.stat().st_mode
            yield draft
            # safetensors puts a private temporary file in the draft's place, whatever the umask.
            if draft.stat().st_mode != usual_mode:
                draft.chmod(usual_mode)
            sync(draft)
            draft.replace(path)
            if os.name == "posix":
                sync(path.parent)
        finally:
            draft.unlink(missing_ok=True)


def write_whole(path: Path, content: bytes) -> None:
    """Write the file so that a kill leaves either its old content or all of the new."""
    with replacing(path) as draft:
        draft.write_bytes(content)


def write_json(path: Path, data: Any) -> None:
    """Write indented JSON, as `write_whole` does."""
    write_whole(path, (json.dumps(data, indent=2) + "\n").encode())
