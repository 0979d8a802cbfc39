"""A run's `checkpoints` folder. `docs/resuming.md` gives the format."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch

from touchline.base.errors import InputError
from touchline.base.files import reading
from touchline.parts.experience.replay.store import Store
from touchline.runs.storage.state_file import Arrays, Damaged, load_state, peek, save_state

FOLDER = "checkpoints"
_ROLLING_KEPT = 2
_BYTES_IN_AN_INCREMENT = 2**26
_ROOT = "!run"  # no group of the model in the same file has this name
_INCREMENT = re.compile(r"replay-(\d+)-(\d+)\.safetensors")
_DRAFT = re.compile(r"\..+\.safetensors\.part|\.tmp\w{6}")  # ours and safetensors', left by a kill


def checkpoints_in(run_folder: Path) -> dict[int, Path]:
    """By their steps, from the oldest."""
    matches = (
        (re.fullmatch(r"(?:rolling|step)-(\d+)\.safetensors", p.name), p)
        for p in run_folder.glob(f"{FOLDER}/*")
    )
    return dict(sorted((int(match[1]), path) for match, path in matches if match))


def newest_whole(
    run_folder: Path, device: torch.device | None = None
) -> tuple[dict[str, Any] | None, list[str]]:
    """Returns the state in the newest checkpoint that is as it was written, with all of its replay.

    That is None if there is none. With it come the faults of the later ones. A file that is
    unreadable may be whole, so that is an error.
    """
    with suppress(FileNotFoundError), reading(run_folder / FOLDER):
        list((run_folder / FOLDER).iterdir())  # a glob takes an unreadable folder for an empty one
    faults: list[str] = []
    for path in reversed(checkpoints_in(run_folder).values()):
        try:
            state = load_state(path, device=device).get(_ROOT)
            if state is None:
                raise Damaged(f"{path} is not a checkpoint")
            for _ in _increments(path.parent, state):
                pass
            return state, faults
        except Damaged as fault:
            if f"{fault}." not in faults:
                faults.append(f"{fault}.")
    return None, faults


def files_after(run_folder: Path, state: dict[str, Any]) -> list[Path]:
    """Returns the checkpoints and the replay files that were written after this state."""
    later = [path for steps, path in checkpoints_in(run_folder).items() if steps > state["steps"]]
    time = state["head"]["time"] if state["head"] else 0
    return later + [
        path for path, stop in _increments_in(run_folder / FOLDER).items() if stop > time
    ]


def _increments_in(folder: Path) -> dict[Path, int]:
    """Returns the replay files, each with the time after its last step."""
    matches = ((path, _INCREMENT.fullmatch(path.name)) for path in folder.glob("replay-*"))
    return {path: int(match[2]) for path, match in matches if match}


def _increments(folder: Path, state: dict[str, Any]) -> Iterator[dict[str, Any]]:
    for start, stop, checksum in state["increments"]:
        yield load_state(folder / _increment_name(start, stop), checksum)


def _increment_name(start: int, stop: int) -> str:
    return f"replay-{start}-{stop}.safetensors"


class Checkpoints:
    """Each is one file that is also a model. Replay lies beside them in increments, which they share."""

    def __init__(self, run_folder: Path, store: Store | None) -> None:
        self._run_folder, self._folder, self._store = run_folder, run_folder / FOLDER, store
        self._increments: list[
            tuple[int, int, str]
        ] = []  # the first time, the time after the last, the checksum
        self._needs: dict[Path, set[str]] = {}

    def write(
        self, state: dict[str, Any], model: tuple[Arrays, dict[str, str]], steps: int, keep: bool
    ) -> None:
        """Without `keep` it is a rolling one, of which only the newest stay."""
        self._folder.mkdir(exist_ok=True)
        if self._store is not None:
            self._write_increments(self._store)
        path = checkpoints_in(self._run_folder).get(steps)
        path = path or self._folder / f"{'step' if keep else 'rolling'}-{steps}.safetensors"
        replay = {"increments": self._increments, "head": self._store and self._store.head()}
        save_state({_ROOT: state | replay | {"steps": steps}}, path, model[0], **model[1])
        self._needs.pop(path, None)
        self._prune()

    def continue_from(self, state: dict[str, Any]) -> None:
        """Brings back the replay."""
        self._increments = state["increments"]
        if self._store is not None:
            self._store.rebuild(state["head"], _increments(self._folder, state))

    def _write_increments(self, store: Store) -> None:
        self._increments = [
            increment for increment in self._increments if increment[1] > store.first_held
        ]
        first = self._increments[-1][1] if self._increments else store.first_held
        longest = max(_BYTES_IN_AN_INCREMENT // store.bytes_a_step, 1)
        for start in range(first, store.time, longest):
            stop = min(start + longest, store.time)
            checksum = save_state(
                store.increment(start, stop), self._folder / _increment_name(start, stop)
            )
            self._increments.append((start, stop, checksum))

    def _prune(self) -> None:
        rolling = [
            path
            for path in checkpoints_in(self._run_folder).values()
            if path.name.startswith("rolling")
        ]
        for path in rolling[:-_ROLLING_KEPT]:
            path.unlink()
        paths = checkpoints_in(self._run_folder).values() if self._store is not None else ()
        self._needs = {
            path: self._needs[path] if path in self._needs else _needed_by(path) for path in paths
        }
        needed = set().union(*self._needs.values())
        unneeded = [path for path in _increments_in(self._folder) if path.name not in needed]
        drafts = [path for path in self._folder.glob(".*") if _DRAFT.fullmatch(path.name)]
        for path in (*unneeded, *drafts):
            path.unlink()


def _needed_by(checkpoint: Path) -> set[str]:
    """One that is damaged or unreadable may be put right, and then need any of the files."""
    present = {path.name for path in _increments_in(checkpoint.parent)}
    with suppress(InputError, LookupError, TypeError, ValueError):
        named = {
            _increment_name(start, stop) for start, stop, _ in peek(checkpoint)[_ROOT]["increments"]
        }
        if named <= present:
            return named
    return present
