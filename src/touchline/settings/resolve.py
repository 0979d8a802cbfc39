"""Validates an entry and its overrides, and reports all faults at once."""

import json
import logging
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from pydantic import ValidationError
from pydantic.fields import FieldInfo

from touchline.algorithms import ALGORITHMS, Record, admit, find_algorithm
from touchline.base.errors import InputError
from touchline.base.fields import Fault, Settings
from touchline.parts.settings import AlgorithmSettings, PolicySettings, ReplaySettings
from touchline.parts.settings.learning import unused
from touchline.parts.settings.replay import BufferSettings
from touchline.parts.settings.schedules import takes_schedules
from touchline.settings import per_team
from touchline.settings.dropped import dropped
from touchline.settings.entries import FORMAT_VERSION, Entry
from touchline.settings.faults import describe, faults_in
from touchline.settings.run_settings import RunSettings
from touchline.settings.short_forms import spell_out
from touchline.settings.yaml_file import to_yaml
from touchline.settings.zoo.older_keys import in_todays_keys
from touchline.settings.zoo.unknown_keys import unknown_key_faults

logger = logging.getLogger("touchline")


class Side(NamedTuple):
    """The algorithm of a side in `per_team`, and its settings, as if it had a run of its own."""

    algo: str
    settings: "ResolvedSettings"


@dataclass(frozen=True)
class ResolvedSettings:
    """All the settings of a run, validated and with their defaults.

    Attributes:
        run: those that every algorithm has.
        policy: those that a model keeps.
        algorithm: those of how it learns.
        origin: the file or preset, and the entry.
        given: what the user set, as plain data. A change starts from this, so that the rest is
            derived anew.
        remarks: warnings about older keys, and about keys that an override dropped.
        sides: the sides in `per_team`. `policy` and `algorithm` are for all others.
        preset_keys: the top-level keys whose values are a preset's.
    """

    run: RunSettings
    policy: PolicySettings
    algorithm: AlgorithmSettings
    origin: str
    given: dict[str, Any] = field(default_factory=dict, compare=False)
    remarks: tuple[str, ...] = field(default=(), compare=False)
    sides: dict[str, Side] = field(default_factory=dict, compare=False)
    preset_keys: frozenset[str] = field(default=frozenset(), compare=False)

    @property
    def has_replay(self) -> bool:
        """Whether the algorithm, or that of any side, has the settings of a replay buffer."""
        return any(isinstance(each.algorithm, BufferSettings) for each in self.with_sides)

    @property
    def learns_while_collecting(self) -> bool:
        """Whether learning goes on while the envs step."""
        return any(each.algorithm.uses_spare_cores for each in self.with_sides)

    @property
    def with_sides(self) -> list["ResolvedSettings"]:
        """These settings, and then those of each side in `per_team`."""
        return [self, *(side.settings for side in self.sides.values())]

    @property
    def own_encoders(self) -> list[str]:
        """The import paths of the user's encoders, on any side."""
        paths = (each.policy.policy_kwargs.own_encoder for each in self.with_sides)
        return [path for path in paths if path]

    def idle(self) -> list[Fault]:
        """Return the settings that have no effect. They pass, as the Zoo's own files have such."""
        faults = [*self.policy.idle(), *self.algorithm.idle(self.policy)]
        faults += self._idle_in_normalize()
        for name, side in self.sides.items():
            own = [fault for fault in side.settings.idle() if fault not in faults]
            faults += [((per_team.KEY, name, *path), message) for path, message in own]
        return faults

    def _idle_in_normalize(self) -> Iterator[Fault]:
        normalize = self.policy.normalize
        if normalize is None:
            return
        if not normalize.norm_obs:
            yield from unused(normalize, ["clip_obs"], "norm_obs", "normalize")
        if not normalize.norm_reward:
            yield from unused(normalize, ["clip_reward"], "norm_reward", "normalize")
        given = self.given.get("normalize")
        if isinstance(given, dict) and given.get("gamma", normalize.gamma) != normalize.gamma:
            yield ("normalize", "gamma"), "the entry's own gamma replaces it, as in the Zoo"

    def to_data(self) -> dict[str, Any]:
        """Return one entry of a settings file, with every default spelt out."""
        data = _dump(self.run, self.policy, self.algorithm)
        if data["normalize"] and data["normalize"]["gamma"] != data.get("gamma"):
            data.pop("gamma", None)  # it is the default, and would replace the normaliser's own
        return data

    def to_yaml(self, env_id: str) -> str:
        """Return a settings file whose one entry is `to_data`."""
        return to_yaml({"format_version": FORMAT_VERSION, env_id: self.to_data()})


def setting_fields(algo: str) -> dict[str, FieldInfo]:
    """Return the field of each top-level setting that an algorithm has."""
    classes = _classes(find_algorithm(algo))
    return {key: field for kind in classes for key, field in kind.model_fields.items()}


def setting_names(algo: str) -> list[str]:
    """Return the key of each top-level setting that an algorithm has."""
    return list(setting_fields(algo))


def resolve(algo: str, entry: Entry, overrides: dict[str, Any]) -> ResolvedSettings:
    """Do what `resolve_quietly` does, and log the remarks as warnings."""
    settings = resolve_quietly(algo, entry, overrides)
    for remark in settings.remarks:
        logger.warning("%s", remark)
    return settings


def resolve_quietly(
    algo: str, entry: Entry, overrides: dict[str, Any], source: str = "override"
) -> ResolvedSettings:
    """Validate an entry, in which each override replaces a whole top-level key, as in the Zoo.

    Messages name `source` as the place of an override.
    """

    def place_of(path: tuple[Any, ...]) -> str:
        return source if path[0] in overrides else entry.where(path)

    def placed(fault: Fault) -> str:
        return f"{place_of(fault[0])}: {describe(fault)}"

    settings = _resolve_one(algo, entry, overrides, placed)
    long_forms, _ = spell_out({per_team.KEY: (entry.values | overrides).get(per_team.KEY)}, {})
    try:
        entries = per_team.checked_entries(long_forms[per_team.KEY], settings.run.teams)
    except ValueError as error:
        raise InputError(placed(((per_team.KEY,), str(error)))) from None
    return _with_sides(algo, settings, entries, placed) if entries else settings


def _with_sides(
    algo: str,
    settings: ResolvedSettings,
    entries: dict[str, dict[str, Any]],
    placed: Callable[[Fault], str],
) -> ResolvedSettings:
    """Add the sides in `per_team`, whose entries are spelt out in the run's settings."""
    sides = {
        name: _resolve_side(algo, settings, name, own, placed) for name, own in entries.items()
    }
    spelt_out = {}
    given = {}
    remarks = list(settings.remarks)
    for name, (side_algo, side) in sides.items():
        data = side.to_data()
        own_keys = [key for key in data if key not in RunSettings.model_fields]
        spelt_out[name] = {per_team.ALGO: side_algo} | {key: data[key] for key in own_keys}
        values = {per_team.ALGO: side_algo} | side.given
        given[name] = {key: values[key] for key in entries[name] if key in values}
        remarks += side.remarks
    settings = replace(
        settings,
        run=settings.run.model_copy(update={per_team.KEY: spelt_out}),
        given=settings.given | {per_team.KEY: given},
        remarks=tuple(remarks),
        sides=sides,
    )
    if {"state", "observations"} <= {each.policy.team.critic_input for each in settings.with_sides}:
        fault = (
            "an env gives one global state, so critic_input cannot be both state and observations"
        )
        raise InputError(placed(((per_team.KEY,), fault)))
    return settings


def _resolve_side(
    algo: str,
    run: ResolvedSettings,
    name: str,
    entry: dict[str, Any],
    placed: Callable[[Fault], str],
) -> Side:
    def in_the_side(fault: Fault) -> str:
        path, message = fault
        return placed(((per_team.KEY, name, *path), message))

    own = dict(entry)
    named = own.pop(per_team.ALGO, algo)
    try:
        record = find_algorithm(admit(named) if isinstance(named, type) else str(named))
    except InputError as error:
        raise InputError(in_the_side(((per_team.ALGO,), str(error)))) from None
    faults: list[Fault] = [
        ((key,), "this holds for the whole run, and cannot differ by side")
        for key in own
        if key in RunSettings.model_fields
    ]
    if not record.traits.teams:
        teams = ", ".join(each.name for each in ALGORITHMS.values() if each.traits.for_teams)
        faults.append(((per_team.ALGO,), f"{record.label} trains one agent. A side takes {teams}"))
    if faults:
        raise InputError("\n".join(map(in_the_side, faults)))
    start = Entry(per_team.inherited(run.given, find_algorithm(algo), record, own), "", name)
    settings = _resolve_one(record.name, start, own, in_the_side, is_a_side=True)
    return Side(record.name, replace(settings, origin=run.origin))


def _resolve_one(
    algo: str,
    entry: Entry,
    overrides: dict[str, Any],
    placed: Callable[[Fault], str],
    is_a_side: bool = False,
) -> ResolvedSettings:
    """Validate all but `per_team`. `placed` says where a fault is, and what it is."""
    record = find_algorithm(algo)
    fields = setting_fields(algo)
    values, faults = spell_out(entry.values | overrides, fields)
    has_replay = issubclass(record.settings, ReplaySettings)
    updated = in_todays_keys(algo, values, overrides, has_replay)
    faults += updated.faults
    faults += unknown_key_faults(algo, updated.values, list(fields))

    given = {key: value for key, value in updated.values.items() if key in fields}
    has_sides = bool(given.pop(per_team.KEY, None) or given.get("teams")) or is_a_side
    defaults = record.defaults
    if has_sides and defaults.get("share_reward"):  # it must not be shared with an opponent
        defaults = {**defaults, "share_reward": "team"}
    parts = _validate_parts(record, _with_defaults(given, defaults, fields), faults)
    if not faults:
        run, policy, algorithm = parts
        faults += record.clashes(policy, algorithm, run.n_envs)
    if faults:
        places = {key: place for place, key in enumerate(entry.values | overrides | fields)}
        faults.sort(key=lambda fault: places.get(fault[0][0], len(places)))
        raise InputError("\n".join(map(placed, faults)))

    before, _ = spell_out(entry.values, fields)
    with_parts = [key for key in overrides if _has_parts(fields.get(key))]
    remarks = [*updated.remarks, *dropped(before, values, with_parts)]
    return ResolvedSettings(
        run,
        _complete(policy, algorithm, has_own_gamma="gamma" in given),
        algorithm,
        origin=f"{entry.source}, entry '{entry.key}'",
        given=_only(given, _dump(*parts)),
        remarks=tuple(f"{placed(remark)}." for remark in remarks),
        preset_keys=frozenset(entry.values.keys() - overrides if entry.is_preset else ()),
    )


def differing(first: dict[str, Any], second: dict[str, Any]) -> list[str]:
    """Return the keys in which two entries differ."""

    def as_text(value: Any) -> str:
        return json.dumps(value, sort_keys=True)  # since NaN is not equal to itself

    return [key for key in first | second if as_text(first.get(key)) != as_text(second.get(key))]


def _classes(record: Record) -> tuple[type[Settings], ...]:
    return RunSettings, record.policy, record.settings


def _has_parts(field: FieldInfo | None) -> bool:
    """Tell whether a mapping in this setting holds parts. A schedule's points are one value."""
    return field is None or not takes_schedules(field)


def _with_defaults(
    given: dict[str, Any], defaults: Mapping[str, Any], fields: dict[str, FieldInfo]
) -> dict[str, Any]:
    """Add the defaults of an algorithm's name. Those inside a mapping fill its missing keys."""
    values = dict(given)
    for key, default in defaults.items():
        value = values.setdefault(key, default)
        if isinstance(default, dict) and isinstance(value, dict) and _has_parts(fields.get(key)):
            values[key] = default | value
    return values


def _validate_parts(record: Record, values: dict[str, Any], faults: list[Fault]) -> list[Any]:
    """Return the settings of the run, the policy and the algorithm, or else add to `faults`."""
    parts = []
    for kind in _classes(record):
        own = {key: values[key] for key in kind.model_fields if key in values}
        try:
            parts.append(kind.model_validate(own))
        except ValidationError as error:
            faults += faults_in(error, kind)
    return parts


def _complete(
    policy: PolicySettings, algorithm: AlgorithmSettings, has_own_gamma: bool
) -> PolicySettings:
    policy = algorithm.complete(policy)
    if policy.normalize is None or not has_own_gamma:
        return policy
    # As in the Zoo, an entry's discount is also that of its normaliser.
    normalize = policy.normalize.model_copy(update={"gamma": algorithm.gamma})
    return policy.model_copy(update={"normalize": normalize})


def _dump(*parts: Settings) -> dict[str, Any]:
    return {key: value for part in parts for key, value in part.model_dump(mode="json").items()}


def _only(given: Any, data: Any) -> Any:
    """Return the validated `data` without the keys that validation filled in."""
    if isinstance(given, dict) and isinstance(data, dict) and given.keys() <= data.keys():
        return {key: _only(given[key], value) for key, value in data.items() if key in given}
    return data
