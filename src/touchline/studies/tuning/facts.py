"""What a study stores about its task. Scores are comparable only if all trials had the same one."""

import logging
import reprlib
from typing import Any

import optuna

from touchline.base.errors import InputError
from touchline.runs.identity.marks import NOTE
from touchline.runs.identity.work import Identity
from touchline.runs.spec import RunSpec
from touchline.settings.entries import Entry
from touchline.settings.resolve import differing, resolve_quietly

FORMAT_VERSION = 1
# The attributes of a study.
FACTS = "touchline"  # what it is a search for
OVERRIDDEN = "touchline_overridden"  # the settings that its command line replaced
# The attributes of a trial.
SETTINGS = "settings"  # its searched settings
GIVEN = "given"  # the same, without what was derived for them
ERROR = "error"

_TASK = ("algo", "env", "eval_env", "trained_agent", "seeds", "n_evaluations", "search_space")
_MOST_CHANGES_SHOWN = 6

logger = logging.getLogger("touchline")


def make_facts(
    spec: RunSpec,
    objects: dict[str, Any],
    seeds: list[int],
    evaluations: int,
    space: dict[str, Any],
) -> dict[str, Any]:
    """Return the facts of a search that starts from `spec`, whose marks are `objects`."""
    return {
        **{key: value for key, value in spec.identity().items() if key != "seed"},
        "format_version": FORMAT_VERSION,
        "seeds": seeds,
        "n_evaluations": evaluations,
        "search_space": space,
        "settings": spec.settings.to_data(),
        "name": spec.options.name,
        NOTE: objects,
    }


def read_facts(study: optuna.Study) -> dict[str, Any] | None:
    """Return a study's facts, or None if it is new."""
    facts = study.user_attrs.get(FACTS)
    if facts is None:
        if study.trials:
            raise InputError(
                f"The study '{study.study_name}' is not one of Touchline's. "
                "Give another --study-name."
            )
        return None
    version = facts["format_version"]
    if version != FORMAT_VERSION:
        raise InputError(f"The study is in format {version}; this version reads {FORMAT_VERSION}.")
    return facts


def starting_settings(facts: dict[str, Any]) -> dict[str, Any]:
    """Return a study's starting settings, with the defaults of any that it is too old to have.

    The caller must have checked that the study's algorithm is the one that the user has named.
    """
    entry = Entry(facts["settings"], "the study", facts["algo"])
    return resolve_quietly(facts["algo"], entry, {}).to_data()


def require_same_task(then: dict[str, Any], now: dict[str, Any], study_name: str) -> None:
    """Refuse to go on with a study whose facts differ from today's.

    A change that only a digest shows may be a harmless edit, so that gets a warning.
    """
    began, asked = _compared(then, now)
    changed = differing(began, asked)[:_MOST_CHANGES_SHOWN]
    found = [describe_changes(changed, began, asked)] if changed else []
    began, asked = _labels(then, now)
    found += [f"{key} was {began[key]!r} and is {asked[key]!r}" for key in differing(began, asked)]
    if found:
        raise InputError(
            f"The study '{study_name}' began otherwise: {'; '.join(found)}. "
            "Go on as it began, or begin another with --study-name."
        )
    for label in _edited_objects(_identity(then), _identity(now)):
        logger.warning(
            "The code or data of %s has changed since the study '%s' began. "
            "If that can change a score, begin another with --study-name.",
            label,
            study_name,
        )
    if NOTE not in then and "use_rms_prop" in now["search_space"]:
        logger.warning(
            "Trials that Touchline 0.1.0 added to this study kept the starting optimiser, whatever "
            "their use_rms_prop. To compare optimisers, begin another with --study-name."
        )


def describe_changes(keys: list[str], then: dict[str, Any], now: dict[str, Any]) -> str:
    """Say in short what each key's value was and is."""
    return "; ".join(
        f"{key} was {reprlib.repr(then.get(key))} and is {reprlib.repr(now.get(key))}"
        for key in keys
    )


def _compared(then: dict[str, Any], now: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the task and the settings of each. Another algorithm's settings are not read."""
    began = {key: then.get(key) for key in _TASK}
    asked = {key: now.get(key) for key in _TASK}
    if then["algo"] != now["algo"]:
        return began, asked
    return began | starting_settings(then), asked | now["settings"]


def _labels(then: dict[str, Any], now: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the name of each, and the labels of its objects if the study has recorded any."""

    def labels_in(facts: dict[str, Any]) -> dict[str, Any]:
        identity = _identity(facts)
        if NOTE not in then:
            return {"name": identity.name}
        return {
            "name": identity.name,
            "the env": identity.env.label,
            "the evaluation env": identity.eval_env and identity.eval_env.label,
            "the list of callbacks": [mark.label for mark in identity.callbacks],
            "the model from memory": facts[NOTE].get("trained_model"),
            "the dataset": facts[NOTE].get("demonstrations"),
        }

    return labels_in(then), labels_in(now)


def _edited_objects(then: Identity, now: Identity) -> list[str]:
    pairs = [
        (then.algorithm, now.algorithm),
        (then.sides, now.sides),
        (then.players, now.players),
        (then.env, now.env),
        (then.eval_env, now.eval_env),
        *zip(then.callbacks, now.callbacks, strict=False),
    ]
    return [new.label for old, new in pairs if old and new and old.contradicts(new)]


def _identity(facts: dict[str, Any]) -> Identity:
    return Identity.from_data(facts, facts["settings"], facts.get("name"), facts.get(NOTE, {}))
