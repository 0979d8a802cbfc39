"""From what follows `pettingzoo/` in an id to a function that makes the env."""

import re
from collections.abc import Callable
from functools import partial
from typing import Any

import pettingzoo

from touchline.base.errors import InputError, did_you_mean
from touchline.base.references import import_package
from touchline.envs.adapters.faults import cannot_make

_OWN_MODULE = re.compile(r"pettingzoo\.(\w+)\.(\w+)_v(\d+)")


def registered_factory(name: str) -> Callable[..., Any]:
    """Return the factory of an id such as `sisl/pursuit-v6`, which may also end in `_v6`."""
    registry_id = re.sub(r"_v(\d+)$", r"-v\1", name)
    return partial(_make, name, _find_spec(registry_id).make)


def module_factory(name: str) -> Callable[..., Any]:
    """Return the factory of a module that has `parallel_env`, or else `env`."""
    own_module = _OWN_MODULE.fullmatch(name)
    if own_module and hasattr(pettingzoo, "parallel_registry"):
        # PettingZoo's own versioned modules are deprecated, and each stands for an id.
        namespace, game, version = own_module.groups()
        return partial(_make, name, _find_spec(f"{namespace}/{game}-v{version}").make)
    module = import_package(name)
    if not hasattr(module, "parallel_env") and not callable(getattr(module, "env", None)):
        raise InputError(f"Module '{name}' has no parallel_env(), nor env() for a turn-based game.")
    return partial(_make, name, partial(_from_module, name))


def _find_spec(env_id: str) -> Any:
    """Return PettingZoo's record of an id. It needs its version, as a model must keep its env."""
    if not hasattr(pettingzoo, "parallel_registry"):
        raise InputError(
            f"PettingZoo {pettingzoo.__version__} has no registry in which to find '{env_id}'. "
            "Upgrade it, or name the env's module, as in pettingzoo/pettingzoo.sisl.pursuit_v6."
        )
    registry = pettingzoo.parallel_registry
    if env_id.startswith("mpe/") and env_id not in registry:
        import_package("mpe2")  # which registers its tasks
    if env_id in registry:
        return registry[env_id]
    if env_id in pettingzoo.aec_registry:
        return pettingzoo.aec_registry[env_id]
    known = list(dict.fromkeys([*registry, *pettingzoo.aec_registry]))
    nearest = did_you_mean(env_id, known).replace("'", "'pettingzoo/", 1)
    hint = nearest or " If a module registers it, name that with --gym-packages."
    raise InputError(f"There is no env '{env_id}' in PettingZoo's registry.{hint}")


def _from_module(name: str, /, **kwargs: Any) -> Any:
    module = import_package(name)
    if not hasattr(module, "parallel_env"):
        return module.env(**kwargs)
    try:
        return module.parallel_env(**kwargs)
    except AssertionError as error:
        # Many a turn-based game offers PettingZoo's conversion, which then refuses it.
        if "is_parallelizable" not in str(error) or not hasattr(module, "env"):
            raise
    return module.env(**kwargs)


def _make(name: str, factory: Callable[..., Any], /, **kwargs: Any) -> Any:
    try:
        return factory(**kwargs)
    except (InputError, ImportError) as error:
        raise InputError(f"Cannot make pettingzoo/{name}: {error}") from error
    except (TypeError, ValueError, AssertionError) as error:
        raise cannot_make(f"pettingzoo/{name}", error) from error
