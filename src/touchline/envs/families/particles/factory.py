"""Makes a particle task, as one env or as a slice of many."""

import inspect
from dataclasses import dataclass, replace
from typing import Any

from touchline.base.errors import InputError, did_you_mean
from touchline.envs.adapters.team_scoring import TeamScored
from touchline.envs.families.particles.batch import ParticleSlice
from touchline.envs.families.particles.limited import LimitedParticleSlice
from touchline.envs.families.particles.single import ParticleEnv
from touchline.envs.families.particles.tasks import TASKS, Task
from touchline.envs.format.step_format import Needs


@dataclass(frozen=True)
class ParticleFactory:
    name: str

    def __call__(self, render_mode: str | None = None, **kwargs: Any) -> ParticleEnv:
        return ParticleEnv(self.name, self.task(1, kwargs), render_mode)

    def batched(self, kwargs: dict[str, Any]) -> "_BatchedParticles":
        kwargs = {key: value for key, value in kwargs.items() if key != "render_mode"}
        self.task(1, kwargs)  # so that bad arguments are refused now
        return _BatchedParticles(self, kwargs)

    def task(self, n_envs: int, kwargs: dict[str, Any]) -> Task:
        known = list(inspect.signature(TASKS[self.name]).parameters)[1:]
        for key in kwargs.keys() - known:
            raise InputError(
                f"mpe/{self.name} takes {', '.join(known)}, and no '{key}'.{did_you_mean(key, known)}"
            )
        return TASKS[self.name](n_envs, **kwargs)


@dataclass(frozen=True)
class _BatchedParticles:
    factory: ParticleFactory
    kwargs: dict[str, Any]
    is_limited: bool = False

    def __call__(self) -> TeamScored:
        return TeamScored(self.factory(**self.kwargs))

    def make_slice(self, rows: range, seed: int, needs: Needs) -> ParticleSlice:
        kind = LimitedParticleSlice if self.is_limited else ParticleSlice
        return kind(self.factory.task(len(rows), self.kwargs), rows, seed, needs)

    def with_time_limit(self, steps: int) -> "_BatchedParticles":
        longest = min(steps, self.factory.task(1, self.kwargs).max_cycles)
        return replace(self, kwargs=self.kwargs | {"max_cycles": longest}, is_limited=True)
