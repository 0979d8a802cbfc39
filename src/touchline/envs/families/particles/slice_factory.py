"""Makes the slices in which a pool steps many particle envs at once."""

from dataclasses import dataclass, replace
from typing import Any, Self

from touchline.envs.adapters.team_scoring import TeamScored
from touchline.envs.families.particles.batch import ParticleSlice
from touchline.envs.families.particles.factory import ParticleFactory
from touchline.envs.families.particles.limited import LimitedParticleSlice
from touchline.envs.format.step_format import Needs


@dataclass(frozen=True)
class ParticleSliceFactory:
    """A function that makes one scored env, and that can also make a slice of many."""

    factory: ParticleFactory
    kwargs: dict[str, Any]
    is_limited: bool = False  # whether the run has a time limit of its own

    def __call__(self) -> TeamScored:
        return TeamScored(self.factory(**self.kwargs))

    def make_slice(self, rows: range, seed: int, needs: Needs) -> ParticleSlice:
        """Make the slice that holds these rows of a pool."""
        slice_class = LimitedParticleSlice if self.is_limited else ParticleSlice
        task = self.factory.task(len(rows), self.kwargs)
        return slice_class(task, rows, seed, needs)

    def with_time_limit(self, steps: int) -> Self:
        """Return a factory like this one, whose episodes last `steps` steps at most."""
        own_limit = self.factory.task(1, self.kwargs).max_cycles
        kwargs = self.kwargs | {"max_cycles": min(steps, own_limit)}
        return replace(self, kwargs=kwargs, is_limited=True)

    def with_backstop(self) -> Self:
        """Return this factory, as every task has a time limit."""
        return self
