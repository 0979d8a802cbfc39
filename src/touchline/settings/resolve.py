"""Validates an entry and its overrides, and reports all faults at once."""

import json
from dataclasses import dataclass, replace
from functools import partial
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

# Keys of the Zoo's that some or all algorithms lack: the values that change nothing, and the nearest equivalent.
_UNSUPPORTED: dict[str, tuple[tuple[Any, ...], str]] = {
    "use_sde": ((False,), "noise_type in td3 and ddpg, or gSDE in ppo, ppo_lstm, a2c, sac and tqc"),
    "sde_sample_freq": ((-1,), "gSDE in ppo, ppo_lstm, a2c, sac and tqc"),
    "use_sde_at_warmup": ((False,), "gSDE in sac and tqc"),
    "optimize_memory_usage": ((False, True), "true or false, as replay always shares its frames"),
    "vec_env_wrapper": ((None,), "env_wrapper, normalize or frame_stack; monitoring and checks for NaN are always on"),
    "rollout_buffer_class": ((None,), "the built-in rollout"),
    "rollout_buffer_kwargs": ((None,), "the built-in rollout"),
}
_MAY_BE_EXPRESSIONS = (
    *("policy_kwargs", "env_kwargs", "eval_env_kwargs", "normalize", "replay_buffer_kwargs", "monitor_kwargs"),
)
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

    @property
    def learns_while_collecting(self) -> bool:
        return getattr(self.algorithm, "learn_while_collecting", False)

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
        elif value not in _UNSUPPORTED[key][0]:
            faults.append(((key,), f"this is not supported for {algo}. The nearest is {_UNSUPPORTED[key][1]}"))

    given = set(values)
    for key, default in find_algorithm(algo).defaults.items():
        value = values.get(key, default)
        values[key] = default | value if isinstance(default, dict) and isinstance(value, dict) else value

    parts: list[Any] = []
    for kind in _classes(algo):
        try:
            parts.append(kind.model_validate({key: values[key] for key in kind.model_fields if key in values}))
        except ValidationError as error:
            faults += faults_in(error, kind)
    if not faults:
        faults += clashes(algo, *parts)
    if faults:
        order = [*entry.values, *overrides, *known]
        faults.sort(key=lambda fault: order.index(fault[0][0]))
        places = ["override" if path[0] in overrides else entry.where(path) for path, _ in faults]
        raise InputError("\n".join(f"{place}: {describe(fault)}" for place, fault in zip(places, faults, strict=True)))

    run, policy, algorithm = parts
    policy = find_algorithm(algo).complete(policy, algorithm)
    if policy.normalize is not None and "gamma" in given:  # the Zoo's rule
        policy = policy.model_copy(update={"normalize": policy.normalize.model_copy(update={"gamma": algorithm.gamma})})
    return ResolvedSettings(run, policy, algorithm, f"{entry.source}, entry '{entry.key}'")


def revised(algo: str, settings: ResolvedSettings, changes: dict[str, Any], source: str) -> ResolvedSettings:
    """The settings with some top-level keys replaced. Messages name `source` as the place of a fault."""
    return replace(resolve(algo, Entry(settings.to_data() | changes, source, algo), {}), origin=settings.origin)


def differing(first: dict[str, Any], second: dict[str, Any]) -> list[str]:
    """The keys in which two entries differ. As text, since NaN is not equal to itself."""
    text = partial(json.dumps, sort_keys=True)
    return [key for key in first | second if text(first.get(key)) != text(second.get(key))]


def _spelt_out(key: str, value: Any) -> Any:
    """The Zoo's short forms as the mappings that they stand for."""
    if key in _MAY_BE_EXPRESSIONS and isinstance(value, str):
        word = value.strip().lower()
        value = _SWITCHES[word] if word in _SWITCHES else parse_expression(value)
    if key in ("env_wrapper", "callback") and isinstance(value, str) and value.lstrip().startswith(("[", "{")):
        value = parse_expression(value)
    if isinstance(value, str) and value == "none" and key not in _MAY_BE_EXPRESSIONS:
        value = None
    if key == "normalize" and isinstance(value, bool):
        return {} if value else None
    if value is None and key in ("policy_kwargs", "env_kwargs", "frame_stack"):
        return 1 if key == "frame_stack" else {}
    return value
