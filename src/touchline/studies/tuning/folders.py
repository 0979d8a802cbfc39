"""The folders of a study's trials, and the locks that say which process has each."""

import shutil
from pathlib import Path

from filelock import FileLock

from touchline.models.locating import CHECKPOINTS, checkpoints_in
from touchline.studies.history import TRIAL_LOCK


class TrialFolders:
    """The folders `trial_<N>` in `root`. A killed process lets go of its trials."""

    def __init__(self, root: Path, seeds: list[int]) -> None:
        self._root = root.resolve()
        self._seeds = seeds
        self._locks: dict[int, FileLock] = {}

    def of_trial(self, number: int) -> Path:
        """Return a trial's folder."""
        return self._root / f"trial_{number}"

    def of_runs(self, number: int) -> dict[int, Path]:
        """Return the folder of each of a trial's runs, by its seed."""
        folder = self.of_trial(number)
        if len(self._seeds) == 1:
            return {self._seeds[0]: folder}
        return {seed: folder / f"seed_{seed}" for seed in self._seeds}

    def is_held(self, number: int) -> bool:
        """Tell whether this process has the trial."""
        return number in self._locks

    def hold(self, number: int) -> None:
        """Take a trial, or raise filelock's `Timeout` if another process has it."""
        lock = FileLock(self.of_trial(number) / TRIAL_LOCK)
        lock.acquire(timeout=0)
        self._locks[number] = lock

    def release(self, number: int) -> None:
        """Let go of a trial."""
        self._locks.pop(number).release()

    def release_all(self) -> None:
        """Let go of every trial that this process has."""
        for number in list(self._locks):
            self.release(number)

    def delete_checkpoints(self, number: int, has_failed: bool) -> None:
        """Delete those of a trial that has ended, unless they are all that is left of a run."""
        for folder in self.of_runs(number).values():
            if not (has_failed and any(checkpoints_in(folder))):
                shutil.rmtree(folder / CHECKPOINTS, ignore_errors=True)
