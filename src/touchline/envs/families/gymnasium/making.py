"""`gymnasium.make`, with errors that name the env and the fix."""

import inspect
from functools import partial
from typing import Any, NamedTuple

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec, load_env_creator

from touchline.base.errors import InputError
from touchline.base.references import require_extra
from touchline.envs.adapters.faults import RENDER_FIX, cannot_make
from touchline.envs.families.protocol import MakeVector


class Simulator(NamedTuple):
    """A physics engine that some of Gymnasium's own envs need."""

    extra: str  # the extra of Touchline that installs it
    module: str


_SIMULATORS = {
    "gymnasium.envs.box2d": Simulator("box2d", "Box2D"),
    "gymnasium.envs.mujoco": Simulator("mujoco", "mujoco"),
}


def simulator_of(spec: EnvSpec) -> Simulator | None:
    """Return the physics engine that an env runs on, if it is one of Gymnasium's that need one."""
    for package, simulator in _SIMULATORS.items():
        if str(spec.entry_point).startswith(package):
            return simulator
    return None


def make_registered(spec: EnvSpec, kwargs: dict[str, Any]) -> gym.Env:
    """Make a registered env, and raise an `InputError` if its arguments or its code are wrong."""
    if simulator := simulator_of(spec):
        require_extra(simulator.extra, simulator.module, needed_by=spec.id)
    try:
        if render_mode := kwargs.get("render_mode"):
            _require_render_modes(spec, render_mode)
        return gym.make(spec, **kwargs)
    except InputError:
        raise
    except (TypeError, ValueError, AssertionError, ImportError, gym.error.Error) as error:
        raise cannot_make(spec.id, error) from error
    except AttributeError as error:
        if "must specify an" not in str(error):  # how Gymnasium says that a space is missing
            raise
        raise cannot_make(spec.id, error) from error


def vector_maker(spec: EnvSpec) -> MakeVector | None:
    """Return what makes an id's batched env: its vector entry point, or one with `num_envs`."""
    if spec.vector_entry_point is not None:
        return partial(_make_vector, spec)
    if simulator := simulator_of(spec):
        require_extra(simulator.extra, simulator.module, needed_by=spec.id)
    if "num_envs" in inspect.signature(_creator_of(spec)).parameters:
        return partial(_make_vector, spec)
    return None


def _make_vector(spec: EnvSpec, kwargs: dict[str, Any]) -> Any:
    try:
        if spec.vector_entry_point is None:  # gymnasium.make would add wrappers of single envs
            return _creator_of(spec)(**spec.kwargs | kwargs)
        return gym.make_vec(spec, vectorization_mode="vector_entry_point", **kwargs)
    except InputError:
        raise
    except (TypeError, ValueError, AssertionError, ImportError, gym.error.Error) as error:
        raise cannot_make(spec.id, error) from error


def _creator_of(spec: EnvSpec) -> Any:
    creator = spec.entry_point
    return load_env_creator(creator) if isinstance(creator, str) else creator


def _require_render_modes(spec: EnvSpec, render_mode: str) -> None:
    """Refuse to draw an env whose class declares no metadata of its own."""
    if getattr(_creator_of(spec), "metadata", None) is gym.Env.metadata:
        raise InputError(f"{spec.id} cannot draw in the mode '{render_mode}'. {RENDER_FIX}")
