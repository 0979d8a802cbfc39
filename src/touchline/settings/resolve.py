"""Validates an entry and its overrides, and reports all faults at once."""

import re
from dataclasses import dataclass
from typing import Any

from pydantic import ValidationError

from touchline.algorithms import find_algorithm
from touchline.errors import InputError, did_you_mean
from touchline.learning.fields import Settings
from touchline.learning.policy import PolicySettings
from touchline.learning.replay.settings import ReplaySettings
from touchline.settings.clashes import clashes
from touchline.settings.entries import FORMAT_VERSION, Entry
from touchline.settings.expressions import parse_expression
from touchline.settings.faults import Fault, describe, faults_in
from touchline.settings.run_settings import RunSettings
from touchline.settings.yaml_file import to_yaml

# Keys that the Zoo knows, each with the one value at which it changes nothing.
_UNSUPPORTED = {
    "use_sde": False,
    "sde_sample_freq": -1,
    "use_sde_at_warmup": False,
    "optimize_memory_usage": False,
    "callback": None,
    "vec_env_wrapper": None,
    "monitor_kwargs": None,
    "rollout_buffer_class": None,
    "rollout_buffer_kwargs": None,
}
_MAY_BE_EXPRESSIONS = ("policy_kwargs", "env_kwargs", "eval_env_kwargs", "normalize", "replay_buffer_kwargs")
_SWITCHES = {"true": True, "false": False}


@dataclass(frozen=True)
class ResolvedSettings:
    run: RunSettings
    policy: PolicySettings
    algorithm: Settings
    origin: str  # the file or preset, and the entry

    @property
    def has_replay(self) -> bool:
        return isinstance(self.algorithm, ReplaySettings)

    def to_data(self) -> dict[str, Any]:
        """One entry of a settings file, with every default spelt out."""
        parts = (self.run, self.policy, self.algorithm)
        data = {key: value for part in parts for key, value in part.model_dump(mode="json").items()}
        if data["normalize"] and data["normalize"]["gamma"] != data["gamma"]:
            del data["gamma"]  # it is the default; spelt out, it would replace the normaliser's own
        return data

    def to_yaml(self, env_id: str) -> str:
        return to_yaml({"format_version": FORMAT_VERSION, env_id: self.to_data()})


def _classes(algo: str) -> tuple[type[Settings], ...]:
    return RunSettings, find_algorithm(algo).policy, find_algorithm(algo).settings


def setting_names(algo: str) -> list[str]:
    return [key for kind in _classes(algo) for key in kind.model_fields]


def resolve(algo: str, entry: Entry, overrides: dict[str, Any]) -> ResolvedSettings:
    """Each override replaces a whole top-level key, as in the Zoo."""
    known = setting_names(algo)
    values: dict[str, Any] = {}
    faults: list[Fault] = []
    for key, value in (entry.values | overrides).items():
        if key in known:
            try:
                values[key] = _spelt_out(key, value)
            except ValueError as error:
                faults.append(((key,), str(error)))
        elif key not in _UNSUPPORTED:
            faults.append(((key,), f"there is no such setting for {algo}.{did_you_mean(str(key), known)}"))
        elif value != _UNSUPPORTED[key]:
            faults.append(((key,), "this setting of the Zoo's is not supported"))

    given = set(values)
    for key, default in find_algorithm(algo).defaults.items():
        value = values.get(key, default)
        values[key] = default | value if isinstance(default, dict) and isinstance(value, dict) else value

    parts: list[Any] = []
    for kind in _classes(algo):
        try:
            parts.append(kind.model_validate({key: values[key] for key in kind.model_fields if key in values}))
        except ValidationError as error:
            # A fault of several keys together is told at the first that it names.
            faults += [(path or (_first_key_in(text, known),), text) for path, text in faults_in(error, kind)]
    if not faults:
        faults += clashes(algo, *parts)
    if faults:
        order = [*entry.values, *overrides, *known]
        faults.sort(key=lambda fault: order.index(fault[0][0]))
        places = ["override" if path[0] in overrides else entry.where(path) for path, _ in faults]
        raise InputError("\n".join(f"{place}: {describe(fault)}" for place, fault in zip(places, faults, strict=True)))

    run, policy, algorithm = parts
    if policy.normalize is not None and "gamma" in given:  # the Zoo's rule
        policy = policy.model_copy(update={"normalize": policy.normalize.model_copy(update={"gamma": algorithm.gamma})})
    return ResolvedSettings(run, policy, algorithm, f"{entry.source}, entry '{entry.key}'")


def _first_key_in(text: str, known: list[str]) -> str:
    return next(word for word in re.findall(r"\w+", text) if word in known)


def _spelt_out(key: str, value: Any) -> Any:
    """The Zoo's short forms as the mappings that they stand for."""
    if key in _MAY_BE_EXPRESSIONS and isinstance(value, str):
        word = value.strip().lower()
        value = _SWITCHES[word] if word in _SWITCHES else parse_expression(value)
    if isinstance(value, str) and value == "none" and key not in _MAY_BE_EXPRESSIONS:
        value = None
    if key == "normalize" and isinstance(value, bool):
        return {} if value else None
    if value is None and key in ("policy_kwargs", "env_kwargs", "frame_stack"):
        return 1 if key == "frame_stack" else {}
    return value
