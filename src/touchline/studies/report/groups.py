"""Group the runs that differ only in their seed, and name each group by what sets it apart."""

import json
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

import numpy as np

from touchline.studies.report.curves import smoothed
from touchline.studies.report.records import Record
from touchline.studies.report.statistics import Summary, interquartile_mean, summarise

# These say how a run is watched, and do not change what it learns.
_IGNORED_SETTINGS = (
    "eval_freq",
    "eval_episodes",
    "n_eval_envs",
    "stats_window_size",
    "monitor_kwargs",
    "log_info",
    "best_by",
)
_FOR_ANY_ALGORITHM = ("env_kwargs.", "callbacks", "eval_env")
_ABSENT = "none"  # how a group's name shows a setting that the group lacks
_MOST_KEYS_IN_A_NAME = 3
_POINTS_IN_A_BAND = 100
_RESAMPLES_FOR_A_BAND = 400

Item = TypeVar("Item")


class Band(NamedTuple):
    """A curve estimated over seeds. `x` and the parts of `y` are [point]."""

    x: np.ndarray
    y: Summary


@dataclass
class Group:
    """Runs of the same work by one program, with a seed each."""

    runs: list[Record]
    settings: dict[str, str]  # flat, and as text
    smoothing: float  # the share of a curve over which each of its points is averaged
    name: str = ""

    @property
    def algo(self) -> str:
        """The label of the runs' algorithm."""
        return self.runs[0].algo

    @property
    def is_finished(self) -> bool:
        """Whether the runs have finished. Unfinished runs form groups of their own."""
        return self.runs[0].status == "finished"

    @cached_property
    def info(self) -> dict[str, float]:
        """The interquartile mean of each `eval/NAME` and `rollout/NAME` that every run has."""
        means = {}
        for column in self.runs[0].info:
            if self.is_finished and all(column in run.info for run in self.runs):
                values = np.array([run.info[column] for run in self.runs])
                means[column] = float(interquartile_mean(values))
        return means

    @cached_property
    def bands(self) -> dict[str, Band]:
        """Each kind of curve, as far as every seed has got."""
        bands = {}
        for kind in dict.fromkeys(kind for run in self.runs for kind in run.curves):
            curves = [run.curves[kind] for run in self.runs if kind in run.curves]
            curves = [smoothed(curve, self.smoothing) for curve in curves]
            first = max(curve.x[0] for curve in curves)
            last = min(curve.x[-1] for curve in curves)
            is_of_evaluations = kind.startswith("eval")
            x = curves[0].x if is_of_evaluations else np.linspace(first, last, _POINTS_IN_A_BAND)
            x = np.unique(x[(first <= x) & (x <= last)])
            if len(x):
                y = np.stack([np.interp(x, curve.x, curve.y) for curve in curves], 1)
                bands[kind] = Band(x, summarise([y], _RESAMPLES_FOR_A_BAND))
        return bands


class Grouper:
    """Groups the runs of one env after another, so that a name means the same on every env."""

    def __init__(self, shows_programs: bool, smoothing: float) -> None:
        self.remarks: list[str] = []  # on the runs that do not count
        self._shows_programs = shows_programs
        self._smoothing = smoothing
        self._numbers: dict[Hashable, int] = {}  # of settings that are too long for a name

    def group(self, runs: list[Record]) -> list[Group]:
        """Return the named groups of one env's runs."""
        groups = [
            Group(self._one_run_a_seed(same), flat_settings(same[0].settings), self._smoothing)
            for same in split_by(_work_of, runs)
        ]
        for siblings in split_by(lambda group: (group.algo, group.runs[0].name), groups):
            keys = differing_settings(siblings)
            for group in siblings:
                group.name = self._name(group, keys)
        # A user's name may be any text, even that of another group.
        for namesakes in split_by(lambda group: group.name, groups):
            for number, group in enumerate(namesakes[1:], start=2):
                group.name += f" ({number})"
        return groups

    def _one_run_a_seed(self, runs: list[Record]) -> list[Record]:
        """Keep the last run of each seed. A repeat is no evidence, yet narrows the interval."""
        kept = {run.path if run.seed is None else run.seed: run for run in runs}
        for run in runs:
            if run.seed is not None and kept[run.seed] is not run:
                twin = kept[run.seed].path
                self.remarks.append(
                    f"{run.path} was left out: {twin} has the same settings and seed."
                )
        return list(kept.values())

    def _name(self, group: Group, keys: list[str]) -> str:
        run = group.runs[0]
        parts = [run.algo]
        if run.name:
            parts.append(run.name)
        if self._shows_programs:
            parts.append(run.program)
        values = [group.settings.get(key, _ABSENT) for key in keys]
        short_keys = [key.rpartition(".")[2] for key in keys]
        if len(keys) > _MOST_KEYS_IN_A_NAME or len(set(short_keys)) < len(keys):
            number = self._numbers.setdefault((run.algo, *keys, *values), len(self._numbers) + 1)
            parts.append(f"settings {number}")
        else:
            parts += [f"{key}={value}" for key, value in zip(short_keys, values, strict=True)]
        if not group.is_finished:
            parts.append("unfinished")
        return " · ".join(parts)


def differing_settings(groups: list[Group]) -> list[str]:
    """List the settings in which the groups differ.

    It is no difference that one algorithm lacks another's setting.
    """
    differing = []
    for key in dict.fromkeys(key for group in groups for key in group.settings):
        owners = {group.algo for group in groups if key in group.settings}
        is_for_any = key.startswith(_FOR_ANY_ALGORITHM)
        values = {group.settings.get(key) for group in groups if is_for_any or group.algo in owners}
        if len(values) > 1:
            differing.append(key)
    return differing


def split_by(key: Callable[[Item], Hashable], items: Iterable[Item]) -> list[list[Item]]:
    """Split the items into lists with equal keys, in the order in which they were found."""
    lists = defaultdict(list)
    for item in items:
        lists[key(item)].append(item)
    return list(lists.values())


def _work_of(run: Record) -> Hashable:
    settings = tuple(sorted(flat_settings(run.settings).items()))
    return run.program, run.algo, run.name, run.status == "finished", settings


def flat_settings(settings: dict[str, Any], prefix: str = "") -> dict[str, str]:
    """Turn the settings that affect learning into text, under dotted keys."""
    flat: dict[str, str] = {}
    for key, value in settings.items():
        if not prefix and key in _IGNORED_SETTINGS:
            continue
        has_parts = (
            key in ("policy_kwargs", "env_kwargs", "per_team", "self_play") or prefix == "per_team."
        )
        if isinstance(value, dict) and has_parts:
            flat |= flat_settings(value, f"{prefix}{key}.")
        elif prefix == "env_kwargs." and _is_ambiguous_unquoted(value):
            flat[f"{prefix}{key}"] = json.dumps(value)
        elif isinstance(value, str):
            flat[f"{prefix}{key}"] = value
        elif value is not None:
            flat[f"{prefix}{key}"] = json.dumps(value, ensure_ascii=False)
    return flat


def _is_ambiguous_unquoted(argument: Any) -> bool:
    """Tell whether an env's argument needs JSON: to an env, None is no default and "1" is not 1."""
    if not isinstance(argument, str):
        return argument is None
    try:
        json.loads(argument)
    except (ValueError, RecursionError):
        return argument == _ABSENT
    return True
