"""Check what a sweep is to vary, and list the combinations. Nothing here needs torch."""

import logging
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from numbers import Integral
from typing import Any, Self

from touchline.base.errors import InputError
from touchline.runs.spec import RunSpec
from touchline.studies.options import Resources

DEFAULT_SEEDS = (0, 1, 2)
MOST_RUNS = 100_000

logger = logging.getLogger("touchline")


@dataclass(frozen=True)
class Point:
    """One run of a sweep, and the values that the grid has given it."""

    spec: RunSpec
    values: dict[str, Any]


@dataclass(frozen=True)
class SweepPlan:
    """A sweep whose settings have passed: its runs, the callbacks of each, and where they run."""

    points: list[Point]
    callbacks: Sequence[Any]
    resources: Resources


@dataclass(frozen=True)
class Grid:
    """A sweep's algorithms, envs and seeds, and the values of each setting that it varies."""

    algos: list[Any]
    envs: list[Any]
    seeds: list[int]
    settings: dict[str, list[Any]]

    @classmethod
    def checked(cls, algos: Any, envs: Any, seeds: Any, settings: Any) -> Self:
        """Read the arguments of `sweep`, where one algorithm or env needs no list."""
        if not isinstance(settings, Mapping | None):
            raise InputError(
                f"grid must be a dict, as in {{'gamma': [0.9, 0.99]}}, not {settings!r}."
            )
        grid = cls(
            algos=_several("algos", algos if _is_collection(algos) else [algos]),
            envs=_several("envs", envs if _is_collection(envs) else [envs]),
            seeds=[_seed(seed) for seed in _several("seeds", seeds)],
            settings={
                str(key): _several(f"grid['{key}']", values)
                for key, values in (settings or {}).items()
            },
        )
        axes = (grid.algos, grid.envs, grid.seeds, *grid.settings.values())
        if math.prod(map(len, axes)) > MOST_RUNS:
            raise InputError(f"A sweep may have at most {MOST_RUNS:,} runs.")
        return grid

    def points(self, specs: Sequence[RunSpec]) -> list[Point]:
        """Vary each spec by every combination of values, and then by every seed."""
        points = []
        said: set[str] = set()
        for spec, row in product(specs, product(*self.settings.values())):
            values = dict(zip(self.settings, row, strict=True))
            varied = spec.with_values(values, "--grid")
            for remark in sorted(set(varied.settings.remarks) - said):
                logger.warning("%s", remark)
                said.add(remark)
            points += [Point(varied.with_options(seed=seed), values) for seed in self.seeds]
        return points


def _is_collection(value: Any) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str | bytes | Mapping)


def _several(name: str, values: Any) -> list[Any]:
    """Return the values as a list, with an array's numbers as Python's."""
    if hasattr(values, "tolist"):
        values = values.tolist()
    listed = list(values) if _is_collection(values) else []
    if not listed:
        raise InputError(f"{name} must be a list of one or more values, not {values!r}.")
    return listed


def _seed(seed: Any) -> int:
    if isinstance(seed, bool) or not isinstance(seed, Integral):
        raise InputError(f"seeds must be whole numbers, not {seed!r}.")
    if int(seed) < 0:
        raise InputError("A sweep finds its runs again by their seeds, so each must be 0 or more.")
    return int(seed)
