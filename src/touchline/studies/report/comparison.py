"""Groups runs that differ only in their seed, and scores each group."""

import json
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from touchline.studies.report.records import Record
from touchline.studies.report.statistics import Estimate, estimate

_HOW_IT_IS_WATCHED = (
    "eval_freq",
    "eval_episodes",
    "n_eval_envs",
    "stats_window_size",
    "monitor_kwargs",
)
_FOR_ANY_ALGORITHM = ("env_kwargs.", "callbacks")
_MOST_KEYS_IN_A_NAME = 3
_GRID_POINTS, _RESAMPLES_FOR_A_BAND = 100, 400

Item = TypeVar("Item")


@dataclass
class Group:
    """Runs of one program and algorithm on one env, with the same settings, callbacks and name, and a seed each."""

    runs: list[Record]
    settings: dict[str, str]
    name: str = ""
    scores: np.ndarray | None = None

    @property
    def is_finished(self) -> bool:
        return self.runs[0].status == "finished"

    @cached_property
    def score(self) -> Estimate | None:
        return None if self.scores is None else estimate([self.scores])

    @cached_property
    def bands(self) -> dict[str, tuple[np.ndarray, Estimate]]:
        """For each kind of curve, x and the estimate over seeds, as far as every seed has got."""
        bands = {}
        for kind in ("steps", "seconds", "evaluation"):
            if curves := [run.curves[kind] for run in self.runs if kind in run.curves]:
                first, last = (
                    max(curve.x[0] for curve in curves),
                    min(curve.x[-1] for curve in curves),
                )
                x = curves[0].x if kind == "evaluation" else np.linspace(first, last, _GRID_POINTS)
                if len(x := x[(first <= x) & (x <= last)]):
                    bands[kind] = (
                        x,
                        estimate(
                            [np.stack([np.interp(x, *c) for c in curves], 1)], _RESAMPLES_FOR_A_BAND
                        ),
                    )
        return bands


@dataclass
class EnvComparison:
    env: str
    groups: list[Group]  # from the best
    basis: str  # what a run's score is
    differing: list[str]  # the settings in which its groups differ


def compare(runs: Sequence[Record]) -> tuple[list[EnvComparison], list[str]]:
    """With remarks on the runs that do not count."""
    remarks: list[str] = []
    names_programs = len({run.program for run in runs}) > 1
    by_env = _grouped(runs, lambda run: run.env)
    numbers: dict[Hashable, int] = {}  # for all envs, as groups of one name are pooled over them
    return [
        _compare_on(env, by_env[env], names_programs, numbers, remarks) for env in sorted(by_env)
    ], remarks


def across_envs(comparisons: Sequence[EnvComparison]) -> dict[str, Estimate]:
    """For the names that have a score on every env. On each env, its worst run counts 0 and its best 1."""
    strata = defaultdict(list)
    for comparison in comparisons:
        scores = {
            group.name: group.scores for group in comparison.groups if group.scores is not None
        }
        everyone = np.concatenate([np.empty(0), *scores.values()])
        for name, each in scores.items():
            span = np.ptp(everyone)
            strata[name].append((each - everyone.min()) / span if span else np.ones_like(each))
    complete = {
        name: estimate(each) for name, each in strata.items() if len(each) == len(comparisons)
    }
    ranked = sorted(complete.items(), key=lambda pair: -pair[1].value)
    return dict(ranked) if len(comparisons) > 1 and len(ranked) > 1 else {}


def _compare_on(
    env: str,
    runs: list[Record],
    names_programs: bool,
    numbers: dict[Hashable, int],
    remarks: list[str],
) -> EnvComparison:
    def kind_of(run: Record) -> Hashable:
        return (
            run.program,
            run.algo,
            run.name,
            run.status == "finished",
            tuple(sorted(_flat(run.settings).items())),
        )

    groups = [
        Group(_one_a_seed(same, remarks), _flat(same[0].settings))
        for same in _grouped(runs, kind_of).values()
    ]
    for siblings in _grouped(
        groups, lambda group: (group.runs[0].algo, group.runs[0].name)
    ).values():
        _name(siblings, names_programs, numbers)
    for namesakes in _grouped(
        groups, lambda group: group.name
    ).values():  # a user's name may be any text
        for number, group in enumerate(namesakes[1:], start=2):
            group.name += f" ({number})"
    finished = [group for group in groups if group.is_finished]
    is_evaluated = all(run.last_evaluation is not None for group in finished for run in group.runs)
    for group in finished:
        scores = [run.last_evaluation if is_evaluated else run.recent_reward for run in group.runs]
        group.scores = None if None in scores else np.array(scores)
    groups.sort(key=lambda group: np.inf if group.score is None else -group.score.value)
    basis = (
        "the mean reward of its last evaluation"
        if is_evaluated
        else "the mean reward of its last 100 training episodes"
    )
    return EnvComparison(env, groups, basis, _differing(groups))


def _one_a_seed(runs: list[Record], remarks: list[str]) -> list[Record]:
    """A repeated seed is no new evidence, and would narrow the interval."""
    kept = {run.path if run.seed is None else run.seed: run for run in runs}
    remarks += [
        f"{run.path} was left out: {kept[run.seed].path} has the same settings and seed."
        for run in runs
        if run.seed is not None and kept[run.seed] is not run
    ]
    return list(kept.values())


def _name(siblings: list[Group], names_programs: bool, numbers: dict[Hashable, int]) -> None:
    keys = _differing(siblings)
    for group in siblings:
        run, values = group.runs[0], tuple(group.settings.get(key, "none") for key in keys)
        details = [
            f"{key.rpartition('.')[2]}={value}" for key, value in zip(keys, values, strict=True)
        ]
        if len(keys) > _MOST_KEYS_IN_A_NAME or len({key.rpartition(".")[2] for key in keys}) < len(
            keys
        ):
            details = [
                f"settings {numbers.setdefault((run.algo, *keys, *values), len(numbers) + 1)}"
            ]
        parts = [
            run.algo,
            run.name,
            names_programs and run.program,
            *details,
            not group.is_finished and "unfinished",
        ]
        group.name = " · ".join(part for part in parts if isinstance(part, str))


def _differing(groups: list[Group]) -> list[str]:
    """One algorithm's lack of another's setting is no difference, but any may be given env arguments and callbacks."""
    keys = dict.fromkeys(key for group in groups for key in group.settings)
    owners = {
        key: {
            group.runs[0].algo
            for group in groups
            if key in group.settings or key.startswith(_FOR_ANY_ALGORITHM)
        }
        for key in keys
    }
    return [
        k
        for k in keys
        if len({g.settings.get(k) for g in groups if g.runs[0].algo in owners[k]}) > 1
    ]


def _flat(settings: dict[str, Any], prefix: str = "") -> dict[str, str]:
    flat: dict[str, str] = {}
    for key, value in settings.items():
        if isinstance(value, dict) and key in ("policy_kwargs", "env_kwargs"):
            flat |= _flat(value, f"{key}.")
        elif prefix == "env_kwargs." and (
            value is None or (isinstance(value, str) and _reads_as_json(value))
        ):
            flat[f"{prefix}{key}"] = json.dumps(
                value
            )  # to an env, None is no default and "1" is not 1
        elif value is not None and (prefix or key not in _HOW_IT_IS_WATCHED):
            flat[f"{prefix}{key}"] = (
                value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
            )
    return flat


def _reads_as_json(text: str) -> bool:
    try:
        json.loads(text)
    except (ValueError, RecursionError):
        return text == "none"  # which stands for an absent key in a group's name
    return True


def _grouped(items: Iterable[Item], key: Callable[[Item], Any]) -> dict[Any, list[Item]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return groups
