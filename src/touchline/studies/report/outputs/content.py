"""What every output of a report is made from."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from touchline.studies.history import History
from touchline.studies.report.comparison import EnvComparison, Ranking, across_envs
from touchline.studies.report.records import Record

ALL_ENVS = "all, normalised"


@dataclass(frozen=True)
class Content:
    """All that a report says."""

    runs: list[Record]
    comparisons: list[EnvComparison]
    studies: list[History]
    remarks: list[str]  # on what was left out

    @cached_property
    def overall(self) -> Ranking | None:
        """The ranking across envs, if there are several envs and groups to compare."""
        return across_envs(self.comparisons)

    def rankings(self) -> Iterator[tuple[str, Ranking]]:
        """Yield each env that has a score with its ranking, and then the one across envs."""
        for comparison in self.comparisons:
            if comparison.ranking.strata:
                yield comparison.env, comparison.ranking
        if self.overall:
            yield ALL_ENVS, self.overall


def known(value: float) -> float | None:
    """Return a statistic as Python's number, or None where one seed leaves it undefined."""
    return None if math.isnan(value) else float(value)
