"""Score and rank the groups of runs on each env, and across envs."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from touchline.studies.report.curves import RECENT_EPISODES
from touchline.studies.report.groups import Group, Grouper, differing_settings, split_by
from touchline.studies.report.records import Record
from touchline.studies.report.statistics import Estimate, estimate


@dataclass
class EnvComparison:
    """The groups of runs on one env."""

    env: str
    groups: list[Group]  # from the best
    basis: str  # what a run's score is
    differing: list[str]  # the settings in which the groups differ
    wins_column: str | None = None  # the win rate by which the groups are ranked, if any

    @property
    def info_columns(self) -> list[str]:
        """Each other `eval/NAME` and `rollout/NAME` for which a group has a value."""
        columns = dict.fromkeys(column for group in self.groups for column in group.info)
        return [column for column in columns if column != self.wins_column]

    @property
    def has_opposed_sides(self) -> bool:
        """Whether some side has won an episode against another."""
        return any(key.startswith("win_rate/") for key in self.info_keys)

    @property
    def info_keys(self) -> list[str]:
        """Each score but the mean reward of which a group has a curve."""
        kinds = [kind for group in self.groups for kind in group.bands if "/" in kind]
        return list(dict.fromkeys(kind.partition("/")[2] for kind in kinds))


def compare(runs: Sequence[Record]) -> tuple[list[EnvComparison], list[str]]:
    """Compare the runs env by env, and return that with remarks on the runs that do not count."""
    grouper = Grouper(shows_programs=len({run.program for run in runs}) > 1)
    by_env = split_by(lambda run: run.env, sorted(runs, key=lambda run: run.env))
    comparisons = [_ranked(same[0].env, grouper.group(same)) for same in by_env]
    return comparisons, grouper.remarks


def across_envs(comparisons: Sequence[EnvComparison]) -> dict[str, Estimate]:
    """Score the names that have a score on every env, from the best.

    On each env, the worst run counts 0 and the best 1. With fewer than two envs or two such names
    there is nothing to compare, and the result is empty.
    """
    strata = defaultdict(list)
    for comparison in comparisons:
        for name, scores in _normalised_scores(comparison).items():
            strata[name].append(scores)
    overall = {
        name: estimate(scores) for name, scores in strata.items() if len(scores) == len(comparisons)
    }
    if len(comparisons) < 2 or len(overall) < 2:
        return {}
    return dict(sorted(overall.items(), key=lambda pair: -pair[1].value))


def _normalised_scores(comparison: EnvComparison) -> dict[str, np.ndarray]:
    scores = {group.name: group.scores for group in comparison.groups if group.scores is not None}
    if not scores:
        return {}
    everyone = np.concatenate(list(scores.values()))
    span = np.ptp(everyone)
    if not span:
        return {name: np.ones_like(each) for name, each in scores.items()}
    return {name: (each - everyone.min()) / span for name, each in scores.items()}


def _ranked(env: str, groups: list[Group]) -> EnvComparison:
    """Score all finished groups in one way: by evaluations only if every run has one.

    Wins come before rewards if every run has a win rate, as rewards may be shaped in any way.
    """
    finished = [group for group in groups if group.is_finished]
    is_evaluated = all(run.last_evaluation is not None for group in finished for run in group.runs)
    for group in finished:
        scores = [run.last_evaluation if is_evaluated else run.recent_reward for run in group.runs]
        group.scores = None if None in scores else np.array(scores)
    groups.sort(key=lambda group: np.inf if group.score is None else -group.score.value)
    column = "eval/win_rate" if is_evaluated else "rollout/win_rate"
    has_wins = bool(finished) and all(column in group.info for group in finished)
    if has_wins:
        for group in finished:
            group.wins = estimate([np.array([run.info[column] for run in group.runs])])
        groups.sort(key=lambda group: np.inf if group.wins is None else -group.wins.value)
    source = "evaluation" if is_evaluated else f"{RECENT_EPISODES} training episodes"
    basis = f"the mean reward of its last {source}"
    return EnvComparison(
        env, groups, basis, differing_settings(groups), column if has_wins else None
    )
