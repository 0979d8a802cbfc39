"""The family of VMAS's scenarios."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

from touchline.base.errors import InputError, did_you_mean
from touchline.base.references import require_extra
from touchline.envs.families.protocol import Family

if TYPE_CHECKING:
    from touchline.envs.adapters.protocol import MakeEnv

_RESERVED = ("scenario", "seed", "wrapper", "wrapper_kwargs", "dict_spaces", "terminated_truncated")


class Vmas(Family):
    """The ids `vmas/SCENARIO`."""

    name = "vmas"
    is_always_batched = True

    def find(self, env_id: str) -> Callable[..., Any]:
        require_extra("vmas", "vmas", needed_by=env_id)
        import vmas

        scenarios = [*vmas.scenarios, *vmas.mpe_scenarios, *vmas.debug_scenarios]
        known = [f"vmas/{scenario}" for scenario in scenarios]
        if env_id not in known:
            hint = did_you_mean(env_id, known) or f" VMAS has {', '.join(scenarios)}."
            raise InputError(f"There is no env '{env_id}'.{hint}")
        return partial(self.make_single, env_id)

    def batched(self, env_id: str, kwargs: dict[str, Any]) -> "MakeEnv":
        from touchline.envs.families.batched.factory import BatchFactory, refuse_own_arguments
        from touchline.envs.families.vmas.batch import VmasBatch

        refuse_own_arguments(env_id, kwargs, _RESERVED)
        return BatchFactory(partial(VmasBatch, env_id.removeprefix("vmas/")), kwargs)

    def is_slow(self, env_id: str) -> bool:
        return False  # a step costs much the same for any number of envs
