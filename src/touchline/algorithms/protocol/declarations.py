"""Checks what a user's class declares, and makes its record."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from touchline.algorithms.protocol.record import Record, Traits
from touchline.base.errors import InputError, did_you_mean
from touchline.parts.networks import Network
from touchline.parts.settings import AlgorithmSettings, ReplaySettings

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
        has_replay = issubclass(kind.Settings, ReplaySettings)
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
        kind.traits,
        kind.defaults,
        presets=None if kind.presets is None else Path(kind.presets),
        search_space=Path(search_space) if isinstance(search_space, str) else search_space,
    )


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
    for parent in kind.__mro__[1:]:
        needed = vars(parent).get("Settings", AlgorithmSettings)
        if not issubclass(kind.Settings, needed):
            yield f"`Settings` must be a subclass of {parent.__name__}.Settings."
            break
    for key in kind.Settings.model_fields.keys() & _policy_settings(kind).model_fields.keys():
        yield f"'{key}' is in both `Settings` and `PolicySettings`."


def _overrides_of_nothing(kind: Any) -> Iterator[str]:
    """Find methods that look like overrides but that nothing calls, as `loss` on SAC."""
    inherited = {name for parent in kind.__mro__[1:] for name in vars(parent)}
    has_own_learning = "learn" in vars(kind) or "__init__" in vars(kind)
    for name in vars(kind):
        if name in inherited or name.startswith("_"):
            continue
        if _MEANT.get(name) in inherited and _MEANT[name] not in vars(kind):
            yield f"Nothing reads `{name}`. Did you mean `{_MEANT[name]}`?"
        elif name == "loss" and not has_own_learning:
            losses = sorted(each for each in inherited if each.endswith("_loss"))
            yield f"Nothing calls `loss`. The parent has: {', '.join(losses)}."
        elif isinstance(vars(kind)[name], type) and name.lower() in ("settings", "network"):
            yield f"Nothing reads `{name}`.{did_you_mean(name, ['Settings', 'Network'])}"


def _is_subclass(value: Any, parent: type) -> bool:
    return isinstance(value, type) and issubclass(value, parent)
