"""From what a user calls a Minari dataset to its folder. Nothing is ever downloaded."""

import os
import re
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator

DATA = "data"  # the folder inside a dataset's
METADATA = "metadata.json"

# As Minari has it: any namespaces, a name, and a version.
_DATASET_ID = re.compile(r"(?:[-\w][-\w/]*[-\w]/)?[-\w]+-v\d+")


def local_store() -> Path:
    """Return the folder in which Minari keeps datasets by their ids."""
    return Path(os.environ.get("MINARI_DATASETS_PATH") or Path.home() / ".minari" / "datasets")


def is_dataset_id(name: Any) -> bool:
    """Say whether a name has the form of an id, such as `lander/expert-v0`. A `Path` never has."""
    return isinstance(name, str) and _DATASET_ID.fullmatch(name) is not None


def data_folder(dataset: Path) -> Path | None:
    """Return the folder with a dataset's files, which may be the one given, or None."""
    folders = (dataset / DATA, dataset)
    return next((each for each in folders if os.path.isfile(each / METADATA)), None)  # noqa: PTH113


def _located(name: Any) -> Any:
    """Return a dataset's absolute path, so that all its names are one and hold in any folder.

    A name that leads nowhere is kept. A run that needs the dataset refuses it.
    """
    if not isinstance(name, str | os.PathLike):
        return name
    places = [Path(os.path.expanduser(name))]  # noqa: PTH111 (it passes over an unknown user)
    if is_dataset_id(name):
        places.append(local_store() / name)
    folders = [folder.resolve() for place in places if (folder := data_folder(place))]
    found = list(dict.fromkeys(each.parent if each.name == DATA else each for each in folders))
    if len(found) > 1:
        raise ValueError(f"that is both {found[0]} and {found[1]}. Give the whole path of one")
    return str(found[0]) if found else os.fspath(name)


Dataset = Annotated[str | None, BeforeValidator(_located)]
"""The type of a setting that names a local dataset, by its path or its id."""
