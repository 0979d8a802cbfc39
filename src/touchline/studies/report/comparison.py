"""Score and rank the groups of runs on each env, and across envs."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np

from touchline.studies.options import ReportOptions
from touchline.studies.report.groups import Group, Grouper, differing_settings, split_by
from touchline.studies.report.metric import REWARD, Metric, choose_metric
from touchline.studies.report.records import Record
from touchline.studies.report.statistics import Estimate, Summary, improvement, summarise

# Only the best groups are compared in pairs, whose number grows with the square of theirs.
MOST_PAIRED = 10


@dataclass
class Ranking:
    """Groups' scores by one column, on one env or on several."""

    column: str
    strata: dict[str, list[np.ndarray]]  # by the group's name: its runs' scores on each env
    lower_is_better: bool = False

    @cached_property
    def summaries(self) -> dict[str, Summary]:
        """Each group's statistics by its name, from the best interquartile mean."""
        summaries = {name: summarise(scores) for name, scores in self.strata.items()}
        pairs = sorted(summaries.items(), key=lambda pair: -self._sign * pair[1].iqm.value)
        return dict(pairs)

    @property
    def paired(self) -> list[str]:
        """The names of the groups that are compared in pairs."""
        return list(self.summaries)[:MOST_PAIRED]

    @cached_property
    def improvements(self) -> dict[tuple[str, str], Estimate]:
        """For two groups' names, the chance that a run of the first beats one of the second."""
        merits = {name: [self._sign * each for each in self.strata[name]] for name in self.paired}
        chances = {}
        for first, second in combinations(merits, 2):
            chance = improvement(merits[first], merits[second])
            chances[first, second] = chance
            chances[second, first] = Estimate(1 - chance.value, 1 - chance.high, 1 - chance.low)
        return chances

    @property
    def _sign(self) -> int:
        return -1 if self.lower_is_better else 1


@dataclass
class EnvComparison:
    """The groups of runs on one env."""

    env: str
    groups: list[Group]  # from the best
    metric: Metric  # what a run's score is
    scores: Ranking  # by that metric
    wins: Ranking | None  # by the win rate of the same episodes, where that ranks the groups
    differing: list[str]  # the settings in which the groups differ

    @property
    def ranking(self) -> Ranking:
        """The scores by which the groups are in order."""
        return self.wins or self.scores

    @property
    def info_columns(self) -> list[str]:
        """Each other `eval/NAME` and `rollout/NAME` for which a group has a value."""
        columns = dict.fromkeys(column for group in self.groups for column in group.info)
        return [column for column in columns if column != self.ranking.column]

    @property
    def has_opposed_sides(self) -> bool:
        """Whether some side has won an episode against another."""
        return any(key.startswith("win_rate/") for key in self.info_keys)

    @property
    def info_keys(self) -> list[str]:
        """Each score but the mean reward of which a group has a curve."""
        kinds = [kind for group in self.groups for kind in group.bands if "/" in kind]
        return list(dict.fromkeys(kind.partition("/")[2] for kind in kinds))


def compare(
    runs: Sequence[Record], options: ReportOptions
) -> tuple[list[EnvComparison], list[str]]:
    """Compare the runs env by env, and return that with remarks on the runs that do not count."""
    grouper = Grouper(len({run.program for run in runs}) > 1, options.smoothing)
    by_env = split_by(lambda run: run.env, sorted(runs, key=lambda run: run.env))
    comparisons = [_ranked(same[0].env, grouper.group(same), options) for same in by_env]
    unscored = [
        f"{group.name} has no score on {each.env}, as a run of it lacks {each.metric.column}."
        for each in comparisons
        for group in each.groups
        if options.metric and group.is_finished and group.name not in each.scores.strata
    ]
    return comparisons, grouper.remarks + unscored


def across_envs(comparisons: Sequence[EnvComparison]) -> Ranking | None:
    """Rank the names that have a score on every env.

    On each env, the worst run counts 0 and the best 1. With fewer than two envs or two such names
    there is nothing to compare.
    """
    strata = defaultdict(list)
    for comparison in comparisons:
        for name, scores in _normalised(comparison.scores).items():
            strata[name].append(scores)
    complete = {name: scores for name, scores in strata.items() if len(scores) == len(comparisons)}
    if len(comparisons) < 2 or len(complete) < 2:
        return None
    return Ranking(comparisons[0].metric.name, complete)


def _normalised(ranking: Ranking) -> dict[str, np.ndarray]:
    sign = -1 if ranking.lower_is_better else 1
    merits = {name: sign * strata[0] for name, strata in ranking.strata.items()}
    if not merits:
        return {}
    everyone = np.concatenate(list(merits.values()))
    span = np.ptp(everyone)
    if not span:
        return {name: np.ones_like(each) for name, each in merits.items()}
    return {name: (each - everyone.min()) / span for name, each in merits.items()}


def _ranked(env: str, groups: list[Group], options: ReportOptions) -> EnvComparison:
    """Score all finished groups in one way, and put them in order.

    Unless a metric was chosen, wins come before rewards if every run has a win rate, as rewards may
    be shaped in any way.
    """
    finished = [group for group in groups if group.is_finished]
    runs = [run for group in finished for run in group.runs]
    metric = choose_metric(options.metric or REWARD, runs)
    scores = _ranking(metric, finished, options.lower_is_better)
    by_wins = _ranking(Metric(metric.source, "win_rate"), finished)
    has_wins = not options.metric and 0 < len(by_wins.strata) == len(finished)
    wins = by_wins if has_wins else None

    if wins:  # so that rewards decide between equal win rates
        wins.strata = {name: wins.strata[name] for name in [*scores.summaries, *wins.strata]}
    places = {name: place for place, name in enumerate((wins or scores).summaries)}
    groups.sort(key=lambda group: places.get(group.name, len(places)))
    return EnvComparison(env, groups, metric, scores, wins, differing_settings(groups))


def _ranking(metric: Metric, groups: list[Group], lower_is_better: bool = False) -> Ranking:
    """Rank the groups in which every run has the metric."""
    strata = {}
    for group in groups:
        scores = [metric.of(run) for run in group.runs]
        if None not in scores:
            strata[group.name] = [np.array(scores, float)]
    return Ranking(metric.column, strata, lower_is_better)
