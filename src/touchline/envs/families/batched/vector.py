"""Makes a user's or Gymnasium's vector env, with the wrappers that can go round a batch."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any

import gymnasium as gym
from gymnasium.vector import VectorEnv, VectorWrapper
from gymnasium.wrappers.vector import ClipReward, NormalizeReward

from touchline.base.errors import InputError
from touchline.base.references import import_object, import_package
from touchline.envs.adapters.batched.autoreset import as_batch
from touchline.envs.adapters.batched.protocol import Batch
from touchline.envs.adapters.batched.vector_env import (
    RawRewards,
    bare_env,
    find_attribute,
    layers_of,
    require_unused,
)
from touchline.envs.adapters.faults import cannot_make
from touchline.envs.families.batched.factory import BatchFactory
from touchline.envs.families.protocol import MakeVector, call_factory, refuse_wrappers
from touchline.envs.format.misfit import descends_from
from touchline.envs.wrappers.applying import Wrapper
from touchline.envs.wrappers.entries import Wrappers

_WRAPPER_FIX = "Only subclasses of gymnasium.vector.VectorWrapper go round a VectorEnv."
_MISREAD = {
    "ale_py": (
        "ale-py's vector env can clip rewards and end episodes at a lost life, which its scores "
        "would not show. Use the game's id without vec_env 'native', or envpool/GAME-v5."
    ),
    "envpool": "An EnvPool ignores the seed of a reset. Name its task as envpool/TASK instead.",
}


def makes_batches(function: Callable[..., Any], kwargs: dict[str, Any]) -> bool:
    """Say whether a function that takes `num_envs` makes batched envs.

    One that can do without that argument may still make single envs, so it is tried once.
    """
    parameter = inspect.signature(function).parameters["num_envs"]
    is_optional = parameter.default is not parameter.empty or "num_envs" in kwargs
    if not is_optional:
        return True
    if isinstance(function, type) and issubclass(function, VectorEnv):
        return True
    env = call_factory(function, {"num_envs": 1} | kwargs)
    found = is_batched(env)
    if hasattr(env, "close"):
        env.close()
    return found


def is_batched(env: Any) -> bool:
    """Say whether an env steps many at once: a `VectorEnv`, or one in Isaac Lab's style."""
    if isinstance(env, VectorEnv):
        return True
    names = ("num_envs", "single_observation_space")
    return all(find_attribute(env, name) is not None for name in names)


def vector_factory(
    make: MakeVector, kwargs: dict[str, Any], wrappers: Wrappers, packages: tuple[str, ...]
) -> BatchFactory:
    """Return the factory for a source of vector envs, and refuse wrappers of single envs."""
    found = []
    for path, arguments in wrappers:
        kind = import_object(path)
        if not (isinstance(kind, type) and issubclass(kind, VectorWrapper)):
            refuse_wrappers([(path, arguments)], "a batched env", _WRAPPER_FIX)
        found.append(Wrapper(path.rpartition(".")[2], kind, arguments))
    return BatchFactory(partial(_make_batch, make, found, packages), kwargs)


def _make_batch(
    make: MakeVector,
    wrappers: list[Wrapper],
    packages: tuple[str, ...],
    size: int,
    kwargs: dict[str, Any],
    uses_masks: bool,
) -> Batch:
    for package in packages:
        import_package(package)
    env = make(kwargs | {"num_envs": size})
    if not is_batched(env):
        raise InputError(
            f"The env factory takes num_envs, and returned {type(env).__name__}. It must return a "
            "gymnasium.vector.VectorEnv, or an env with num_envs, single_observation_space and "
            "single_action_space."
        )
    require_unused(env)
    made = find_attribute(env, "num_envs")
    if made != size:
        env.close()
        raise InputError(f"The env factory was asked for {size} envs, and made {made}.")
    _refuse_misread(env)
    return as_batch(_scored_and_wrapped(env, wrappers), uses_masks)


def _refuse_misread(env: Any) -> None:
    """Refuse the vector envs that would give wrong results as they are."""
    for package, reason in _MISREAD.items():
        if descends_from(bare_env(env), package):
            env.close()
            raise InputError(reason)


def _scored_and_wrapped(env: Any, wrappers: list[Wrapper]) -> Any:
    """Put the wrappers round the env. Scores are read beneath them, and beneath reward scaling."""
    scalers = [each for each in layers_of(env) if isinstance(each, NormalizeReward | ClipReward)]
    if scalers:
        scalers[-1].env = RawRewards(scalers[-1].env)
    if wrappers and not isinstance(env, VectorEnv):
        raise InputError(f"The wrapper {wrappers[0].name} needs a gymnasium.vector.VectorEnv.")
    if wrappers and not scalers:
        env = RawRewards(env)
    for wrapper in wrappers:
        try:
            env = wrapper.call(env, **wrapper.arguments)
        except (TypeError, ValueError, AssertionError, gym.error.Error) as error:
            raise cannot_make(f"the wrapper {wrapper.name}", error) from error
    return env
