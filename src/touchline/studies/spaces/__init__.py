"""What a search may vary. The built-in spaces are the YAML files here, in the format of a user's own."""

import json
import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from pydantic import model_validator

from touchline.algorithms import find_algorithm
from touchline.base.errors import InputError
from touchline.base.fields import Number, Positive, Settings
from touchline.runs.spec import RunSpec
from touchline.settings.entries import Entry
from touchline.settings.faults import validated
from touchline.settings.yaml_file import read_yaml

_MEASURE_THE_TRIAL = ("n_timesteps", "eval_freq", "eval_episodes", "n_eval_envs", "eval_env_kwargs")
_FEWEST_ROLLOUTS = 8


class Span(Settings):
    low: Number
    high: Number
    log: bool = False
    step: Positive | None = None
    whole: bool | None = None  # needed only where the setting does not tell, as in `env_kwargs`

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.low >= self.high or (self.log and (self.low <= 0 or self.step)):
            raise ValueError(
                "low must be less than high; with log, it must be above 0 and there is no step"
            )
        return self

    def suggest(self, trial: Any, key: str) -> Any:
        if self.whole:
            return trial.suggest_int(
                key, int(self.low), int(self.high), log=self.log, step=int(self.step or 1)
            )
        return trial.suggest_float(key, self.low, self.high, log=self.log, step=self.step)

    def to_data(self) -> Any:
        return self.model_dump()


@dataclass(frozen=True)
class Choice:
    values: list[Any]

    def suggest(self, trial: Any, key: str) -> Any:
        labels = self.to_data()
        return self.values[labels.index(trial.suggest_categorical(key, labels))]

    def to_data(self) -> Any:
        """Optuna stores only numbers and text."""
        return [
            json.dumps(value) if isinstance(value, list | tuple | dict) else value
            for value in self.values
        ]


Space = dict[str, Span | Choice]


def search_space(spec: RunSpec, path: Path | None) -> Space:
    """Each value, and each end of a span, is checked beside the spec's other settings."""
    content = _built_in(spec) if path is None else read_yaml(path)
    if not isinstance(content, dict) or not content:
        raise InputError(
            f"{path} must map settings to a list of values, or to {{low: ..., high: ...}}."
        )
    remarks: set[str] = set()
    space, faults, entry = (
        {},
        [],
        Entry(content, str(path or "the built-in search space"), spec.algo),
    )
    for key, given in content.items():
        try:
            space[str(key)] = _dimension(spec, str(key), given, remarks)
        except InputError as error:
            faults.append(
                f"{entry.where((key,))}: {key}: {str(error).rpartition(f'{key}: ')[2].lstrip(': ')}"
            )
    if faults:
        raise InputError("\n".join(faults))
    for remark in sorted(remarks):
        logging.getLogger("touchline").warning("%s%s", entry.source, remark)
    return space


def _dimension(spec: RunSpec, key: str, given: Any, remarks: set[str]) -> Span | Choice:
    def check(*values: Any) -> None:
        for value in values:
            remarks.update(spec.with_values(_partner(key) | {key: value}, "").settings.remarks)

    if key.partition(".")[0] in _MEASURE_THE_TRIAL:
        raise InputError("trials are compared on this, so it must be the same in all")
    if isinstance(given, list) and given:
        check(*given)
        return Choice(given)
    if not isinstance(given, dict):
        raise InputError("expected a list of values, or {low: ..., high: ...}")
    span = validated(Span, given)
    has_whole_ends = all(number.is_integer() for number in (span.low, span.high, span.step or 1.0))
    if span.whole and not has_whole_ends:
        raise InputError("a whole span needs whole ends and a whole step")
    check(*(int(end) if end.is_integer() else end for end in (span.low, span.high)))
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


def _partner(key: str) -> dict[str, Any]:
    """Neither of these two is valid without the other."""
    return {"noise_type": "normal", "noise_std": 0.1} if key in ("noise_type", "noise_std") else {}


def _built_in(spec: RunSpec) -> dict[str, Any]:
    space, settings = (
        dict(read_yaml(Path(str(find_algorithm(spec.algo).search_space)))),
        spec.settings,
    )
    if settings.policy.policy == "CnnPolicy" or spec.options.trained_agent:
        space = {key: given for key, given in space.items() if not key.startswith("policy_kwargs.")}
    if (
        "n_steps" in space
    ):  # a run ends with a whole rollout, so a long one would buy a trial more steps
        longest = settings.run.n_timesteps // settings.run.n_envs // _FEWEST_ROLLOUTS
        space["n_steps"] = [
            steps for steps in space["n_steps"] if steps <= max(longest, min(space["n_steps"]))
        ]
    return space
