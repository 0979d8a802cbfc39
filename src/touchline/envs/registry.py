"""From an env id to Gymnasium's record of it or to a team's factory, and from there to an env."""

import importlib.util
import re
import sys
from collections.abc import Callable, Iterable
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec, load_env_creator

from touchline.base.errors import InputError, did_you_mean
from touchline.base.references import import_package, require_extra
from touchline.envs.adapters.faults import RENDER_FIX, cannot_make
from touchline.envs.families.catalogue import family_of, team_factory, team_ids
from touchline.envs.wrappers.zoo import VELOCITIES

# Entry points that need an extra, with the module that shows it is installed.
_EXTRAS = {
    "gymnasium.envs.box2d": ("box2d", "Box2D"),
    "gymnasium.envs.mujoco": ("mujoco", "mujoco"),
}
_WITHOUT_VELOCITIES = {name.replace("-v", "NoVel-v"): name for name in VELOCITIES}
# The packages that the Zoo imports unasked, each with a part of the ids that it registers.
_PROVIDERS = {
    "gym_donkeycar": "donkey-",
    "gymnasium_robotics": "^((Fetch|Hand|AdroitHand)[A-Z]|(Point|Ant)Maze_|FrankaKitchen-)",
    "highway_env": "^(exit|highway|intersection|lane-keeping|merge|parking|racetrack|roundabout|two-way|u-turn)-",
    "minigrid": "^(MiniGrid|BabyAI)-",
    "panda_gym": "^Panda",
    "pybullet_envs_gymnasium": "Bullet",
    "rocket_lander_gym": "^RocketLander",
}


def find_spec(env_id: str, packages: Iterable[str] = ()) -> EnvSpec:
    """The spec of `Name-v0` or `module:Name-v0`, after importing the packages that may register it."""
    module, _, name = env_id.rpartition(":")
    for package in (*packages, module) if module else packages:
        import_package(package)
    if name not in gym.registry:
        _register(name)
    if name not in gym.registry:
        hint = (
            _old_gym_hint(name)
            or did_you_mean(name, [*gym.registry, *_WITHOUT_VELOCITIES, *team_ids()])
            or f" If a module registers it, write module:{name}, or name that with --gym-packages."
        )
        raise InputError(f"There is no env '{name}'.{hint}")
    return gym.registry[name]


def _old_gym_hint(name: str) -> str:
    registry = getattr(sys.modules.get("gym.envs"), "registry", {})
    if (
        name not in getattr(registry, "env_specs", registry)
        or name.rpartition("-v")[0] in _gymnasiums_names()
    ):
        return ""
    return " The old Gym has it: write it for Gymnasium, and register it with gymnasium.register."


def _gymnasiums_names() -> set[str]:
    return {spec.name for spec in gym.registry.values()}


def _register(name: str) -> None:
    if name in _WITHOUT_VELOCITIES:
        entry_point = "touchline.envs.wrappers.zoo:make_without_velocities"
        gym.register(name, entry_point, kwargs={"env_id": _WITHOUT_VELOCITIES[name]})
        return
    package = next(
        (package for package, pattern in _PROVIDERS.items() if re.search(pattern, name)), "ale_py"
    )
    if importlib.util.find_spec(package) is None:
        raise InputError(
            f"There is no env '{name}'. If it is one of {package}'s, install that package."
        )
    import_package(package)


def find_source(env_id: str, packages: Iterable[str] = ()) -> EnvSpec | Callable[..., Any]:
    """As `find_spec`, but a team's id gives its factory. An id that Gymnasium knows is always Gymnasium's."""
    for package in packages:
        import_package(package)
    return (
        team_factory(env_id)
        if family_of(env_id) and env_id not in gym.registry
        else find_spec(env_id)
    )


def find_family(env_id: str, packages: Iterable[str] = ()) -> str | None:
    """atari, football, mpe or pettingzoo; None for any other env."""
    if family_of(env_id) and env_id not in gym.registry:
        return family_of(env_id)
    return "atari" if is_atari_spec(find_spec(env_id, packages)) else None


def is_atari_spec(spec: EnvSpec) -> bool:
    return "AtariEnv" in str(spec.entry_point)


def is_slow(env_id: str, packages: Iterable[str]) -> bool:
    """Whether a step is known to cost more than a message to a worker does."""
    if family := find_family(env_id, packages):
        return family != "mpe"
    return str(find_spec(env_id, packages).entry_point).startswith(tuple(_EXTRAS))


def make_registered(spec: EnvSpec, **kwargs: Any) -> gym.Env:
    for prefix, (extra, module) in _EXTRAS.items():
        if str(spec.entry_point).startswith(prefix):
            require_extra(extra, module, needed_by=spec.id)
    if is_atari_spec(spec):
        ale_py = import_package("ale_py")
        ale_py.ALEInterface.setLoggerMode(
            ale_py.LoggerMode.Error
        )  # else the first emulator prints a banner
    try:
        if mode := kwargs.get("render_mode"):
            _require_render_mode(spec, mode)
        return gym.make(spec, **kwargs)
    except InputError:
        raise
    except (TypeError, ValueError, AssertionError, ImportError, gym.error.Error) as error:
        raise cannot_make(spec.id, error) from error
    except AttributeError as error:
        if "must specify an" not in str(error):  # how Gymnasium says that a space is missing
            raise
        raise cannot_make(spec.id, error) from error


def _require_render_mode(spec: EnvSpec, mode: str) -> None:
    creator = (
        load_env_creator(spec.entry_point)
        if isinstance(spec.entry_point, str)
        else spec.entry_point
    )
    if getattr(creator, "metadata", None) is gym.Env.metadata:
        raise InputError(f"{spec.id} cannot draw in the mode '{mode}'. {RENDER_FIX}")
