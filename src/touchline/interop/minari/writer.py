"""Writes a new dataset with Minari's own storage, whole or not at all."""

import json
import os
import re
import tempfile
import warnings
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

from gymnasium import spaces
from gymnasium.envs.registration import EnvSpec

from touchline.base.errors import InputError
from touchline.base.files import sync, writing
from touchline.envs.format.spaces import is_nested, named_parts
from touchline.envs.format.step_format import Group
from touchline.envs.recipe import EnvRecipe
from touchline.envs.registry import find_source
from touchline.interop.minari.header import FORMAT_VERSION
from touchline.interop.minari.reader import describe_env
from touchline.settings.datasets import DATA, is_dataset_id, local_store


def place_for(output: str | os.PathLike[str]) -> Path:
    """Return the folder of a new dataset: in Minari's store for an id, and else the path itself.

    Text such as `data/lander-v0` is a path if there is a folder `data` here.
    """
    path = Path(output).expanduser()
    if is_dataset_id(output) and not Path(path.parts[0]).exists():
        path = local_store() / path
    if path.exists() and not (path.is_dir() and not any(path.iterdir())):
        raise InputError(f"{path} exists, and is not replaced. Name another, or remove it.")
    return path.resolve()


def write_dataset(
    path: Path, episodes: Iterable[dict[str, Any]], group: Group, recipe: EnvRecipe, **notes: str
) -> None:
    """Write `episodes`, each a dict of the fields of Minari's `EpisodeBuffer`, as they come.

    `notes` are further entries of Minari's metadata, such as `algorithm_name`.
    """
    import minari
    from minari.data_collector import EpisodeBuffer
    from minari.dataset.minari_storage import MinariStorage

    _require_storable(group.observation_space)
    _require_storable(group.action_space)
    own = json.loads(json.dumps(describe_env(recipe), default=str))
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
    # Minari passes over hidden folders, so a draft that a kill has left is never listed.
    with tempfile.TemporaryDirectory(".part", f".{path.name}.", path.parent) as scratch:
        draft = Path(scratch) / "dataset"
        draft.mkdir()
        with warnings.catch_warnings(action="ignore"):  # of an env_spec that JSON cannot hold
            storage = MinariStorage.new(
                draft / DATA,
                group.observation_space,
                group.action_space,
                _env_spec(recipe),
                jpeg_encoding=False,  # which would change the pixels
            )
        storage.update_episodes(EpisodeBuffer(**episode) for episode in episodes)
        storage.update_metadata(
            {
                "dataset_id": _dataset_id(path),
                "minari_version": minari.__version__,
                "touchline": {"format_version": FORMAT_VERSION, **own},
                **notes,
            }
        )
        with writing(path):
            for file in (draft / DATA).iterdir():
                sync(file)
            draft.replace(path)
    _declare_namespace(path)


def _id_in_store(path: Path) -> str | None:
    store = local_store().resolve()
    name = path.relative_to(store).as_posix() if path.is_relative_to(store) else None
    return name if is_dataset_id(name) else None


def _dataset_id(path: Path) -> str:
    """Minari opens no dataset without a valid id, wherever it lies."""
    name = _id_in_store(path) or re.sub(r"[^-\w]", "_", path.name)
    return name if is_dataset_id(name) else f"{name}-v0"


def _declare_namespace(path: Path) -> None:
    from minari import namespace

    name, _, _ = (_id_in_store(path) or "").rpartition("/")
    if name and name not in namespace.list_local_namespaces():
        namespace.create_namespace(name)


def _env_spec(recipe: EnvRecipe) -> EnvSpec | None:
    """Return the spec from which Minari can make the env again, if Gymnasium alone makes it."""
    if not isinstance(recipe.source, str) or recipe.wrappers or recipe.is_native:
        return None
    spec = find_source(recipe.source, recipe.packages)
    if not isinstance(spec, EnvSpec) or not isinstance(spec.entry_point, str):
        return None
    kwargs = spec.kwargs | recipe.kwargs
    # These two are arguments of `gymnasium.make`, and not of the env.
    limit = kwargs.pop("max_episode_steps", None) or spec.max_episode_steps
    kwargs.pop("disable_env_checker", None)
    return replace(spec, kwargs=kwargs, max_episode_steps=None if limit == -1 else limit)


def _require_storable(space: Any) -> None:
    for name, part in named_parts(space) if is_nested(space) else ():
        is_plain = isinstance(name, str) and name not in ("", ".") and "/" not in name
        if isinstance(space, spaces.Dict) and not is_plain:
            raise InputError(f"Minari cannot store the key {name!r}. Use text without a slash.")
        _require_storable(part)
