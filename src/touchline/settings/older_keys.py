"""Keys of older releases of SB3 and the Zoo, read as their successors. SB3's changelog is the source."""

from collections.abc import Collection
from dataclasses import dataclass, field
from typing import Any

from touchline.settings.faults import Fault

_BUFFER = "replay_buffer_kwargs"
_MOVED_TO_THE_BUFFER = ("n_sampled_goal", "goal_selection_strategy")
_DROPPED_FROM_THE_BUFFER = ("online_sampling", "max_episode_length")
_OFF = (None, -1, 0)

# For each key without a successor: the values that change nothing (None for all), and what became of it.
_GONE: dict[str, tuple[tuple[Any, ...] | None, str]] = {
    "online_sampling": ((True,), "since SB3 1.8, goals are always drawn when a batch is sampled"),
    "max_episode_length": (None, "since SB3 1.8, hindsight replay takes episodes of any length"),
    "sde_net_arch": ((None,), "since SB3 1.7, gSDE has no network of its own"),
    "create_eval_env": ((False,), "SB3 1.7 removed it, and eval_freq turns evaluation on"),
}


@dataclass
class Updated:
    """Settings under today's keys, with a remark on each older key and a fault for each lost meaning."""

    values: dict[str, Any]
    remarks: list[Fault] = field(default_factory=list)
    faults: list[Fault] = field(default_factory=list)


def in_todays_keys(
    algo: str, values: dict[str, Any], overridden: Collection[str], has_replay: bool
) -> Updated:
    """Where a key and its successor disagree, the one that is `overridden` wins."""
    updated = Updated(dict(values))
    _drop(updated, "create_eval_env")
    _drop(updated, "policy_kwargs", "sde_net_arch")
    if has_replay:
        _read_episodes(updated, overridden)
        _read_model_class(updated, algo)
        for key in _MOVED_TO_THE_BUFFER:
            _move_to_the_buffer(updated, key, overridden)
        for key in _DROPPED_FROM_THE_BUFFER:
            _drop(updated, key)
            _drop(updated, _BUFFER, key)
    return updated


def _drop(updated: Updated, *path: str) -> None:
    holder, key = updated.values if len(path) == 1 else updated.values.get(path[0]), path[-1]
    if not isinstance(holder, dict) or key not in holder:
        return
    if len(path) > 1:
        holder = updated.values[path[0]] = dict(holder)
    value, (harmless, reason) = holder.pop(key), _GONE[key]
    if harmless is None or value in harmless:
        updated.remarks.append((path, f"this is not needed: {reason}"))
    else:
        updated.faults.append((path, f"{value!r} has no successor: {reason}. Remove it"))


def _read_episodes(updated: Updated, overridden: Collection[str]) -> None:
    """SB3 0.11 merged `n_episodes_rollout` into `train_freq`. Before that, -1 turned either off."""
    key, values = "n_episodes_rollout", updated.values
    if key not in values:
        return
    episodes, successor = values.pop(key), values.get("train_freq")
    is_on_top, is_beneath = key in overridden, "train_freq" in overridden
    if episodes in _OFF or (is_beneath and not is_on_top and successor not in _OFF):
        updated.remarks.append(((key,), "this is not needed, as train_freq says when to learn"))
    elif type(episodes) is not int or episodes < 0:
        updated.faults.append(((key,), f"expected a number of episodes, or -1 (got {episodes!r})"))
    elif successor in _OFF or (is_on_top and not is_beneath):
        values["train_freq"] = [episodes, "episode"]
        updated.remarks.append(((key,), f"this is read as train_freq: [{episodes}, episode]"))
    else:
        advice = f"Keep train_freq alone, in steps or as [{episodes}, episode]"
        updated.faults.append(((key,), f"this has no successor beside a train_freq. {advice}"))


def _read_model_class(updated: Updated, algo: str) -> None:
    """Before SB3 1.1, HER was an algorithm that wrapped the one that `model_class` named."""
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
    is_on_top, is_beneath = key in overridden, _BUFFER in overridden
    if options.get(key, value) != value and is_on_top == is_beneath:
        updated.faults.append(((key,), f"{_BUFFER} gives it another value. Keep that one alone"))
        return
    updated.values[_BUFFER] = options | {key: value} if is_on_top else {key: value} | options
    updated.remarks.append(((key,), f"this is read as {_BUFFER}.{key}"))
