"""Keys of older releases of SB3 and the Zoo, read as their successors.

SB3's changelog is the source.
"""

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from touchline.base.fields import Fault


class _Removed(NamedTuple):
    harmless: tuple[Any, ...] | None  # the values that change nothing; None for all
    reason: str
    nearly: tuple[Any, ...] = ()  # the values for which today's way is close enough to warn


_REMOVED = {
    "online_sampling": _Removed(
        (True,),
        "since SB3 1.8, goals are always drawn when a batch is sampled",
        nearly=(False,),  # it stored as many new goals, but drew each only once
    ),
    "max_episode_length": _Removed(
        None, "since SB3 1.8, hindsight replay takes episodes of any length"
    ),
    "sde_net_arch": _Removed((None,), "since SB3 1.7, gSDE has no network of its own"),
    "create_eval_env": _Removed((False,), "SB3 1.7 removed it, and eval_freq turns evaluation on"),
}
_BUFFER = "replay_buffer_kwargs"
_MOVED_TO_THE_BUFFER = ("n_sampled_goal", "goal_selection_strategy")
_REMOVED_FROM_THE_BUFFER = ("online_sampling", "max_episode_length")
_OFF = (None, -1, 0)


@dataclass
class Updated:
    """Settings under today's keys, with a remark on each older key or else a fault for it."""

    values: dict[str, Any]
    remarks: list[Fault] = field(default_factory=list)
    faults: list[Fault] = field(default_factory=list)


def in_todays_keys(
    algo: str, values: dict[str, Any], overridden: Collection[str], has_replay: bool
) -> Updated:
    """Replace older keys. Where one disagrees with its successor, the `overridden` one wins."""
    updated = Updated(dict(values))
    _drop(updated, "create_eval_env")
    _drop(updated, "sde_net_arch", inside="policy_kwargs")
    if has_replay:
        _read_episodes(updated, overridden)
        _read_model_class(updated, algo)
        for key in _MOVED_TO_THE_BUFFER:
            _move_to_the_buffer(updated, key, overridden)
        for key in _REMOVED_FROM_THE_BUFFER:
            _drop(updated, key)
            _drop(updated, key, inside=_BUFFER)
    return updated


def _drop(updated: Updated, key: str, inside: str | None = None) -> None:
    holder = updated.values.get(inside) if inside else updated.values
    if not isinstance(holder, dict) or key not in holder:
        return
    if inside:
        holder = dict(holder)  # the original is the caller's
        updated.values[inside] = holder
    value = holder.pop(key)
    path = (inside, key) if inside else (key,)
    harmless, reason, nearly = _REMOVED[key]
    if harmless is None or value in harmless:
        updated.remarks.append((path, f"this is not needed: {reason}"))
    elif value in nearly:
        updated.remarks.append((path, f"this is not followed, so results will differ: {reason}"))
    else:
        updated.faults.append((path, f"{value!r} has no successor: {reason}. Remove it"))


def _read_episodes(updated: Updated, overridden: Collection[str]) -> None:
    """Merge `n_episodes_rollout` into `train_freq`, as SB3 0.11 did. -1 turned either off."""
    key = "n_episodes_rollout"
    if key not in updated.values:
        return
    episodes = updated.values.pop(key)
    has_train_freq = updated.values.get("train_freq") not in _OFF
    episodes_win = key in overridden and "train_freq" not in overridden
    train_freq_wins = "train_freq" in overridden and key not in overridden
    if episodes in _OFF or (has_train_freq and train_freq_wins):
        updated.remarks.append(((key,), "this is not needed, as train_freq says when to learn"))
    elif type(episodes) is not int or episodes < 0:
        updated.faults.append(((key,), f"expected a number of episodes, or -1 (got {episodes!r})"))
    elif episodes_win or not has_train_freq:
        updated.values["train_freq"] = [episodes, "episode"]
        updated.remarks.append(((key,), f"this is read as train_freq: [{episodes}, episode]"))
    else:
        advice = f"Keep train_freq alone, in steps or as [{episodes}, episode]"
        updated.faults.append(((key,), f"this has no successor beside a train_freq. {advice}"))


def _read_model_class(updated: Updated, algo: str) -> None:
    """Read the name of the algorithm that HER wrapped, when it was one itself before SB3 1.1."""
    key = "model_class"
    if key not in updated.values:
        return
    wrapped = str(updated.values.pop(key)).lower()
    if wrapped == algo:
        updated.values["replay_buffer_class"] = "HerReplayBuffer"
        updated.remarks.append(((key,), "this is read as replay_buffer_class: HerReplayBuffer"))
    else:
        updated.faults.append(((key,), f"these settings are for --algo {wrapped}, not {algo}"))


def _move_to_the_buffer(updated: Updated, key: str, overridden: Collection[str]) -> None:
    options = updated.values.get(_BUFFER) or {}
    if key not in updated.values or not isinstance(options, dict):
        return
    value = updated.values.pop(key)
    disagrees = options.get(key, value) != value
    neither_wins = (key in overridden) == (_BUFFER in overridden)
    if disagrees and neither_wins:
        updated.faults.append(((key,), f"{_BUFFER} gives it another value. Keep that one alone"))
        return
    if key in overridden:
        updated.values[_BUFFER] = options | {key: value}
    else:
        updated.values[_BUFFER] = {key: value} | options
    updated.remarks.append(((key,), f"this is read as {_BUFFER}.{key}"))
