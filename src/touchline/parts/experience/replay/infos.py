"""The infos of stored steps, each held as JSON.

That is smaller than the objects, needs no pickle in a file, and reads the same after a resume.
"""

import base64
import json
import logging
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from touchline.envs.format.infos import Info

_KEPT_DTYPE_KINDS = "biufU"  # booleans, integers, floats and text

logger = logging.getLogger("touchline")


class InfoRing:
    """A ring [time, env] of infos, as long as the store's. A step without one holds no bytes."""

    def __init__(self, length: int, n_envs: int) -> None:
        self._length = length
        self._texts = np.full((length, n_envs), b"", object)
        self._keys_left_out: set[Any] = set()

    def write(self, time: int, infos: Sequence[Info | None]) -> None:
        """Store each env's info, or None, for one time."""
        texts = [b"" if info is None else self._as_text(info) for info in infos]
        self._texts[time % self._length] = texts

    def has(self, times: np.ndarray, envs: np.ndarray) -> np.ndarray:
        """Tell which of the steps at `times` [row] in `envs` [row] have an info."""
        return self._texts[times % self._length, envs].astype(bool)

    def read(self, times: np.ndarray, envs: np.ndarray) -> list[Info]:
        """Return the infos of steps that all have one, as new dicts that the reader may change."""
        texts = self._texts[times % self._length, envs]
        return json.loads(b"[" + b",".join(texts) + b"]", object_hook=_decoded)

    def packed(self, start: int, stop: int) -> dict[str, Any]:
        """Return the texts from time `start` to `stop` end to end, with lengths [time, env]."""
        texts = self._texts[np.arange(start, stop) % self._length]
        lengths = np.array([len(text) for text in texts.flat], np.int64).reshape(texts.shape)
        return {"start": start, "lengths": lengths, "json": b"".join(texts.flat)}

    def unpack(self, packed: dict[str, Any]) -> None:
        """Store what `packed` returned, at the same times."""
        lengths = packed["lengths"]
        edges = [0, *np.cumsum(lengths).tolist()]
        texts = np.array([packed["json"][start:stop] for start, stop in pairwise(edges)], object)
        for time, row in enumerate(texts.reshape(lengths.shape), packed["start"]):
            self._texts[time % self._length] = row

    def _as_text(self, info: Info) -> bytes:
        """Return an info's JSON. An entry that is not data is left out, with one warning a key."""
        pairs = []
        for key, value in info.items():
            try:
                pairs.append([_encoded(key), _encoded(value)])
            except (TypeError, RecursionError) as error:
                if key not in self._keys_left_out:
                    self._keys_left_out.add(key)
                    logger.warning("compute_reward will not get the info's %r: %s.", key, error)
        return json.dumps(_as_object(pairs), separators=(",", ":")).encode()


def _encoded(value: Any) -> Any:
    """Return a value in JSON's own types.

    Whatever JSON would not give back as it was becomes an object whose one key starts with `!`.
    """
    if value is None or type(value) in (bool, int, float, str):
        return value
    if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in _KEPT_DTYPE_KINDS:
        tag = "!array" if isinstance(value, np.ndarray) else "!scalar"
        array = np.asarray(value)
        text = base64.b64encode(array.tobytes()).decode()
        return {tag: [array.dtype.str, array.shape, text]}
    if isinstance(value, Mapping):
        return _as_object([[_encoded(key), _encoded(item)] for key, item in value.items()])
    if type(value) is list:
        return [_encoded(item) for item in value]
    if type(value) is tuple:
        return {"!tuple": [_encoded(item) for item in value]}
    kind = type(value).__name__
    raise TypeError(f"replay keeps numbers, text, arrays, lists, tuples and dicts, and no {kind}")


def _as_object(pairs: list[list[Any]]) -> dict[str, Any]:
    """Return pairs as a JSON object. They stay pairs if a key is not text, or looks like a tag."""
    is_plain = all(type(key) is str and not key.startswith("!") for key, _ in pairs)
    return dict(pairs) if is_plain else {"!pairs": pairs}


def _decoded(data: dict[str, Any]) -> Any:
    """Undo `_encoded` for one JSON object, whose members have been decoded already."""
    if len(data) != 1:
        return data
    tag, content = next(iter(data.items()))
    if tag in ("!array", "!scalar"):
        dtype, shape, text = content
        array = np.frombuffer(base64.b64decode(text), dtype).reshape(shape)
        return array.copy() if tag == "!array" else array[()]
    if tag == "!tuple":
        return tuple(content)
    if tag == "!pairs":
        return dict(content)
    return data
