"""A run's `checkpoints` folder. `docs/resuming.md` gives the format.

A checkpoint is one file, which is also a model. Replay lies beside the checkpoints in increments,
which they share: each holds the steps that were new when it was written. A run's replays are
numbered from 1. The first one's `increments` and `head` are at the top of a checkpoint's state, and
those of the rest in `other_replays`.

Each rank after the first has such a folder of its own, in `ranks/R-of-N`. Rank 0 writes last, and
its checkpoint is whole only with one of the same step in each of those.
"""

import re
import shutil
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch

from touchline.base.errors import InputError
from touchline.base.files import reading
from touchline.models.locating import CHECKPOINTS, checkpoints_in
from touchline.parts.experience.replay.store import Store
from touchline.runs.storage.state_file import Arrays, Damaged, load_state, peek, save_state

PARTS = "ranks"
_ROLLING_KEPT = 2
_BYTES_IN_AN_INCREMENT = 2**26
_CPU = torch.device("cpu")
_ROOT = "!run"  # no group of the model in the same file has this name
_INCREMENT = re.compile(r"replay(\d*)-(\d+)-(\d+)(?:-deal\d+)?\.safetensors")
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
            state = _whole_state(path, device)
            for rank in range(1, ranks_in(state)):
                _whole_state(_part_of(run_folder, state["steps"], rank, ranks_in(state)), _CPU)
            return state, faults
        except Damaged as fault:
            if f"{fault}." not in faults:
                faults.append(f"{fault}.")
    return None, faults


def ranks_in(state: dict[str, Any]) -> int:
    """Return the number of ranks that wrote a checkpoint."""
    return int(state.get("ranks", 1))


def part_folder(run_folder: Path, rank: int, count: int) -> Path:
    """Return the folder in which a rank's `checkpoints` are."""
    return run_folder / PARTS / f"{rank}-of-{count}" if rank else run_folder


def state_in(checkpoint: Path, device: torch.device | None) -> dict[str, Any]:
    """Return the state in a checkpoint, without looking at its replay."""
    state = load_state(checkpoint, device=device).get(_ROOT)
    if state is None:
        raise Damaged(f"{checkpoint} is not a checkpoint")
    return state


def stored_replay(
    run_folder: Path, steps: int, rank: int, count: int, number: int
) -> tuple[dict[str, Any], Iterator[dict[str, Any]]]:
    """Return the head and the increments of a rank's replay in the checkpoint of this step."""
    checkpoint = _part_of(run_folder, steps, rank, count)
    state = state_in(checkpoint, _CPU)
    return _replays_in(state)[number]["head"], _loaded(checkpoint.parent, state, number)


def parts_after(run_folder: Path, steps: int) -> list[Path]:
    """Return the other ranks' checkpoints from after this step."""
    parts = map(checkpoints_in, run_folder.glob(f"{PARTS}/*"))
    return [path for part in parts for own_steps, path in part.items() if own_steps > steps]


def files_after(run_folder: Path, state: dict[str, Any]) -> list[Path]:
    """Return the checkpoints and the increments that were written after this state."""
    later = [path for steps, path in checkpoints_in(run_folder).items() if steps > state["steps"]]
    times = {number: each["head"]["time"] for number, each in _replays_in(state).items()}
    increments = _increments_in(run_folder / CHECKPOINTS).items()
    return later + [path for path, (number, stop) in increments if stop > times.get(number, 0)]


class Checkpoints:
    """Writes a run's checkpoints, with the increments of its replays' `stores`."""

    def __init__(self, run_folder: Path, stores: Sequence[Store]) -> None:
        self._run_folder = run_folder
        self._folder = run_folder / CHECKPOINTS
        self._stores = dict(enumerate(stores, 1))
        self._increments: dict[int, list[Increment]] = {number: [] for number in self._stores}
        self._deal = 0  # how often the replays have been dealt to another number of ranks
        self._needs: dict[Path, set[str]] = {}  # the names of each checkpoint's increments

    def write(
        self, state: dict[str, Any], model: tuple[Arrays, dict[str, str]], steps: int, keep: bool
    ) -> None:
        """Write a checkpoint. Without `keep` it is a rolling one, of which only the newest stay.

        `model` is the arrays and the metadata of the model's file.
        """
        self._folder.mkdir(exist_ok=True)
        replays: list[dict[str, Any]] = [
            {"increments": self._write_increments(number), "head": store.head()}
            for number, store in self._stores.items()
        ]
        first, *others = replays or [{"increments": [], "head": None}]
        new_path = self._folder / f"{'step' if keep else 'rolling'}-{steps}.safetensors"
        path = checkpoints_in(self._run_folder).get(steps, new_path)
        state = state | first | {"other_replays": others, "steps": steps, "deal": self._deal}
        arrays, metadata = model
        save_state({_ROOT: state}, path, arrays, **metadata)
        self._needs.pop(path, None)
        self._prune()

    def continue_from(self, state: dict[str, Any]) -> None:
        """Bring the replays back to a checkpoint's state."""
        replays = _replays_in(state)
        self._deal = state.get("deal", 0)
        for number, store in self._stores.items():
            self._increments[number] = replays[number]["increments"]
            store.rebuild(replays[number]["head"], _loaded(self._folder, state, number))

    def begin_new_deal(self, state: dict[str, Any]) -> None:
        """Go on from a state of other ranks, whose increments must not be written over."""
        self._deal = state.get("deal", 0) + 1

    def _write_increments(self, number: int) -> list[Increment]:
        """Write a store's new steps, and return all of the increments that it needs."""
        store = self._stores[number]
        increments = self._increments[number] = [
            (start, stop, checksum)
            for start, stop, checksum in self._increments[number]
            if stop > store.first_held
        ]
        first = increments[-1][1] if increments else store.first_held
        longest = max(_BYTES_IN_AN_INCREMENT // store.bytes_a_step, 1)
        for start in range(first, store.time, longest):
            stop = min(start + longest, store.time)
            path = self._folder / _increment_name(number, start, stop, self._deal)
            checksum = save_state(store.increment(start, stop), path)
            increments.append((start, stop, checksum))
        return increments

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
        self._prune_parts()

    def _prune_parts(self) -> None:
        """Delete the parts of a number of ranks that no checkpoint has any more."""
        parts = list(self._run_folder.glob(f"{PARTS}/*-of-*"))
        if not parts:
            return
        with suppress(InputError):  # a damaged checkpoint may be put right, and need any
            checkpoints = checkpoints_in(self._run_folder).values()
            endings = tuple(f"-of-{ranks_in(peek(path)[_ROOT])}" for path in checkpoints)
            for part in parts:
                if not part.name.endswith(endings):
                    shutil.rmtree(part)

    def _needed_increments(self) -> set[str]:
        if not self._stores:
            return set()
        self._needs = {
            path: self._needs[path] if path in self._needs else _needed_by(path)
            for path in checkpoints_in(self._run_folder).values()
        }
        return set().union(*self._needs.values())


def _whole_state(checkpoint: Path, device: torch.device | None) -> dict[str, Any]:
    state = state_in(checkpoint, device)
    for number in _replays_in(state):
        for _ in _loaded(checkpoint.parent, state, number):
            pass  # loading one checks it
    return state


def _part_of(run_folder: Path, steps: int, rank: int, count: int) -> Path:
    folder = part_folder(run_folder, rank, count)
    path = checkpoints_in(folder).get(steps)
    if path is None:
        raise Damaged(f"{folder} has lost its checkpoint of step {steps:,}")
    return path


def _replays_in(state: dict[str, Any]) -> dict[int, dict[str, Any]]:
    """Return the `increments` and the `head` of each replay in a checkpoint, by its number."""
    if state["head"] is None:
        return {}
    return dict(enumerate([state, *state.get("other_replays", ())], 1))


def _increments_in(folder: Path) -> dict[Path, tuple[int, int]]:
    """Return the increments' files, each with its replay's number and the time after its end."""
    found = {}
    for path in folder.glob("replay*"):
        if match := _INCREMENT.fullmatch(path.name):
            found[path] = (int(match[1] or 1), int(match[3]))
    return found


def _loaded(folder: Path, state: dict[str, Any], number: int) -> Iterator[dict[str, Any]]:
    for start, stop, checksum in _replays_in(state)[number]["increments"]:
        name = _increment_name(number, start, stop, state.get("deal", 0))
        yield load_state(folder / name, checksum)


def _increment_name(number: int, start: int, stop: int, deal: int) -> str:
    ending = f"-deal{deal}" if deal else ""
    return f"replay{number if number > 1 else ''}-{start}-{stop}{ending}.safetensors"


def _needed_by(checkpoint: Path) -> set[str]:
    """Return the names of the increments that a checkpoint needs.

    One that is damaged or unreadable may be put right, and then need any of them.
    """
    present = {path.name for path in _increments_in(checkpoint.parent)}
    with suppress(InputError, LookupError, TypeError, ValueError):
        state = peek(checkpoint)[_ROOT]
        named = {
            _increment_name(number, start, stop, state.get("deal", 0))
            for number, replay in _replays_in(state).items()
            for start, stop, _ in replay["increments"]
        }
        if named <= present:
            return named
    return present
