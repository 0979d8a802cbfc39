"""A run's `checkpoints` folder. `docs/resuming.md` gives the format."""

import logging
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from touchline.errors import InputError
from touchline.experiment.state_file import Arrays, Damaged, load_state, peek, save_state
from touchline.learning.replay.store import Store

FOLDER = "checkpoints"
_ROLLING_KEPT = 2
_BYTES_IN_AN_INCREMENT = 2**26
_ROOT = "!run"  # no group of the model in the same file has this name

logger = logging.getLogger("touchline")


def checkpoints_in(run_folder: Path) -> dict[int, Path]:
    """By their steps, from the oldest."""
    matches = (
        (re.fullmatch(r"(?:rolling|step)-(\d+)\.safetensors", p.name), p) for p in run_folder.glob(f"{FOLDER}/*")
    )
    return dict(sorted((int(match[1]), path) for match, path in matches if match))


def newest_whole(run_folder: Path) -> dict[str, Any] | None:
    """The state in the newest checkpoint that is as it was written, with all of its replay. None if there is none."""
    faults = []
    for path in reversed(checkpoints_in(run_folder).values()):
        try:
            state = load_state(path).get(_ROOT)
            if state is None:
                raise Damaged(f"{path} is not a checkpoint")
            for _ in _increments(path.parent, state):
                pass
        except Damaged as fault:
            faults.append(str(fault))
            continue
        for reason in faults:
            logger.warning("%s. Falling back to %s.", reason, path.name)
        return state
    if faults:
        raise InputError("No checkpoint is whole.\n" + "\n".join(dict.fromkeys(faults)))
    return None


def _increments(folder: Path, state: dict[str, Any]) -> Iterator[dict[str, Any]]:
    for start, stop, checksum in state["increments"]:
        yield load_state(folder / _increment_name(start, stop), checksum)


def _increment_name(start: int, stop: int) -> str:
    return f"replay-{start}-{stop}.safetensors"


class Checkpoints:
    """Each is one file that is also a model. Replay lies beside them in increments, which they share."""

    def __init__(self, run_folder: Path, store: Store | None) -> None:
        self._run_folder, self._folder, self._store = run_folder, run_folder / FOLDER, store
        self._increments: list[tuple[int, int, str]] = []  # the first time, the time after the last, the checksum
        self._needs: dict[Path, set[str]] = {}

    def write(self, state: dict[str, Any], model: tuple[Arrays, dict[str, str]], steps: int, keep: bool) -> None:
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
        """Brings back the replay, and sets aside the damaged checkpoints that came later."""
        self._increments = state["increments"]
        if self._store is not None:
            self._store.rebuild(state["head"], _increments(self._folder, state))
        for steps, path in checkpoints_in(self._run_folder).items():
            if steps > state["steps"]:
                path.replace(path.with_suffix(".damaged"))

    def _write_increments(self, store: Store) -> None:
        self._increments = [increment for increment in self._increments if increment[1] > store.first_held]
        first = self._increments[-1][1] if self._increments else store.first_held
        longest = max(_BYTES_IN_AN_INCREMENT // store.bytes_a_step, 1)
        for start in range(first, store.time, longest):
            stop = min(start + longest, store.time)
            checksum = save_state(store.increment(start, stop), self._folder / _increment_name(start, stop))
            self._increments.append((start, stop, checksum))

    def _prune(self) -> None:
        rolling = [path for path in checkpoints_in(self._run_folder).values() if path.name.startswith("rolling")]
        for path in rolling[:-_ROLLING_KEPT]:
            path.unlink()
        paths = checkpoints_in(self._run_folder).values() if self._store is not None else ()
        self._needs = {path: self._needs[path] if path in self._needs else _needed_by(path) for path in paths}
        needed = set().union(*self._needs.values())
        drafts = *self._folder.glob(".*.part"), *self._folder.glob(".tmp*")  # ours and safetensors', left by a kill
        for path in (*self._folder.glob("replay-*"), *drafts):
            if path.name not in needed:
                path.unlink()


def _needed_by(checkpoint: Path) -> set[str]:
    with suppress(InputError, LookupError):
        return {_increment_name(start, stop) for start, stop, _ in peek(checkpoint)[_ROOT]["increments"]}
    return set()
