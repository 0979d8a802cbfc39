"""Checks what a user's class declares, and makes its record."""

from collections.abc import Iterator
from dataclasses import replace
from difflib import get_close_matches
from pathlib import Path
from types import CodeType
from typing import Any

from touchline.algorithms.protocol.record import Record, Traits
from touchline.base.errors import InputError
from touchline.parts.networks import Network
from touchline.parts.settings import AlgorithmSettings, BufferSettings, Settings

# Names that a subclass might use for one of ours, and that would then do nothing.
_MEANT = {
    "Config": "Settings",
    "Policy": "Network",
    "compute_loss": "loss",
    "train": "learn",
}


def record_from(kind: Any, name: str) -> Record:
    """Return the record of a subclass of `Trainer`, or raise InputError with all that it lacks."""
    if faults := list(_faults(kind)):
        listed = "".join(f"\n- {fault}" for fault in faults)
        raise InputError(f"{kind.__name__} does not follow the protocol of an algorithm:{listed}")
    if kind.traits is None:
        has_replay = issubclass(kind.Settings, BufferSettings)
        kind.traits = Traits(
            teams=kind.drives_teams,
            replay=has_replay,
            rollouts=not has_replay,
            log_interval=4 if has_replay else 1,
        )
    search_space = kind.search_space
    return Record(
        name,
        kind,
        kind.Settings,
        _policy_settings(kind),
        replace(kind.traits, curves_name=None),
        kind.defaults,
        own_defaults=_defaults_newer_than_presets(kind),
        presets=None if kind.presets is None else Path(kind.presets),
        search_space=Path(search_space) if isinstance(search_space, str) else search_space,
    )


def _defaults_newer_than_presets(kind: Any) -> dict[str, Any]:
    """Return the defaults that classes have set below the one whose presets they inherit."""
    owner = next(each for each in kind.__mro__ if "presets" in vars(each))
    defaults: dict[str, Any] = {}
    for each in reversed(kind.__mro__[: kind.__mro__.index(owner)]):
        defaults |= vars(each).get("_own_defaults", {})
    pairs = [(kind.Settings, owner.Settings), (kind.PolicySettings, owner.PolicySettings)]
    for ours, theirs in pairs:
        for key, field in theirs.model_fields.items() if theirs else ():
            default = ours.model_fields[key].default
            if default != field.default and not isinstance(default, Settings):
                defaults.setdefault(key, default)
    return defaults


def _policy_settings(kind: Any) -> Any:
    return kind.PolicySettings or kind.Network.settings_class


def _faults(kind: Any) -> Iterator[str]:
    for method in sorted(kind.__abstractmethods__):
        meaning = getattr(kind, method).__doc__.splitlines()[0]
        yield f"`{method}` is missing. {meaning}"
    if "ready" not in kind.__abstractmethods__ and callable(kind.ready):
        yield "`ready` must be a property, and not a method."
    yield from _overrides_of_nothing(kind)
    if kind.traits is not None and not isinstance(kind.traits, Traits):
        yield "`traits` must be an instance of touchline.algorithms.Traits."
    if not _is_subclass(kind.Settings, AlgorithmSettings):
        yield "`Settings` must be a subclass of the parent's Settings, or of AlgorithmSettings."
    if not _is_subclass(kind.Network, Network):
        yield "`Network` must be a subclass of touchline.parts.Network, such as ActorCritic."
        return
    for method in sorted(kind.Network.__abstractmethods__):
        meaning = getattr(kind.Network, method).__doc__.splitlines()[0]
        yield f"`Network.{method}` is missing. {meaning}"
    needed = kind.Network.settings_class
    if not _is_subclass(_policy_settings(kind), needed):
        yield f"`PolicySettings` must be a subclass of {needed.__name__}, which its network reads."
    elif _is_subclass(kind.Settings, AlgorithmSettings):
        yield from _faults_in_settings(kind)


def _faults_in_settings(kind: Any) -> Iterator[str]:
    for name, ours in (("Settings", kind.Settings), ("PolicySettings", _policy_settings(kind))):
        for parent in kind.__mro__[1:]:
            if not issubclass(ours, vars(parent).get(name) or Settings):
                yield f"`{name}` must be a subclass of {parent.__name__}.{name}."
                break
            if "record_of_name" in vars(parent):  # a built-in one, which may replace its parent's
                break
    for key in kind.Settings.model_fields.keys() & _policy_settings(kind).model_fields.keys():
        yield f"'{key}' is in both `Settings` and `PolicySettings`."


def _overrides_of_nothing(kind: Any) -> Iterator[str]:
    """Find members that look like overrides and that nothing reads, as `loss` on SAC."""
    ours = [each for each in kind.__mro__ if each.__module__.startswith("touchline.")]
    known = {name for each in ours for name in vars(each) if not name.startswith("_")}
    members = {
        name: member
        for each in kind.__mro__
        if each not in ours and each is not object
        for name, member in vars(each).items()
    }
    codes = [getattr(getattr(each, "fget", each), "__code__", None) for each in members.values()]
    used = {name for code in codes if code is not None for name in _names_in(code)}
    for name in sorted(members.keys() - known - used):
        meant = [_MEANT[name]] if _MEANT.get(name) in known else []
        meant = meant or get_close_matches(name, known, n=1, cutoff=0.9)
        if name.lower() in ("settings", "network") and isinstance(members[name], type):
            meant = [name.capitalize()]
        if meant:
            yield f"Nothing reads `{name}`. Did you mean `{meant[0]}`?"
        elif name in ("loss", "actor_loss", "critic_loss"):
            losses = ", ".join(sorted(each for each in known if each.endswith("loss")))
            advice = f"The parent has: {losses}." if losses else "Pass it to self.make_updater."
            yield f"Nothing calls `{name}`. {advice}"


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant)


def _is_subclass(value: Any, parent: type) -> bool:
    return isinstance(value, type) and issubclass(value, parent)
