"""Reads a local dataset for a run, as data alone.

Minari's own loader is not used. Where a dataset lacks its spaces, that imports and calls the entry
point in its `env_spec`; and it has Pillow guess the format of each image, of which one is
PostScript. Here Minari only parses the spaces and reads the arrays.
"""

import io
import json
import logging
import math
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces

from touchline.base.errors import InputError
from touchline.base.memory_limit import require_memory
from touchline.base.references import require_extra
from touchline.envs.format.spaces import Leaves, is_nested, named_parts
from touchline.envs.format.step_format import Group
from touchline.envs.recipe import EnvRecipe
from touchline.interop import fit
from touchline.interop.minari.episodes import EpisodeReader
from touchline.interop.minari.header import FORMAT_VERSION, Header, read_header, require_folder
from touchline.parts.experience.demonstrations.dataset import Demonstrations

_MEMORY_ADVICE = (
    "Use fewer episodes: Minari's split_dataset and combine_datasets make a smaller one."
)

logger = logging.getLogger("touchline")


def read_demonstrations(dataset: str, group: Group, recipe: EnvRecipe) -> Demonstrations:
    """Return all episodes of a dataset, or refuse one that does not fit the env's `group`."""
    require_extra("minari", "minari", "h5py", needed_by="Reading demonstrations")
    from minari.serialization import deserialize_space

    header = read_header(dataset)
    # A dataset may leave its spaces to its env. Its arrays are checked either way.
    observations = group.observation_space
    actions = group.action_space
    with _blaming(dataset):
        if header.observation_space:
            observations = deserialize_space(header.observation_space)
        if header.action_space:
            actions = deserialize_space(header.action_space)
    _warn_of_another_env(dataset, header, recipe)  # first, as it may explain a misfit
    _require_fit(dataset, observations, actions, group)

    subject = f"The dataset {dataset}"
    a_frame = frame_bytes(group.observation_space)
    require_memory(2 * header.total_steps * a_frame, subject, _MEMORY_ADVICE)
    reader = EpisodeReader(dataset, group, Leaves(observations))
    with _blaming(dataset):
        for episode in _episodes(require_folder(dataset), header, observations, actions):
            reader.add(episode)
            if reader.steps > header.total_steps:
                break
    if reader.steps != header.total_steps:
        raise InputError(
            f"{subject} is damaged: its episodes do not have the {header.total_steps:,} steps "
            "that its metadata gives."
        )
    return reader.finish()


def frame_bytes(space: spaces.Space) -> int:
    """Return the bytes of one raw observation."""
    return sum(
        math.prod(leaf.shape) * leaf.dtype.itemsize for leaf in Leaves(space).spaces.values()
    )


@contextmanager
def _blaming(dataset: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except ImportError as error:  # Minari's message names the package that the format needs
        raise InputError(f"The dataset {dataset} cannot be read: {error}") from error
    except Exception as error:  # each of the libraries beneath has errors of its own
        reason = " ".join(repr(error).split())[:300]
        raise InputError(f"The dataset {dataset} is damaged or unreadable: {reason}") from error


def _require_fit(dataset: str, observations: Any, actions: Any, group: Group) -> None:
    try:
        differences = list(fit.in_observations(observations, group.observation_space))
        Leaves(actions, "action")
    except InputError as error:
        raise InputError(f"The dataset {dataset} does not fit the env: {error}") from None
    differences += fit.in_actions(_in_order_of(actions, group.action_space), group.action_space)
    if differences:
        raise InputError(
            f"The dataset {dataset} does not fit the env. What differs, with the dataset's side "
            f"first: {'; '.join(differences)}."
        )


def _in_order_of(space: Any, model: Any) -> Any:
    """Put a space's Dicts in the order of `model`'s, since a dataset holds its arrays by name."""
    if not is_nested(space) or type(space) is not type(model):
        return space
    own = dict(named_parts(space))
    if own.keys() != dict(named_parts(model)).keys():
        return space
    parts = [(name, _in_order_of(own[name], part)) for name, part in named_parts(model)]
    return (
        spaces.Dict(parts) if isinstance(space, spaces.Dict) else spaces.Tuple(dict(parts).values())
    )


def _warn_of_another_env(dataset: str, header: Header, recipe: EnvRecipe) -> None:
    """Equal spaces do not make equal envs, so compare whatever the dataset says of its own."""
    ours = json.loads(json.dumps(describe_env(recipe), default=str))
    theirs: Any = {}
    if header.touchline and header.touchline.get("format_version") == FORMAT_VERSION:
        theirs = header.touchline
    elif header.env_spec and ours["env"]:
        with suppress(ValueError, LookupError, TypeError, RecursionError):
            theirs = {"env": json.loads(header.env_spec)["id"]}
    differing = [key for key in ours if key in theirs and ours[key] != theirs[key]]
    if differing:
        changes = (f"{key} was {theirs[key]!r} and is {ours[key]!r}" for key in differing)
        logger.warning("%s was recorded in another env: %s.", dataset, "; ".join(changes))


def describe_env(recipe: EnvRecipe) -> dict[str, Any]:
    """Return what a recorded dataset notes of its env, under the names of the settings."""
    data = recipe.to_data()
    return {
        "env": recipe.name if data["id"] else data["factory"],
        "env_kwargs": data["kwargs"],
        "env_wrapper": data["wrappers"],
    }


def _episodes(folder: Path, header: Header, observations: Any, actions: Any) -> Iterator[Any]:
    """Yield each episode as a dict of Minari's, with its images decoded."""
    from minari.dataset._storages import get_minari_storage

    stored = {"observations": observations, "actions": actions}
    undecoded = [
        _without_images(each) if header.jpeg_encoding else each for each in stored.values()
    ]
    storage = get_minari_storage(header.data_format)(folder, *undecoded, jpeg_encoding=False)
    for episode in storage.get_episodes(range(header.total_episodes)):
        if header.jpeg_encoding:
            episode |= {name: _decoded(episode[name], space) for name, space in stored.items()}
        yield episode


def _without_images(space: Any) -> Any:
    """Put a space of no kind in each image's place, for which Minari gives the stored bytes."""
    from minari.dataset.minari_storage import is_image_space

    if isinstance(space, spaces.Dict):
        return spaces.Dict([(name, _without_images(part)) for name, part in space.items()])
    if isinstance(space, spaces.Tuple):
        return spaces.Tuple(map(_without_images, space))
    return spaces.Space() if is_image_space(space) else space


def _decoded(values: Any, space: Any) -> Any:
    from minari.dataset.minari_storage import is_image_space
    from PIL import Image

    if is_nested(space):
        parts = {name: _decoded(values[name], part) for name, part in named_parts(space)}
        return parts if isinstance(space, spaces.Dict) else tuple(parts.values())
    # Minari's earlier releases stored images raw, and their metadata does not say so.
    if not is_image_space(space) or getattr(values, "shape", ())[1:] == space.shape:
        return values
    return np.stack([np.asarray(Image.open(io.BytesIO(each), formats=["JPEG"])) for each in values])
