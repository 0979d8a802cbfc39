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

logger = logging.getLogger("touchline")


class InfoRing:
    """A ring [time, env] of the store's length. A step that has no info holds no bytes."""

    def __init__(self, length: int, n_envs: int) -> None:
        self._texts = np.full((length, n_envs), b"", object)
        self._left_out: set[Any] = set()

    def write(self, time: int, infos: Sequence[Info | None]) -> None:
        self._texts[time % len(self._texts)] = [b"" if i is None else self._text(i) for i in infos]

    def has(self, times: np.ndarray, envs: np.ndarray) -> np.ndarray:
        return self._texts[times % len(self._texts), envs].astype(bool)

    def read(self, times: np.ndarray, envs: np.ndarray) -> list[Info]:
        """New dicts, which the reader may change."""
        texts = self._texts[times % len(self._texts), envs]
        return json.loads(b"[" + b",".join(texts) + b"]", object_hook=_decoded)

    def packed(self, start: int, stop: int) -> dict[str, Any]:
        """Those times' texts end to end, and their lengths, [time, env]."""
        texts = self._texts[np.arange(start, stop) % len(self._texts)]
        lengths = np.array([len(text) for text in texts.flat], np.int64).reshape(texts.shape)
        return {"start": start, "lengths": lengths, "json": b"".join(texts.flat)}

    def unpack(self, packed: dict[str, Any]) -> None:
        edges = pairwise([0, *np.cumsum(packed["lengths"]).tolist()])
        texts = np.array([packed["json"][first:last] for first, last in edges], object)
        for time, row in enumerate(texts.reshape(packed["lengths"].shape), packed["start"]):
            self._texts[time % len(self._texts)] = row

    def _text(self, info: Info) -> bytes:
        pairs = []
        for key, value in info.items():
            try:
                pairs.append([_encoded(key), _encoded(value)])
            except (TypeError, RecursionError) as error:
                if key not in self._left_out:
                    self._left_out.add(key)
                    logger.warning("compute_reward will not get the info's %r: %s.", key, error)
        return json.dumps(_as_object(pairs), separators=(",", ":")).encode()


def _encoded(value: Any) -> Any:
    """Whatever JSON would not give back as it was becomes an object whose one key starts with `!`."""
    if value is None or type(value) in (bool, int, float, str):
        return value
    if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biufU":
        kind = "!array" if isinstance(value, np.ndarray) else "!scalar"
        array = np.asarray(value)
        return {kind: [array.dtype.str, array.shape, base64.b64encode(array.tobytes()).decode()]}
    if isinstance(value, Mapping):
        return _as_object([[_encoded(key), _encoded(item)] for key, item in value.items()])
    if type(value) in (list, tuple):
        items = [_encoded(item) for item in value]
        return items if type(value) is list else {"!tuple": items}
    raise TypeError(
        f"replay keeps numbers, text, arrays, lists, tuples and dicts, and no {type(value).__name__}"
    )


def _as_object(pairs: list[list[Any]]) -> dict[str, Any]:
    is_plain = all(type(key) is str and not key.startswith("!") for key, _ in pairs)
    return dict(pairs) if is_plain else {"!pairs": pairs}


def _decoded(data: dict[str, Any]) -> Any:
    if len(data) != 1:
        return data
    ((kind, content),) = data.items()
    if kind in ("!array", "!scalar"):
        dtype, shape, text = content
        array = np.frombuffer(base64.b64decode(text), dtype).reshape(shape)
        return array.copy() if kind == "!array" else array[()]
    if kind == "!tuple":
        return tuple(content)
    return dict(content) if kind == "!pairs" else data
