"""What a dataset says of itself, and the digest of its content. This needs no Minari or torch."""

import hashlib
import json
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, NonNegativeInt, ValidationError

from touchline.base.errors import InputError
from touchline.base.files import reading
from touchline.settings.datasets import METADATA, data_folder, is_dataset_id, local_store

FORMAT_VERSION = 1  # of the entry `touchline`, which `record` adds to the metadata
_LARGEST_METADATA = 2**26  # bytes. It spells out the bounds of every pixel


class Header(BaseModel):
    """The entries of `metadata.json` that are read. The spaces and the `env_spec` are JSON text."""

    model_config = ConfigDict(strict=True, frozen=True, defer_build=True)

    total_episodes: NonNegativeInt
    total_steps: NonNegativeInt
    data_format: Literal["hdf5", "arrow", "parquet"]
    jpeg_encoding: bool = True
    observation_space: str | None = None
    action_space: str | None = None
    env_spec: str | None = None
    touchline: dict[str, Any] | None = None


def require_folder(dataset: str) -> Path:
    """Return the folder with the files of the dataset that the setting `demonstrations` names."""
    folder = data_folder(Path(dataset))
    if folder is not None:
        return folder
    if is_dataset_id(dataset):
        raise InputError(
            f"There is no dataset '{dataset}', as a folder or in {local_store()}. Touchline "
            "downloads none: `minari download` does, and `minari list local` shows those here."
        )
    raise InputError(f"There is no Minari dataset at {dataset}: it has no data/{METADATA}.")


def read_header(dataset: str) -> Header:
    """Return a dataset's header, or refuse one that is missing, damaged or empty."""
    path = require_folder(dataset) / METADATA
    with reading(path), path.open("rb") as file:
        content = file.read(_LARGEST_METADATA + 1)
    if len(content) > _LARGEST_METADATA:
        raise InputError(
            f"{path} is over {_LARGEST_METADATA >> 20} MB, which is the most it may be."
        )
    try:
        header = Header.model_validate(json.loads(content))
    except ValidationError as error:
        fault = error.errors()[0]
        key = ".".join(map(str, fault["loc"])) or "its content"
        raise InputError(f"{path} is damaged: {key}: {fault['msg']}.") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is damaged: {error!r}") from error
    if not header.total_steps or not header.total_episodes:
        raise InputError(f"The dataset {dataset} has no steps.")
    return header


def header_if_whole(dataset: str | None) -> Header | None:
    """Return the header, or None without a readable one. A replay resumes without its dataset."""
    with suppress(InputError):
        return read_header(dataset) if dataset else None
    return None


def digest_of(dataset: str) -> str | None:
    """Return the digest of a dataset's episodes and spaces, or None if the dataset is not there.

    Its name, author and description do not count.
    """
    header = header_if_whole(dataset)
    if header is None:
        return None
    digest = hashlib.sha256(header.model_dump_json(exclude={"env_spec", "touchline"}).encode())
    for path in sorted(require_folder(dataset).rglob("*")):
        if path.is_file() and path.name != METADATA and not path.name.startswith("."):
            status = path.stat()
            digest.update(_digest_of_file(path, status.st_size, status.st_ctime_ns))
    return digest.hexdigest()[:16]


@lru_cache(maxsize=2**16)
def _digest_of_file(path: Path, size: int, changed_at: int) -> bytes:
    """A sweep asks once for each run. The size and the time are the cache's key."""
    with reading(path), path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").digest()
