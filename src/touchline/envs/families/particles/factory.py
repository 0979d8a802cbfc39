"""Makes a particle task from its name and a user's arguments."""

import inspect
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from touchline.base.errors import InputError, did_you_mean
from touchline.envs.families.particles.tasks import TASKS
from touchline.envs.families.particles.world import Task

if TYPE_CHECKING:
    from touchline.envs.families.particles.single import ParticleEnv


@dataclass(frozen=True)
class ParticleFactory:
    """A function that makes one env of the task `name`."""

    name: str

    def __call__(self, render_mode: str | None = None, **kwargs: Any) -> "ParticleEnv":
        # It imports OpenCV and PettingZoo, which looking an id up does not need.
        from touchline.envs.families.particles.single import ParticleEnv

        return ParticleEnv(self.name, self.task(1, kwargs), render_mode)

    def task(self, n_envs: int, kwargs: dict[str, Any]) -> Task:
        """Make the task for `n_envs` envs, and refuse arguments that it does not take."""
        task_class = TASKS[self.name]
        known = [name for name in inspect.signature(task_class).parameters if name != "n_envs"]
        for key in kwargs:
            if key not in known:
                raise InputError(
                    f"mpe/{self.name} takes {', '.join(known)}, and no '{key}'."
                    f"{did_you_mean(key, known)}"
                )
        return task_class(n_envs, **kwargs)
