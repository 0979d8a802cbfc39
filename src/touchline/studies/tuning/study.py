"""A search's folder, and its Optuna study."""

import logging
import reprlib
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import optuna
from filelock import FileLock
from optuna.storages.journal import JournalFileBackend, JournalStorage

from touchline.base.errors import InputError
from touchline.runs.identity.fingerprint import fingerprint
from touchline.runs.identity.work import NOTE, Identity
from touchline.runs.spec import RunSpec
from touchline.runs.storage.run_folder import folder_name
from touchline.settings.resolve import differing
from touchline.studies.options import TuningOptions

FORMAT_VERSION = 1
FACTS = "touchline"  # the study's attribute that says what it is a search for
OVERRIDDEN = "touchline_overridden"  # the settings that its command line replaced
GIVEN = "given"  # a trial's searched settings, without what was derived for them
_LONGEST_NAME_IN_A_FOLDER = 40
_NOT_LEARNING = ("n_timesteps", "eval_freq", "eval_episodes", "n_eval_envs")

logger = logging.getLogger("touchline")


@dataclass(frozen=True)
class StudyPlace:
    folder: Path
    storage: str
    name: str

    @classmethod
    def of(cls, spec: RunSpec, options: TuningOptions) -> Self:
        env, label = spec.recipe().name, options.study_name or _for_a_folder(spec.options.name)
        named = f"_{label}" if label else ""
        folder = spec.options.log_folder / spec.algo / folder_name(f"{env}_study{named}")
        storage = options.storage or str(folder / "journal.log")
        if "://" not in storage:
            if not storage.endswith(".log"):
                raise InputError(
                    f"--storage takes a database URL, such as sqlite:///{storage}, or a .log file."
                )
            storage = str(Path(storage).resolve())
        return cls(folder, storage, options.study_name or f"{spec.algo}-{env}{named}")

    def open(self, create: bool = False, pruner: Any = None) -> optuna.Study:
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        try:
            if create:
                return optuna.create_study(
                    storage=self._storage(create),
                    study_name=self.name,
                    direction="maximize",
                    load_if_exists=True,
                )
            return optuna.load_study(
                storage=self._storage(create), study_name=self.name, pruner=pruner
            )
        except (KeyError, FileNotFoundError):
            raise InputError(
                f"There is no study '{self.name}'. Check -f, --storage and --study-name."
            ) from None
        except Exception as error:  # each database driver has its own
            raise InputError(
                f"Cannot open the study's storage: {str(error).splitlines()[0]}"
            ) from error

    def _storage(self, create: bool) -> Any:
        if "://" in self.storage:
            return self.storage
        if create:
            Path(self.storage).parent.mkdir(parents=True, exist_ok=True)
        elif not Path(self.storage).exists():
            raise FileNotFoundError
        # Unlike Optuna's own lock, this one is let go of by a killed process.
        lock: Any = FileLock(f"{self.storage}.flock")
        return JournalStorage(JournalFileBackend(self.storage, lock))


def _for_a_folder(name: str | None) -> str | None:
    """Names that differ give folders that differ, whatever characters they lose."""
    safe = name and folder_name(name)[:_LONGEST_NAME_IN_A_FOLDER]
    return safe if safe == name else f"{safe}-{fingerprint(name)[:8]}"


def facts_of(study: optuna.Study) -> dict[str, Any] | None:
    """None for a new study."""
    facts = study.user_attrs.get(FACTS)
    if facts is None and study.trials:
        raise InputError(
            f"The study '{study.study_name}' is not one of Touchline's. Give another --study-name."
        )
    if facts is not None and facts["format_version"] != FORMAT_VERSION:
        raise InputError(
            f"The study is in format {facts['format_version']}; this version reads {FORMAT_VERSION}."
        )
    return facts


def changes(keys: list[str], then: dict[str, Any], now: dict[str, Any]) -> str:
    return "; ".join(
        f"{key} was {reprlib.repr(then.get(key))} and is {reprlib.repr(now.get(key))}"
        for key in keys
    )


def identity_changes(known: dict[str, Any], now: Identity, study_name: str) -> list[str]:
    """How the name, env and callback objects differ from those in a study's facts, if it has them.

    A change that only a digest shows may be a harmless edit, so that is warned of and not listed.
    """
    then = Identity.from_data(known, known["settings"], known.get("name"), known.get(NOTE, {}))
    labels: list[dict[str, Any]] = [{"name": each.name} for each in (then, now)]
    if NOTE in known:
        for shown, each in zip(labels, (then, now), strict=True):
            shown |= {
                "the env": each.env.label,
                "the list of callbacks": [mark.label for mark in each.callbacks],
            }
    if changed := differing(*labels):
        return [f"{key} was {labels[0][key]!r} and is {labels[1][key]!r}" for key in changed]
    for before, mark in zip((then.env, *then.callbacks), (now.env, *now.callbacks), strict=False):
        if before.contradicts(mark):
            logger.warning(
                "The code or data of %s has changed since the study '%s' began. "
                "If that can change a score, begin another with --study-name.",
                mark.label,
                study_name,
            )
    return []


def _study_of_a_trial(spec: RunSpec, options: TuningOptions) -> optuna.Study:
    """The run's name may be that of the study, or only its own."""
    if spec.options.name:
        with suppress(InputError):
            return StudyPlace.of(spec, options).open()
    return StudyPlace.of(spec.with_options(name=None), options).open()


def trial_values(
    spec: RunSpec, options: TuningOptions, overrides: dict[str, Any]
) -> dict[str, Any]:
    """The overrides, with the searched settings as trial `options.trial_id` had them.

    As in the Zoo an override wins, unless it only repeats one that the search was given.
    """
    study, number = _study_of_a_trial(spec, options), options.trial_id
    facts, trials = (
        facts_of(study),
        [trial for trial in study.trials if "settings" in trial.user_attrs],
    )
    trial = next((trial for trial in trials if trial.number == number), None)
    if facts is None or trial is None:
        raise InputError(
            f"The study '{study.study_name}' has no trial {number}: it has {len(trials)}, from 0."
        )
    if facts["algo"] != spec.algo:
        raise InputError(f"The study '{study.study_name}' is for {facts['algo']}, not {spec.algo}.")
    values = trial.user_attrs["settings"]
    now = spec.settings.to_data()
    others = differing(facts["settings"], now)
    repeated = set(study.user_attrs.get(OVERRIDDEN, ())) - set(others)
    kept = {
        key: value for key, value in overrides.items() if key not in values or key not in repeated
    }
    then, now = (
        facts["settings"] | values,
        now | {key: value for key, value in values.items() if key not in kept},
    )
    unset = ["policy"] * (
        None in (then["policy"], now["policy"])
    )  # then the observations choose it
    if changed := [key for key in differing(then, now) if key not in (*_NOT_LEARNING, *unset)]:
        logger.warning("This run differs from trial %s: %s.", number, changes(changed, then, now))
    return values | trial.user_attrs.get(GIVEN, {}) | kept
