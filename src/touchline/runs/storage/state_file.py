"""A nested state as one checksummed safetensors file.

Each array is named by its path in the state, as in `store/frames/observation`, and is written from
where it lies, without a copy. The rest is JSON in the file's metadata.
"""

import json
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
import torch
from safetensors import SafetensorError, safe_open

from touchline.base import plain_data
from touchline.base.errors import InputError, RunError
from touchline.base.files import reading, replacing

FORMAT_VERSION = 1
_STATE = "touchline_state"
_CHECKSUM = "touchline_checksum"

Arrays = dict[str, np.ndarray]


class CannotWrite(RunError):
    """A file could not be written. The fault is the disk's, and not the run's."""


class Damaged(InputError):
    """A file is missing, or is not what was written."""


def save_state(
    state: dict[str, Any], path: Path, arrays: Arrays | None = None, **metadata: str
) -> str:
    """Write `state` to `path`, and return its checksum.

    `arrays` and `metadata` go into the file as they are.
    """
    arrays = dict(arrays or {})
    description = {"format_version": FORMAT_VERSION, "state": _without_arrays(state, "", arrays)}
    metadata[_STATE] = json.dumps(plain_data.encode(description))
    checksum = _checksum(arrays, metadata)
    try:
        with replacing(path) as draft:
            safetensors.numpy.save_file(arrays, draft, metadata | {_CHECKSUM: checksum})
    except (SafetensorError, OSError) as error:
        raise CannotWrite(f"Cannot write {path}: {error}") from error
    return checksum


def to_bytes(value: Any) -> bytes:
    """Return whatever a state can hold as bytes: a line of JSON, and then any arrays."""
    arrays: Arrays = {}
    text = json.dumps(plain_data.encode(_without_arrays(value, "", arrays)))
    return text.encode() + b"\n" + (safetensors.numpy.save(arrays) if arrays else b"")


def from_bytes(content: bytes) -> Any:
    """Undo `to_bytes`. Tensors come back on the CPU."""
    text, _, rest = content.partition(b"\n")
    arrays = safetensors.numpy.load(rest) if rest else {}
    return _with_arrays(plain_data.decode(json.loads(text)), arrays, torch.device("cpu"))


def size_in_a_state(value: Any) -> int | None:
    """Return about how many bytes the value would take, or None if a state cannot hold it."""
    arrays: Arrays = {}
    try:
        text = json.dumps(plain_data.encode(_without_arrays(value, "", arrays)))
    except (InputError, TypeError, RecursionError):
        return None
    return len(text) + sum(array.nbytes for array in arrays.values())


def load_state(
    path: Path, checksum: str | None = None, device: torch.device | None = None
) -> dict[str, Any]:
    """Read the state in a file, or raise `Damaged`.

    With a `checksum`, only the very file that `save_state` returned it for will do. Tensors that
    were on a GPU go to `device`. Without one they go back to that GPU, or to the CPU if this
    machine lacks it.
    """
    with _opened(path) as file:
        metadata = file.metadata() or {}
        arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        stored = metadata.pop(_CHECKSUM, None)  # the first replay files had none
        expected = checksum or stored
        # This comes before the format's version is believed, since that may be what was damaged.
        if expected is not None and expected != _checksum(arrays, metadata):
            raise ValueError("its checksum does not match")
        return _with_arrays(_described(path, metadata), arrays, device)


def peek(path: Path) -> dict[str, Any]:
    """Return the state in a file without its arrays, and without checking its checksum."""
    with _opened(path) as file:
        return _described(path, file.metadata())


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    try:
        with reading(path):
            path.open("rb").close()  # safetensors calls a file missing, whatever keeps it shut
            with safe_open(path, "np") as file:
                yield file
    except InputError:
        raise
    except FileNotFoundError as error:
        raise Damaged(f"{path} is missing") from error
    except (SafetensorError, LookupError, TypeError, ValueError, RecursionError) as error:
        raise Damaged(f"{path} is damaged, or is not one of Touchline's: {error}") from error


def _described(path: Path, metadata: Mapping[str, str]) -> Any:
    description = plain_data.decode(json.loads(metadata[_STATE]))
    if description["format_version"] != FORMAT_VERSION:
        raise InputError(
            f"{path} is in format {description['format_version']}. "
            f"This version reads format {FORMAT_VERSION}: upgrade it."
        )
    return description["state"]


def _checksum(arrays: Arrays, metadata: Mapping[str, str]) -> str:
    layout = {name: [array.dtype.name, array.shape] for name, array in arrays.items()}
    total = zlib.crc32(json.dumps([metadata, layout], sort_keys=True).encode())
    for name in sorted(arrays):
        total = zlib.crc32(arrays[name].reshape(-1).view(np.uint8).data, total)
    return f"{total:08x}"


def _without_arrays(value: Any, name: str, arrays: Arrays) -> Any:
    """Return `value` with a reference in place of each array, which goes into `arrays`."""

    def stored(array: np.ndarray) -> str:
        if array.dtype.kind not in "biuf":
            raise InputError(
                f"The state '{name}' is an array of {array.dtype}; only numbers can be saved."
            )
        key = name if name not in arrays else f"{name}#{len(arrays)}"
        arrays[key] = np.require(array, requirements="C")
        return key

    match value:
        case Mapping():
            return {
                key: _without_arrays(item, f"{name}/{key}".lstrip("/"), arrays)
                for key, item in value.items()
            }
        case list() | tuple():
            items = [
                _without_arrays(item, f"{name}/{index}", arrays) for index, item in enumerate(value)
            ]
            return items if isinstance(value, list) else tuple(items)
        case torch.Tensor():
            # Its order in memory is kept, as fused optimisers take it to be that of the weights.
            order = list(value.dim_order())
            return {
                "!tensor": stored(value.permute(order).numpy(force=True)),
                "order": order,
                "on": str(value.device),
            }
        case np.ndarray():
            return {"!array": stored(value)}
        case np.generic() if not isinstance(value, str):
            return {"!scalar": stored(np.array(value))}
        case bytes():
            return {"!bytes": stored(np.frombuffer(value, np.uint8))}
        case None | int() | float() | str():
            return value
    raise InputError(
        f"The state '{name}' is a {type(value).__name__}, which a checkpoint cannot hold. "
        "A state_dict() may have numbers, text, bytes, arrays, tensors, lists, tuples and dicts."
    )


def _with_arrays(value: Any, arrays: Arrays, device: torch.device | None) -> Any:
    """Undo `_without_arrays`."""
    match value:
        case {"!array": name}:
            return arrays[name]
        case {"!scalar": name}:
            return arrays[name][()]
        case {"!bytes": name}:
            return arrays[name].tobytes()
        case {"!tensor": name, "order": order, "on": saved_on}:
            # It is copied, as rounding depends on the alignment that torch gives its own memory.
            tensor = torch.tensor(arrays[name], device=_place_for(saved_on, device))
            return tensor.permute(np.argsort(order).tolist())
        case dict():
            return {key: _with_arrays(item, arrays, device) for key, item in value.items()}
        case list() | tuple():
            return type(value)(_with_arrays(item, arrays, device) for item in value)
    return value


def _place_for(saved_on: str, device: torch.device | None) -> torch.device | str:
    kind, _, index = saved_on.partition(":")
    if kind != "cuda":
        return "cpu"
    if device is not None:
        return device
    return saved_on if int(index or 0) < torch.cuda.device_count() else "cpu"
