"""Match a sweep's runs with the folders in which the same work has been begun or finished."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock

from touchline.base.errors import InputError
from touchline.models.locating import CHECKPOINTS, checkpoints_in
from touchline.runs.identity.marks import objects_of
from touchline.runs.identity.work import Identity
from touchline.runs.resuming import is_finished
from touchline.runs.spec import RunSpec, settings_in
from touchline.runs.storage.record import RECORD, read_record
from touchline.runs.storage.run_folder import RunFolder, create_for, read_summary
from touchline.studies.results import StudyRun
from touchline.studies.runners.jobs import claim
from touchline.studies.sweeps.grid import Point

# These can change a result, so a run that has begun keeps its own.
_FIXED_OPTIONS = {"device", "compile", "num_threads", "workers"}

logger = logging.getLogger("touchline")


@dataclass
class Slot:
    """One run of a sweep: what it is, where it is, and how far it has got."""

    spec: RunSpec
    values: dict[str, Any]  # those of the grid
    objects: dict[str, Any]  # the marks of its env, algorithm and callbacks
    folder: Path | None = None
    status: str = "waiting"
    error: str = ""

    def __post_init__(self) -> None:
        spec = self.spec
        settings = spec.settings.to_data()
        name = spec.options.name
        self.identity = Identity.from_data(spec.identity(), settings, name, self.objects)

    def outcome(self) -> StudyRun:
        """Return the run as the user sees it."""
        env = self.identity.env.label
        return StudyRun(self.spec, env, self.values, self.folder, self.status, self.error)


class Ledger:
    """The slots of a sweep. Making it only reads the log folder."""

    def __init__(self, points: Sequence[Point], callbacks: Sequence[Any]) -> None:
        self.slots = [
            Slot(each.spec, each.values, objects_of(each.spec, callbacks)) for each in points
        ]
        self.log_folder = points[0].spec.options.log_folder
        self._algos = {point.spec.algo for point in points}
        self._passed_over: set[Path] = set()
        # Slots with one key and seed differ only in a digest, as two lambdas may.
        self._by_work = defaultdict[tuple[str, int], list[Slot]](list)
        for slot in self.slots:
            alike = self._by_work[slot.identity.key, slot.spec.options.seed]
            if any(not other.identity.contradiction(slot.identity) for other in alike):
                raise InputError(
                    "Two of the sweep's runs would be the same. "
                    "Give each algorithm, env, value and seed once."
                )
            alike.append(slot)
        self._find_earlier_runs()

    @property
    def due(self) -> list[Slot]:
        """The slots whose runs had not finished before."""
        return [slot for slot in self.slots if slot.status != "skipped"]

    def claim_folders(self) -> None:
        """Give each run that is due a folder and a record."""
        self.log_folder.mkdir(parents=True, exist_ok=True)
        with FileLock(self.log_folder / ".sweep.lock"):
            self._find_earlier_runs()  # another sweep may have just begun
            for slot in self.due:
                slot.folder = slot.folder or create_for(slot.spec)
                if _has_begun(slot.folder):
                    _warn_of_kept_options(slot.spec, slot.folder)
                else:
                    _claim_anew(slot, slot.folder)

    def _find_earlier_runs(self) -> None:
        for label in {slot.spec.label for slot in self.slots}:
            records = (self.log_folder / label).glob(f"*/{RECORD}")
            for folder in sorted(record.parent for record in records):
                try:
                    self._consider(folder)
                except (InputError, LookupError) as error:
                    self._pass_over(folder, str(error))

    def _consider(self, folder: Path) -> None:
        record = read_record(folder)
        if record["algo"] not in self._algos:
            return  # another module's class of the same name, which must not be imported
        then = Identity.recorded(folder, record, settings_in(folder, record).to_data())
        reason = None
        for slot in self._by_work.get((then.key, record["seed"]), ()):
            reason = then.contradiction(slot.identity)
            if reason is not None:
                continue
            if slot.status != "skipped":
                slot.folder = folder
                slot.status = "skipped" if is_finished(folder) else "waiting"
            return
        if reason is not None:
            self._pass_over(folder, reason)

    def _pass_over(self, folder: Path, reason: str) -> None:
        if folder not in self._passed_over:
            self._passed_over.add(folder)
            logger.warning("%s does not count as a run of this sweep: %s", folder, reason)


def _has_begun(folder: Path) -> bool:
    """Tell whether the folder holds more than the checkpoint of step 0."""
    saved = {*folder.glob(f"{CHECKPOINTS}/[!.]*"), *folder.glob("*model.safetensors")}
    later = saved - {checkpoints_in(folder).get(0)}
    return bool(later or read_summary(folder).get("steps"))


def _claim_anew(slot: Slot, folder: Path) -> None:
    """Give today's options to a run that has nothing to lose, unless another process has it."""
    with suppress(InputError), RunFolder(folder):
        first_checkpoint = checkpoints_in(folder).get(0)
        if first_checkpoint is not None:
            first_checkpoint.unlink()
        claim(slot.spec, folder, slot.objects)


def _warn_of_kept_options(spec: RunSpec, folder: Path) -> None:
    asked = spec.options.model_dump(include=_FIXED_OPTIONS, exclude_defaults=True)
    recorded = read_record(folder)["options"]
    kept = [name for name, value in asked.items() if recorded.get(name) != value]
    if kept:
        logger.warning("%s goes on with the %s that it began with.", folder, ", ".join(kept))
