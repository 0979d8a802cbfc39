"""The family of EnvPool's tasks."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

from touchline.base.errors import InputError, did_you_mean
from touchline.base.references import require_extra
from touchline.envs.families.protocol import Family

if TYPE_CHECKING:
    from touchline.envs.adapters.protocol import MakeEnv

# These parts of EnvPool have the spaces and the dynamics of Gymnasium's envs of the same ids.
_LIKE_GYMNASIUM = ("envpool.classic_control", "envpool.box2d", "envpool.mujoco.gym")
_STUCK_WITHOUT_SAMPLING = ("envpool.atari", "envpool.minigrid")
_RESERVED = ("seed", "env_seed", "batch_size", "gym_reset_return_info")


class EnvPool(Family):
    """The ids `envpool/TASK`."""

    name = "envpool"
    is_always_batched = True

    def find(self, env_id: str) -> Callable[..., Any]:
        _package_of(env_id)
        return partial(self.make_single, env_id)

    def batched(self, env_id: str, kwargs: dict[str, Any]) -> "MakeEnv":
        from touchline.envs.families.batched.factory import BatchFactory, refuse_own_arguments
        from touchline.envs.families.envpool.batch import EnvPoolBatch

        refuse_own_arguments(env_id, kwargs, _RESERVED)
        return BatchFactory(partial(EnvPoolBatch, env_id.removeprefix("envpool/")), kwargs)

    def is_slow(self, env_id: str) -> bool:
        return False  # it has threads of its own

    def plain_id(self, env_id: str) -> str | None:
        return env_id.removeprefix("envpool/") if _package_of(env_id) in _LIKE_GYMNASIUM else None

    def needs_sampling(self, env_name: str, has: Callable[[str], bool]) -> bool:
        return self.takes(env_name) and _package_of(env_name) in _STUCK_WITHOUT_SAMPLING


def _package_of(env_id: str) -> str:
    """Return the part of EnvPool that has a task, such as `envpool.atari`."""
    require_extra("envpool", "envpool", needed_by=env_id)
    from envpool.registration import registry

    task = env_id.removeprefix("envpool/")
    if task not in registry.specs:
        hint = did_you_mean(env_id, [f"envpool/{known}" for known in registry.specs])
        raise InputError(f"There is no env '{env_id}'.{hint or ' See envpool.list_all_envs().'}")
    return registry.specs[task][0]
