"""A run's `checkpoints` folder. `docs/resuming.md` gives the format.

A checkpoint is one file, which is also a model. Replay lies beside the checkpoints in increments,
which they share: each holds the steps that were new when it was written.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch

from touchline.base.errors import InputError
from touchline.base.files import reading
from touchline.models.locating import CHECKPOINTS, checkpoints_in
from touchline.parts.experience.replay.store import Store
from touchline.runs.storage.state_file import Arrays, Damaged, load_state, peek, save_state

_ROLLING_KEPT = 2
_BYTES_IN_AN_INCREMENT = 2**26
_ROOT = "!run"  # no group of the model in the same file has this name
_INCREMENT = re.compile(r"replay-(\d+)-(\d+)\.safetensors")
_DRAFT = re.compile(r"\..+\.safetensors\.part|\.tmp\w{6}")  # ours and safetensors', left by a kill

Increment = tuple[int, int, str]
"""The time of an increment's first step, the time after its last, and its file's checksum."""


def newest_whole(
    run_folder: Path, device: torch.device | None = None
) -> tuple[dict[str, Any] | None, list[str]]:
    """Find the newest checkpoint that is as it was written, with all of its replay.

    A file that is unreadable may be whole, so that is an error.

    Returns:
        Its state, or None if there is no such checkpoint; and the faults of the later ones.
    """
    folder = run_folder / CHECKPOINTS
    with suppress(FileNotFoundError), reading(folder):
        list(folder.iterdir())  # a glob takes an unreadable folder for an empty one
    faults: list[str] = []
    for path in reversed(checkpoints_in(run_folder).values()):
        try:
            return _whole_state(path, device), faults
        except Damaged as fault:
            if f"{fault}." not in faults:
                faults.append(f"{fault}.")
    return None, faults


def files_after(run_folder: Path, state: dict[str, Any]) -> list[Path]:
    """Return the checkpoints and the increments that were written after this state."""
    later = [path for steps, path in checkpoints_in(run_folder).items() if steps > state["steps"]]
    time = state["head"]["time"] if state["head"] else 0
    increments = _increments_in(run_folder / CHECKPOINTS)
    return later + [path for path, stop in increments.items() if stop > time]


class Checkpoints:
    """Writes a run's checkpoints, with the increments of its replay `store` if it has one."""

    def __init__(self, run_folder: Path, store: Store | None) -> None:
        self._run_folder = run_folder
        self._folder = run_folder / CHECKPOINTS
        self._store = store
        self._increments: list[Increment] = []
        self._needs: dict[Path, set[str]] = {}  # the names of each checkpoint's increments

    def write(
        self, state: dict[str, Any], model: tuple[Arrays, dict[str, str]], steps: int, keep: bool
    ) -> None:
        """Write a checkpoint. Without `keep` it is a rolling one, of which only the newest stay.

        `model` is the arrays and the metadata of the model's file.
        """
        self._folder.mkdir(exist_ok=True)
        head = None
        if self._store is not None:
            self._write_increments(self._store)
            head = self._store.head()
        new_path = self._folder / f"{'step' if keep else 'rolling'}-{steps}.safetensors"
        path = checkpoints_in(self._run_folder).get(steps, new_path)
        state = state | {"increments": self._increments, "head": head, "steps": steps}
        arrays, metadata = model
        save_state({_ROOT: state}, path, arrays, **metadata)
        self._needs.pop(path, None)
        self._prune()

    def continue_from(self, state: dict[str, Any]) -> None:
        """Bring the replay back to a checkpoint's state."""
        self._increments = state["increments"]
        if self._store is not None:
            self._store.rebuild(state["head"], _load_increments(self._folder, state))

    def _write_increments(self, store: Store) -> None:
        self._increments = [
            (start, stop, checksum)
            for start, stop, checksum in self._increments
            if stop > store.first_held
        ]
        first = self._increments[-1][1] if self._increments else store.first_held
        longest = max(_BYTES_IN_AN_INCREMENT // store.bytes_a_step, 1)
        for start in range(first, store.time, longest):
            stop = min(start + longest, store.time)
            path = self._folder / _increment_name(start, stop)
            checksum = save_state(store.increment(start, stop), path)
            self._increments.append((start, stop, checksum))

    def _prune(self) -> None:
        """Delete old rolling checkpoints, the increments that none needs, and drafts."""
        checkpoints = checkpoints_in(self._run_folder).values()
        rolling = [path for path in checkpoints if path.name.startswith("rolling")]
        for path in rolling[:-_ROLLING_KEPT]:
            path.unlink()
        needed = self._needed_increments()
        unneeded = [path for path in _increments_in(self._folder) if path.name not in needed]
        drafts = [path for path in self._folder.glob(".*") if _DRAFT.fullmatch(path.name)]
        for path in (*unneeded, *drafts):
            path.unlink()

    def _needed_increments(self) -> set[str]:
        if self._store is None:
            return set()
        self._needs = {
            path: self._needs[path] if path in self._needs else _needed_by(path)
            for path in checkpoints_in(self._run_folder).values()
        }
        return set().union(*self._needs.values())


def _whole_state(checkpoint: Path, device: torch.device | None) -> dict[str, Any]:
    state = load_state(checkpoint, device=device).get(_ROOT)
    if state is None:
        raise Damaged(f"{checkpoint} is not a checkpoint")
    for _ in _load_increments(checkpoint.parent, state):
        pass  # loading one checks it
    return state


def _increments_in(folder: Path) -> dict[Path, int]:
    """Return the increments' files, each with the time after its last step."""
    stops = {}
    for path in folder.glob("replay-*"):
        if match := _INCREMENT.fullmatch(path.name):
            stops[path] = int(match[2])
    return stops


def _load_increments(folder: Path, state: dict[str, Any]) -> Iterator[dict[str, Any]]:
    for start, stop, checksum in state["increments"]:
        yield load_state(folder / _increment_name(start, stop), checksum)


def _increment_name(start: int, stop: int) -> str:
    return f"replay-{start}-{stop}.safetensors"


def _needed_by(checkpoint: Path) -> set[str]:
    """Return the names of the increments that a checkpoint needs.

    One that is damaged or unreadable may be put right, and then need any of them.
    """
    present = {path.name for path in _increments_in(checkpoint.parent)}
    with suppress(InputError, LookupError, TypeError, ValueError):
        increments = peek(checkpoint)[_ROOT]["increments"]
        named = {_increment_name(start, stop) for start, stop, _ in increments}
        if named <= present:
            return named
    return present
