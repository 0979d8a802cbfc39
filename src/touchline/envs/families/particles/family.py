"""The family of the built-in particle tasks."""

from typing import TYPE_CHECKING, Any

from touchline.base.errors import InputError, did_you_mean
from touchline.envs.families.particles.factory import ParticleFactory
from touchline.envs.families.particles.tasks import TASKS
from touchline.envs.families.protocol import Family

if TYPE_CHECKING:
    from touchline.envs.adapters.protocol import MakeEnv


class Particles(Family):
    """The ids `mpe/TASK`."""

    name = "mpe"

    def find(self, env_id: str) -> ParticleFactory:
        task = env_id.removeprefix("mpe/")
        if task not in TASKS:
            known = self.suggested_ids()
            hint = did_you_mean(env_id, known) or " mpe2's tasks are pettingzoo/mpe/NAME-vN."
            raise InputError(f"There is no env '{env_id}'; there are {', '.join(known)}.{hint}")
        return ParticleFactory(task)

    def batched(self, env_id: str, kwargs: dict[str, Any]) -> "MakeEnv | None":
        from touchline.envs.families.particles.slice_factory import ParticleSliceFactory

        if kwargs.get("render_mode"):  # only a single env draws
            return None
        task_kwargs = {key: value for key, value in kwargs.items() if key != "render_mode"}
        factory = self.find(env_id)
        factory.task(1, task_kwargs)  # refuses bad arguments before any worker starts
        return ParticleSliceFactory(factory, task_kwargs)

    def is_slow(self, env_id: str) -> bool:
        return False

    def suggested_ids(self) -> list[str]:
        return [f"mpe/{task}" for task in TASKS]
