"""Protects a file that a command's `--output` names, which may be impossible to make again."""

import filecmp
import logging
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from touchline.base.errors import InputError
from touchline.interop.sb3.archive import is_zip

logger = logging.getLogger("touchline")


@contextmanager
def keeping_the_earlier(path: Path) -> Iterator[None]:
    """Keep what is at `path` as `NAME.~1~` or so, if the block puts other content there.

    A folder or a model at `path` is refused.
    """
    if path.is_dir():
        raise InputError(f"{path} is a folder. Give --output the name of a file.")
    if not path.is_file() or path.stat().st_size == 0:
        yield
        return
    if _is_a_model(path):
        raise InputError(f"{path} is a model. Give --output another name.")
    names = (path.with_name(f"{path.name}.~{number}~") for number in count(1))
    kept = next(name for name in names if not (name.exists() or name.is_symlink()))
    shutil.copy2(path, kept)
    try:
        yield
    finally:
        if path.is_file() and filecmp.cmp(path, kept, shallow=False):
            kept.unlink()
        else:
            logger.warning("The earlier %s is kept as %s.", path, kept)


def _is_a_model(path: Path) -> bool:
    with path.open("rb") as file:
        beginning = file.read(10)
    # A safetensors file begins with the length of its header in 8 bytes, and then that JSON.
    is_safetensors = beginning[8:] == b'{"'
    return is_safetensors or is_zip(path)
