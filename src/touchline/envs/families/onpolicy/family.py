"""The family of users' envs in the style of on-policy and light_mappo."""

from collections.abc import Callable
from functools import partial
from typing import Any

from touchline.base.errors import InputError
from touchline.base.references import import_object, module_of
from touchline.envs.families.protocol import Family, call_factory

_PREFIX = "onpolicy/"
_ADAPTERS_ARGUMENTS = ("one_hot", "time_limit", "render_mode")


class OnPolicy(Family):
    """The ids `onpolicy/MODULE.NAME`, where NAME is the env's class or a function that makes it."""

    name = "onpolicy"

    def find(self, env_id: str) -> Callable[..., Any]:
        path = env_id.removeprefix(_PREFIX)
        if not callable(import_object(path)):
            raise InputError(f"{path} is neither an env's class nor a function that makes the env.")
        return partial(_make, path)

    def is_slow(self, env_id: str) -> bool:
        return False  # most are a few lines of NumPy

    def modules_called_in(self, env_id: str) -> list[str]:
        return [module_of(env_id.removeprefix(_PREFIX))] if env_id.startswith(_PREFIX) else []


def _make(path: str, /, **kwargs: Any) -> Any:
    from touchline.envs.families.onpolicy.env import OnPolicyEnv

    own = {key: kwargs.pop(key) for key in _ADAPTERS_ARGUMENTS if key in kwargs}
    return OnPolicyEnv(call_factory(import_object(path), kwargs), **own)
