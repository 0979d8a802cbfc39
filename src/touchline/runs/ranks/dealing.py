"""Resumes a checkpoint on another number of ranks than wrote it. That cannot be exact.

What was learned carries over. The envs start new episodes, and the replays are dealt out again.
"""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from touchline.base.errors import InputError
from touchline.parts.experience.replay.base import Replay
from touchline.parts.experience.replay.compression import pieces_of
from touchline.parts.experience.replay.turns import TurnReplay
from touchline.runs.loop import Loop
from touchline.runs.storage.checkpoints import ranks_in, stored_replay


def deal_again(loop: Loop, saved: dict[str, Any], run_folder: Path) -> str:
    """Restore the loop from rank 0's state `saved`, and return why that is not exact."""
    before = ranks_in(saved)
    for replay in loop.replays:
        if isinstance(replay, TurnReplay) or replay.store.infos is not None:
            raise InputError(
                "A replay of turn-based games, or one that keeps infos, cannot be dealt out "
                f"again. Resume with --ranks {before}."
            )
    for number, replay in enumerate(loop.replays, 1):
        _fill(replay, number, loop, saved, run_folder)
    loop.restart_from(saved["loop"])
    return (
        f"the ranks were {before} and are {loop.ranks.count}, so all episodes and any rollout "
        "start afresh"
    )


def _fill(replay: Replay, number: int, loop: Loop, saved: dict[str, Any], folder: Path) -> None:
    """Give a replay the steps of its envs, from the earlier ranks that had them."""
    store = replay.store
    before = ranks_in(saved)
    earlier_envs = store.n_envs * loop.ranks.count // before
    first_env = loop.ranks.rank * store.n_envs
    sources = range(first_env // earlier_envs, (first_env + store.n_envs - 1) // earlier_envs + 1)
    skipped = first_env - sources[0] * earlier_envs
    envs = slice(skipped, skipped + store.n_envs)

    stored = [stored_replay(folder, saved["steps"], rank, before, number) for rank in sources]
    heads = [head for head, _ in stored]
    head = {
        "time": heads[0]["time"],
        "frames": _side_by_side([each["frames"] for each in heads], 0, envs),
        "age": np.concatenate([each["age"] for each in heads])[envs],
    }
    in_step = zip(*(increments for _, increments in stored), strict=True)
    store.rebuild(head, (_joined(increments, envs) for increments in in_step))


def _joined(increments: Sequence[dict[str, Any]], envs: slice) -> dict[str, Any]:
    """Return some `envs` of several ranks' increments of the same steps, as one increment."""
    # Each rank's last frames come in the order of their times, and then of their envs.
    places = []
    taken = 0
    for increment in increments:
        ended = increment["ended"]
        places.append(np.where(ended, taken + ended.cumsum().reshape(ended.shape) - 1, -1))
        taken += ended.sum()
    own_places = np.concatenate(places, 1)[:, envs]
    last_frames = [each["last_frames"] for each in increments]
    return {
        "start": increments[0]["start"],
        "frames": _side_by_side([dict(_unpacked(each["frames"])) for each in increments], 1, envs),
        "columns": _side_by_side([each["columns"] for each in increments], 1, envs),
        "ended": own_places >= 0,
        "last_frames": _side_by_side(last_frames, 0, own_places[own_places >= 0]),
    }


def _unpacked(frames: Mapping[str, Any]) -> Iterator[tuple[str, np.ndarray]]:
    for key, saved in frames.items():
        yield key, np.concatenate([piece for _, piece in pieces_of(saved)])


def _side_by_side(
    parts: Sequence[Mapping[str, np.ndarray]], axis: int, kept: Any
) -> dict[str, np.ndarray]:
    index = (*[slice(None)] * axis, kept)
    return {key: np.concatenate([part[key] for part in parts], axis)[index] for key in parts[0]}
