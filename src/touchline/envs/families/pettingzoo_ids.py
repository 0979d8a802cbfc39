"""What follows `pettingzoo/` in an env's id: an id in PettingZoo's registry, or a module's name."""

import re
from collections.abc import Callable
from functools import partial
from typing import Any

import pettingzoo

from touchline.base.errors import InputError, did_you_mean
from touchline.base.references import import_package
from touchline.envs.adapters.faults import cannot_make

TURN_BASED = "Touchline needs agents that all act at once (PettingZoo's parallel API), so turn-based games are out."
_OWN_MODULE = re.compile(r"pettingzoo\.(\w+)\.(\w+)_v(\d+)")


def is_registry_id(name: str) -> bool:
    """An id has a namespace or a `-v` version, and no module's name has either."""
    return "/" in name or re.search(r"-v\d+$", name) is not None


def pettingzoo_factory(name: str) -> Callable[..., Any]:
    if is_registry_id(name):
        return partial(_make, name, _registered(re.sub(r"_v(\d+)$", r"-v\1", name)).make)
    # PettingZoo's own versioned modules are deprecated, and each stands for an id.
    if (module := _OWN_MODULE.fullmatch(name)) and hasattr(pettingzoo, "parallel_registry"):
        return partial(_make, name, _registered("{}/{}-v{}".format(*module.groups())).make)
    found = import_package(name)
    if not hasattr(found, "parallel_env"):
        reason = f" {TURN_BASED}" if hasattr(found, "env") else ""
        raise InputError(f"Module '{name}' has no parallel_env().{reason}")
    return partial(_make, name, partial(_from_module, name))


def _registered(env_id: str) -> Any:
    """PettingZoo's record of a parallel env. An id needs its version, as a model must keep its env."""
    if not hasattr(pettingzoo, "parallel_registry"):
        raise InputError(
            f"PettingZoo {pettingzoo.__version__} has no registry in which to find '{env_id}'. "
            "Upgrade it, or name the env's module, as in pettingzoo/pettingzoo.sisl.pursuit_v6."
        )
    parallel = pettingzoo.parallel_registry
    if env_id.startswith("mpe/") and env_id not in parallel:
        import_package("mpe2")  # which registers its tasks
    if env_id in parallel:
        return parallel[env_id]
    if env_id in pettingzoo.aec_registry:
        raise InputError(f"PettingZoo's {env_id} has no parallel_env(). {TURN_BASED}")
    nearest = did_you_mean(env_id, parallel).replace("'", "'pettingzoo/", 1)
    hint = nearest or " If a module registers it, name that with --gym-packages."
    raise InputError(f"There is no env '{env_id}' in PettingZoo's registry.{hint}")


def _from_module(module: str, /, **kwargs: Any) -> Any:
    return import_package(module).parallel_env(**kwargs)


def _make(name: str, make: Callable[..., Any], /, **kwargs: Any) -> Any:
    try:
        return make(**kwargs)
    except (InputError, ImportError) as error:
        raise InputError(f"Cannot make pettingzoo/{name}: {error}") from error
    except (TypeError, ValueError, AssertionError) as error:
        if "is_parallelizable" in str(error):
            raise InputError(f"Cannot make pettingzoo/{name}: {TURN_BASED}") from error
        raise cannot_make(f"pettingzoo/{name}", error) from error
