"""Plain data and arrays between ranks. They cross as a tensor of bytes, and never as a pickle."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from touchline.envs.format.step_format import Episode
from touchline.parts.ranks import Ranks
from touchline.runs.storage.state_file import from_bytes, size_in_a_state, to_bytes

_LENGTH_BYTES = 8
_FIRST_BYTES = 1024  # most messages fit, and then need one exchange


def exchange(ranks: Ranks, message: Any) -> list[Any]:
    """Return each rank's message, which may be whatever a checkpoint can hold."""
    if ranks.count == 1:
        return [message]
    content = to_bytes(message)
    content = len(content).to_bytes(_LENGTH_BYTES, "little") + content
    pieces = _gathered(ranks, content[:_FIRST_BYTES], _FIRST_BYTES)
    ends = [_LENGTH_BYTES + int.from_bytes(each[:_LENGTH_BYTES], "little") for each in pieces]
    if max(ends) > _FIRST_BYTES:
        rests = _gathered(ranks, content[_FIRST_BYTES:], max(ends) - _FIRST_BYTES)
        pieces = [first + rest for first, rest in zip(pieces, rests, strict=True)]
    return [from_bytes(each[_LENGTH_BYTES:end]) for each, end in zip(pieces, ends, strict=True)]


def all_episodes(ranks: Ranks, own: list[Episode], n_envs: int) -> list[Episode]:
    """Return the episodes of all ranks, each of which has `n_envs`."""
    if ranks.count == 1:
        return own
    everyones = exchange(ranks, as_data(own, ranks.rank * n_envs))
    return [Episode(**episode) for episodes in everyones for episode in episodes]


def as_data(episodes: list[Episode], first_env: int) -> list[dict[str, Any]]:
    """Return a rank's episodes as a message, with their envs numbered among those of all ranks."""
    renumbered = (
        replace(each, env=first_env + each.env, info=plain_part(each.info)) for each in episodes
    )
    return [{key: x for key, x in vars(each).items() if x is not None} for each in renumbered]


def plain_part(info: Any) -> Any:
    """Return an info without the entries that a message cannot hold."""
    if not isinstance(info, Mapping):
        return info
    entries = {key: plain_part(value) for key, value in info.items()}
    return {key: x for key, x in entries.items() if size_in_a_state({key: x}) is not None}


def _gathered(ranks: Ranks, content: bytes, size: int) -> list[bytes]:
    padded = np.frombuffer(content.ljust(size, b"\0"), np.uint8)
    return [row.tobytes() for row in ranks.gathered(padded)]
