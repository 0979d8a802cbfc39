"""What a search may vary: the user's space, or else the one in the algorithm's record."""

import json
import logging
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import optuna
from pydantic import model_validator

from touchline.algorithms import ALGORITHMS, Record, find_algorithm
from touchline.base.errors import InputError
from touchline.base.fields import Number, Positive, Settings, setting
from touchline.base.references import path_of
from touchline.runs.spec import RunSpec
from touchline.settings.entries import Entry
from touchline.settings.faults import validated
from touchline.settings.yaml_file import Located, read_yaml

_MEASURE_A_TRIAL = ("n_timesteps", "eval_freq", "eval_episodes", "n_eval_envs", "eval_env_kwargs")
_NOISE = {"noise_type": "normal", "noise_std": 0.1}  # neither is valid without the other
_FEWEST_ROLLOUTS = 8

logger = logging.getLogger("touchline")


class Span(Settings):
    """The numbers from `low` to `high`."""

    low: Number
    high: Number
    log: bool = setting(False, "draw evenly on a logarithmic scale")
    step: Positive | None = setting(None, "the distance between values")
    whole: bool | None = setting(None, "take only whole numbers, where the setting does not tell")

    @model_validator(mode="after")
    def _check(self) -> Self:
        cannot_be_logarithmic = self.low <= 0 or self.step is not None
        if self.low >= self.high or (self.log and cannot_be_logarithmic):
            raise ValueError(
                "low must be less than high; with log, it must be above 0 and there is no step"
            )
        return self

    def suggest(self, trial: optuna.Trial, key: str) -> Any:
        """Draw the trial's value of the setting `key`."""
        if self.whole:
            step = int(self.step or 1)
            return trial.suggest_int(key, int(self.low), int(self.high), log=self.log, step=step)
        return trial.suggest_float(key, self.low, self.high, log=self.log, step=self.step)

    def to_data(self) -> Any:
        """Return the span as a study stores it."""
        return self.model_dump()


@dataclass(frozen=True)
class Choice:
    """One of a list of values."""

    values: list[Any]

    def suggest(self, trial: optuna.Trial, key: str) -> Any:
        """Draw the trial's value of the setting `key`."""
        labels = self.to_data()
        return self.values[labels.index(trial.suggest_categorical(key, labels))]

    def to_data(self) -> Any:
        """Return a label for each value, as Optuna stores only numbers and text."""
        return [_label(value) for value in self.values]


Space = dict[str, Span | Choice]


def search_space(spec: RunSpec, given: Path | Mapping[str, Any] | None) -> Space:
    """Read a space from a file or a dict, or else take the algorithm's.

    Each value, and each end of a span, is checked beside the spec's other settings.
    """
    entry = _space_of_algorithm(spec) if given is None else _read(given, "search_space")
    space = {}
    faults = []
    remarks: set[str] = set()
    for key, values in entry.values.items():
        try:
            space[str(key)] = _dimension(spec, str(key), values, remarks)
        except InputError as error:
            reason = str(error).rpartition(f"{key}: ")[2].lstrip(": ")
            has_lines = isinstance(entry.values, Located)
            place = entry.where((key,)) if has_lines else entry.source
            faults.append(f"{place}: {key}: {reason}")
    if faults:
        raise InputError("\n".join(faults))
    for remark in sorted(remarks):
        logger.warning("%s%s", entry.source, remark)
    return space


def _read(given: Any, name: str) -> Entry:
    """Read a file, or take a dict, which messages then call `name`."""
    is_file = isinstance(given, Path)
    content = read_yaml(given) if is_file else given
    source = str(given) if is_file else name
    if not isinstance(content, Mapping) or not content:
        raise InputError(
            f"{source} must map settings to a list of values, or to {{low: ..., high: ...}}."
        )
    return Entry(content if isinstance(content, dict) else dict(content), source, "")


def _space_of_algorithm(spec: RunSpec) -> Entry:
    given = find_algorithm(spec.algo).search_space
    if given is None:
        raise InputError(
            f"{spec.label} has no search space. Give its class one, as in "
            "search_space = {'gamma': [0.9, 0.99]}, or pass --search-space FILE "
            "(in Python, search_space=)."
        )
    entry = _read(given, f"{spec.label}.search_space")
    if any(given == record.search_space for record in ALGORITHMS.values()):
        _tell_of_own_settings(spec)
        return Entry(_fitted(entry.values, spec), "the built-in search space", "")
    return entry


def _tell_of_own_settings(spec: RunSpec) -> None:
    """A parent's space knows nothing of the settings that a user's subclass has added."""

    def keys_of(record: Record) -> set[str]:
        return {*record.settings.model_fields, *record.policy.model_fields}

    own = keys_of(find_algorithm(spec.algo)).difference(*map(keys_of, ALGORITHMS.values()))
    if own:
        logger.warning(
            "%s has its parent's search space, which leaves out %s. Give it a search_space.",
            spec.label,
            ", ".join(sorted(own)),
        )


def _fitted(built_in: dict[str, Any], spec: RunSpec) -> dict[str, Any]:
    """Leave out of a built-in space what does not suit this run."""
    space = dict(built_in)
    settings = spec.settings
    has_weights = spec.options.trained_agent is not None or spec.trained_model is not None
    if settings.policy.policy == "CnnPolicy" or has_weights:
        space = {key: each for key, each in space.items() if not key.startswith("policy_kwargs.")}
    if "n_steps" in space:
        # A run ends with a whole rollout, so a long one would buy a trial more steps.
        longest = settings.run.n_timesteps // settings.run.n_envs // _FEWEST_ROLLOUTS
        longest = max(longest, min(space["n_steps"]))
        space["n_steps"] = [steps for steps in space["n_steps"] if steps <= longest]
    return space


def _dimension(spec: RunSpec, key: str, given: Any, remarks: set[str]) -> Span | Choice:
    """Read one setting's values. What the settings have to say about them goes into `remarks`."""

    def check(value: Any) -> None:
        values = (_NOISE if key in _NOISE else {}) | {key: value}
        remarks.update(spec.with_values(values, "").settings.remarks)

    if key.partition(".")[0] in _MEASURE_A_TRIAL:
        raise InputError("trials are compared on this, so it must be the same in all")
    if isinstance(given, list) and given:
        for value in given:
            check(value)
        choice = Choice(given)
        choice.to_data()  # which refuses a value that has no label
        return choice
    if not isinstance(given, dict):
        raise InputError("expected a list of values, or {low: ..., high: ...}")

    span = validated(Span, given)
    has_whole_ends = all(number.is_integer() for number in (span.low, span.high, span.step or 1.0))
    if span.whole and not has_whole_ends:
        raise InputError("a whole span needs whole ends and a whole step")
    for end in (span.low, span.high):
        check(int(end) if end.is_integer() else end)
    if span.whole is not None or not has_whole_ends:
        return span
    if key.startswith("env_kwargs.") or "features_extractor_kwargs." in key:
        raise InputError(
            "say whether it takes only whole numbers, with whole: true or whole: false"
        )
    try:
        check(span.low + 0.5)
    except InputError:
        return span.model_copy(update={"whole": True})
    return span


def _label(value: Any) -> Any:
    if isinstance(value, list | tuple | dict):
        return json.dumps(value, default=_label)
    if isinstance(value, np.generic):
        return value.item()
    if value is None or isinstance(value, int | float | str):
        return value
    label = str(value) if isinstance(value, Path) else path_of(value)
    if label is None:
        raise InputError(f"a study cannot store a {type(value).__name__}; give its plain form")
    return label
