"""Validates an entry and its overrides, and reports all faults at once."""

import json
import logging
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from pydantic import ValidationError

from touchline.algorithms import find_algorithm
from touchline.base.errors import InputError, did_you_mean
from touchline.base.fields import Settings
from touchline.parts.settings import AlgorithmSettings
from touchline.parts.settings.policy import PolicySettings
from touchline.parts.settings.replay import ReplaySettings
from touchline.settings.dropped import dropped
from touchline.settings.entries import FORMAT_VERSION, Entry
from touchline.settings.expressions import parse_expression
from touchline.settings.faults import Fault, describe, faults_in
from touchline.settings.older_keys import in_todays_keys
from touchline.settings.run_settings import RunSettings
from touchline.settings.sb3_habits import advice_on
from touchline.settings.yaml_file import to_yaml

# Keys of the Zoo's that some or all algorithms lack: the values that change nothing, and the nearest equivalent.
_UNSUPPORTED: dict[str, tuple[tuple[Any, ...], str]] = {
    "use_sde": ((False,), "noise_type in td3 and ddpg, or gSDE in ppo, ppo_lstm, a2c, sac and tqc"),
    "sde_sample_freq": ((-1,), "gSDE in ppo, ppo_lstm, a2c, sac and tqc"),
    "use_sde_at_warmup": ((False,), "gSDE in sac and tqc"),
    "optimize_memory_usage": ((False, True), "true or false, as replay always shares its frames"),
    "vec_env_wrapper": (
        (None,),
        "env_wrapper, normalize or frame_stack; monitoring and checks for NaN are always on",
    ),
    "rollout_buffer_class": ((None,), "the built-in rollout"),
    "rollout_buffer_kwargs": ((None,), "the built-in rollout"),
}
_MAY_BE_EXPRESSIONS = (
    *(
        "policy_kwargs",
        "env_kwargs",
        "eval_env_kwargs",
        "normalize",
        "replay_buffer_kwargs",
        "monitor_kwargs",
    ),
)
_SWITCHES = {"true": True, "false": False}

logger = logging.getLogger("touchline")


@dataclass(frozen=True)
class ResolvedSettings:
    run: RunSettings
    policy: PolicySettings
    algorithm: AlgorithmSettings
    origin: str  # the file or preset, and the entry
    # What the user set, as plain data. Changes start from this, so that the rest is derived anew.
    given: dict[str, Any] = field(default_factory=dict, compare=False)
    remarks: tuple[str, ...] = field(
        default=(), compare=False
    )  # on older keys, and on dropped ones

    @property
    def has_replay(self) -> bool:
        return isinstance(self.algorithm, ReplaySettings)

    @property
    def learns_while_collecting(self) -> bool:
        return self.algorithm.uses_spare_cores

    def idle(self) -> list[Fault]:
        """Return the settings that have no effect, and are accepted as the Zoo's files have such."""
        return [*self.policy.idle(), *self.algorithm.idle(self.policy)]

    def to_data(self) -> dict[str, Any]:
        """One entry of a settings file, with every default spelt out."""
        data = _dumped(self.run, self.policy, self.algorithm)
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
    """Each override replaces a whole top-level key, as in the Zoo. The remarks are logged as warnings."""
    settings = resolve_quietly(algo, entry, overrides)
    for remark in settings.remarks:
        logger.warning("%s", remark)
    return settings


def resolve_quietly(
    algo: str, entry: Entry, overrides: dict[str, Any], source: str = "override"
) -> ResolvedSettings:
    """Messages name `source` as the place of an override."""
    variant, known = find_algorithm(algo), setting_names(algo)
    values, faults = _each_spelt_out(entry.values | overrides)
    remarks = list(dropped(_each_spelt_out(entry.values)[0], values, list(overrides)))
    updated = in_todays_keys(algo, values, overrides, issubclass(variant.settings, ReplaySettings))
    given = {key: value for key, value in updated.values.items() if key in known}
    faults += updated.faults
    for key, value in updated.values.items():
        if key in known:
            continue
        if key not in _UNSUPPORTED:
            hint = advice_on(key) or did_you_mean(str(key), known)
            faults.append(((key,), f"there is no such setting for {algo}.{hint}"))
        elif value not in _UNSUPPORTED[key][0]:
            faults.append(
                ((key,), f"this is not supported for {algo}. The nearest is {_UNSUPPORTED[key][1]}")
            )

    values = dict(given)
    for key, default in variant.defaults.items():
        value = values.get(key, default)
        values[key] = (
            default | value if isinstance(default, dict) and isinstance(value, dict) else value
        )

    parts: list[Any] = []
    for kind in _classes(algo):
        try:
            parts.append(
                kind.model_validate(
                    {key: values[key] for key in kind.model_fields if key in values}
                )
            )
        except ValidationError as error:
            faults += faults_in(error, kind)
    if not faults:
        faults += variant.clashes(parts[1], parts[2], parts[0].n_envs)

    def placed(fault: Fault) -> str:
        return f"{source if fault[0][0] in overrides else entry.where(fault[0])}: {describe(fault)}"

    if faults:
        order = [*entry.values, *overrides, *known]
        faults.sort(key=lambda fault: order.index(fault[0][0]))
        raise InputError("\n".join(map(placed, faults)))

    run, policy, algorithm = parts
    policy = algorithm.complete(policy)
    if policy.normalize is not None and "gamma" in given:  # the Zoo's rule
        policy = policy.model_copy(
            update={"normalize": policy.normalize.model_copy(update={"gamma": algorithm.gamma})}
        )
    return ResolvedSettings(
        run,
        policy,
        algorithm,
        origin=f"{entry.source}, entry '{entry.key}'",
        given=_only(given, _dumped(*parts)),
        remarks=tuple(f"{placed(remark)}." for remark in (*updated.remarks, *remarks)),
    )


def revised(
    algo: str, settings: ResolvedSettings, changes: dict[str, Any], source: str
) -> ResolvedSettings:
    """The settings as if `changes` had been among their overrides. Messages name `source` as the place of a fault."""
    entry = Entry(settings.given, source, algo)
    return replace(resolve_quietly(algo, entry, changes, source), origin=settings.origin)


def varied(
    algo: str, settings: ResolvedSettings, values: dict[str, Any], source: str
) -> ResolvedSettings:
    """As `revised`, where a key such as `policy_kwargs.net_arch` replaces only that part of its setting."""
    changes: dict[str, Any] = {}

    def derived(*path: str) -> Any:
        """What stands at `path` after the changes so far, whether or not the user wrote it."""
        data: Any = settings.to_data()
        with suppress(InputError):  # the changes may be valid only when all are made
            data = revised(algo, settings, changes, source).to_data()
        for name in path:
            data = data.get(name) if isinstance(data, dict) else None
        return data

    for key in sorted(values, key=lambda key: key.count(".")):
        top, *inner = key.split(".")
        if not inner:
            changes[top] = values[key]
            continue
        start = _each_spelt_out({top: changes.get(top, settings.given.get(top))})[0].get(top)
        holder = whole = deepcopy(start) if isinstance(start, dict) else {}
        if (top, inner[0]) == (
            "policy_kwargs",
            "optimizer_kwargs",
        ):  # they are for the optimiser in use
            whole.setdefault("optimizer_class", derived(top, "optimizer_class"))
        for depth, name in enumerate(inner[:-1], start=1):
            if not isinstance(holder.get(name), dict):  # such as one list of widths for all parts
                part = derived(top, *inner[:depth])
                holder[name] = part if isinstance(part, dict) else {}
            holder = holder[name]
        holder[inner[-1]] = values[key]
        changes[top] = whole
    return revised(algo, settings, changes, source)


def differing(first: dict[str, Any], second: dict[str, Any]) -> list[str]:
    """The keys in which two entries differ. As text, since NaN is not equal to itself."""
    text = partial(json.dumps, sort_keys=True)
    return [key for key in first | second if text(first.get(key)) != text(second.get(key))]


def _dumped(*parts: Settings) -> dict[str, Any]:
    return {key: value for part in parts for key, value in part.model_dump(mode="json").items()}


def _only(given: Any, data: Any) -> Any:
    """The validated `data`, without the keys that validation filled in."""
    if isinstance(given, dict) and isinstance(data, dict) and given.keys() <= data.keys():
        return {key: _only(given[key], value) for key, value in data.items() if key in given}
    return data


def _each_spelt_out(values: dict[str, Any]) -> tuple[dict[str, Any], list[Fault]]:
    spelt: dict[str, Any] = {}
    faults: list[Fault] = []
    for key, value in values.items():
        try:
            spelt[key] = _spelt_out(key, value)
        except ValueError as error:
            faults.append(((key,), str(error)))
    return spelt, faults


def _spelt_out(key: str, value: Any) -> Any:
    """The Zoo's short forms as the mappings that they stand for."""
    if key in _MAY_BE_EXPRESSIONS and isinstance(value, str):
        word = value.strip().lower()
        value = _SWITCHES[word] if word in _SWITCHES else parse_expression(value)
    if (
        key in ("env_wrapper", "callback")
        and isinstance(value, str)
        and value.lstrip().startswith(("[", "{"))
    ):
        value = parse_expression(value)
    if isinstance(value, str) and value == "none" and key not in _MAY_BE_EXPRESSIONS:
        value = None
    if key == "normalize" and isinstance(value, bool):
        return {} if value else None
    if value is None and key in ("policy_kwargs", "env_kwargs", "frame_stack"):
        return 1 if key == "frame_stack" else {}
    return value
