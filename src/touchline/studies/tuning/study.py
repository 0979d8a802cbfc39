"""Find a search's folder and its Optuna study, and read a trial's values from it."""

import logging
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import optuna
from filelock import FileLock
from optuna.storages.journal import JournalFileBackend, JournalStorage

from touchline.base.errors import InputError
from touchline.runs.identity.fingerprint import fingerprint
from touchline.runs.spec import RunSpec
from touchline.runs.storage.run_folder import folder_name
from touchline.settings.resolve import differing
from touchline.studies.options import TuningOptions
from touchline.studies.tuning.facts import (
    GIVEN,
    OVERRIDDEN,
    SETTINGS,
    describe_changes,
    read_facts,
    starting_settings,
)

_LONGEST_NAME_IN_A_FOLDER = 40
_NOT_ABOUT_LEARNING = {
    "n_timesteps",
    "eval_freq",
    "eval_episodes",
    "n_eval_envs",
    "log_info",
    "best_by",
}

logger = logging.getLogger("touchline")


@dataclass(frozen=True)
class StudyPlace:
    """A study's folder, the URL or journal file that stores it, and its name there."""

    folder: Path
    storage: str
    name: str

    @classmethod
    def of(cls, spec: RunSpec, options: TuningOptions) -> Self:
        """Return the place of the study that starts from `spec`."""
        env = spec.recipe().name
        label = options.study_name or _for_a_folder(spec.options.name)
        suffix = f"_{label}" if label else ""
        folder = spec.options.log_folder / spec.label / folder_name(f"{env}_study{suffix}")
        storage = options.storage or str(folder / "journal.log")
        if "://" not in storage:
            if not storage.endswith(".log"):
                raise InputError(
                    f"--storage takes a database URL, such as sqlite:///{storage}, or a .log file."
                )
            storage = str(Path(storage).resolve())
        return cls(folder, storage, options.study_name or f"{spec.label}-{env}{suffix}")

    def open(self, create: bool = False, pruner: Any = None) -> optuna.Study:
        """Open the study, which must exist unless `create` is set."""
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        try:
            storage = self._open_storage(create)
            if create:
                return optuna.create_study(
                    storage=storage, study_name=self.name, direction="maximize", load_if_exists=True
                )
            return optuna.load_study(storage=storage, study_name=self.name, pruner=pruner)
        except (KeyError, FileNotFoundError):
            raise InputError(
                f"There is no study '{self.name}'. Check -f, --storage and --study-name."
            ) from None
        except Exception as error:  # each database driver has its own
            reason = str(error).partition("\n")[0]
            raise InputError(f"Cannot open the study's storage: {reason}") from error

    def _open_storage(self, create: bool) -> Any:
        if "://" in self.storage:
            return self.storage
        if create:
            Path(self.storage).parent.mkdir(parents=True, exist_ok=True)
        elif not Path(self.storage).exists():
            raise FileNotFoundError
        # A killed process lets go of this lock, as it would not of Optuna's own.
        lock: Any = FileLock(f"{self.storage}.flock")
        return JournalStorage(JournalFileBackend(self.storage, lock))


def live_trial(study: optuna.Study, number: int) -> optuna.Trial:
    """Return a running trial, which another process may have asked for."""
    # Optuna has no public way from a trial's number to its id.
    trial_id = study._storage.get_trial_id_from_study_id_trial_number(study._study_id, number)
    return optuna.Trial(study, trial_id)


def trial_values(
    spec: RunSpec, options: TuningOptions, overrides: dict[str, Any]
) -> dict[str, Any]:
    """Return the overrides, with the searched settings as trial `options.trial_id` had them.

    As in the Zoo an override wins, unless it only repeats one that the search was given.
    """
    study = _study_of_a_trial(spec, options)
    facts = read_facts(study)
    trials = {trial.number: trial for trial in study.trials if SETTINGS in trial.user_attrs}
    number = options.trial_id
    if facts is None or number not in trials:
        raise InputError(
            f"The study '{study.study_name}' has no trial {number}: it has {len(trials)}, from 0."
        )
    if facts["algo"] != spec.algo:
        raise InputError(f"The study '{study.study_name}' is for {facts['algo']}, not {spec.algo}.")

    noted = trials[number].user_attrs
    searched = noted[SETTINGS]
    started = starting_settings(facts)
    asked = spec.settings.to_data()
    repeated = set(study.user_attrs.get(OVERRIDDEN, ())) - set(differing(started, asked))
    outranked = repeated & searched.keys()
    kept = {key: value for key, value in overrides.items() if key not in outranked}
    taken = {key: value for key, value in searched.items() if key not in kept}
    _warn_of_differences(number, started | searched, asked | taken)
    return searched | noted.get(GIVEN, {}) | kept


def _study_of_a_trial(spec: RunSpec, options: TuningOptions) -> optuna.Study:
    """Open the study of the run's name, or else the one without a name."""
    if spec.options.name:
        with suppress(InputError):
            return StudyPlace.of(spec, options).open()
    return StudyPlace.of(spec.with_options(name=None), options).open()


def _warn_of_differences(number: int, trial: dict[str, Any], run: dict[str, Any]) -> None:
    ignored = set(_NOT_ABOUT_LEARNING)
    if trial["policy"] is None or run["policy"] is None:
        ignored.add("policy")  # the observations choose it
    changed = [key for key in differing(trial, run) if key not in ignored]
    if changed:
        changes = describe_changes(changed, trial, run)
        logger.warning("This run differs from trial %s: %s.", number, changes)


def _for_a_folder(name: str | None) -> str | None:
    """Make a name safe, so that different names stay different whatever characters they lose."""
    if name is None:
        return None
    safe = folder_name(name)[:_LONGEST_NAME_IN_A_FOLDER]
    return safe if safe == name else f"{safe}-{fingerprint(name)[:8]}"
