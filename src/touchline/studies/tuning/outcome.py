"""Write what a study has found so far: its history, and the best trial's settings."""

import json
from collections.abc import Iterable
from typing import Any

import optuna

from touchline.base.files import write_whole
from touchline.runs.spec import RunSpec
from touchline.studies.history import History, TrialRow
from touchline.studies.results import StudyRun, Tuned
from touchline.studies.tuning.facts import FACTS, GIVEN, SETTINGS
from touchline.studies.tuning.folders import TrialFolders
from touchline.studies.tuning.study import StudyPlace


def write_outcome(
    study: optuna.Study, place: StudyPlace, folders: TrialFolders, start: RunSpec
) -> Tuned | None:
    """Write `study.json`, `trials.csv` and `best.yml`. Return None if no trial is complete.

    `start` has the starting settings, which are those of trial 0.
    """
    facts = study.user_attrs[FACTS]
    keys = list(facts["search_space"])
    trials = study.get_trials(deepcopy=False)
    first_values = _as_in_optuna(_values_in(start, keys))
    rows = []
    for trial in trials:
        values = trial.params if trial.number else first_values
        rows.append(TrialRow(trial.number, trial.state.name.lower(), trial.value, values))
    env = start.recipe().name
    best_by = start.settings.run.best_by
    history = History(start.algo, env, place.name, len(facts["seeds"]), rows, best_by)
    history.write(place.folder)

    best = history.best
    if best is None or best.score is None:
        return None
    noted = trials[best.number].user_attrs
    spec = start.with_settings(noted.get(GIVEN, noted[SETTINGS]), "the study")
    conf_file = place.folder / "best.yml"
    heading = f"# Trial {best.number}, with a score of {best.score:.6g}\n"
    write_whole(conf_file, (heading + spec.settings.to_yaml(env)).encode())
    runs = [
        StudyRun(spec.with_options(seed=seed), env, _values_in(spec, keys), folder, "finished")
        for seed, folder in folders.of_runs(best.number).items()
    ]
    settings = spec.settings.to_data()
    return Tuned(place.folder, conf_file, best.number, best.score, settings, runs, rows, best_by)


def _values_in(spec: RunSpec, keys: Iterable[str]) -> dict[str, Any]:
    """Look up dotted keys in the settings. One that is not there has None."""
    settings = spec.settings.to_data()
    values = {}
    for key in keys:
        value: Any = settings
        for name in key.split("."):
            value = value.get(name) if isinstance(value, dict) else None
        values[key] = value
    return values


def _as_in_optuna(values: dict[str, Any]) -> dict[str, Any]:
    """Spell values as a trial's parameters are spelt: as numbers and text."""
    return {
        key: json.dumps(value) if isinstance(value, dict | list) else value
        for key, value in values.items()
        if value is not None
    }
