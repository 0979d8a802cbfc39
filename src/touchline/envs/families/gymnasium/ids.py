"""From an id to Gymnasium's record of it, by way of the package that registers it."""

import importlib.util
import re
import sys
from collections.abc import Iterable

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec

from touchline.base.errors import InputError, did_you_mean
from touchline.base.references import import_package
from touchline.envs.wrappers.zoo import VELOCITIES

_WITHOUT_VELOCITIES = {name.replace("-v", "NoVel-v"): name for name in VELOCITIES}
# An id's entry point is part of a run's identity, so this path must stay as it is.
_MAKE_WITHOUT_VELOCITIES = "touchline.envs.wrappers:make_without_velocities"

# The packages that are imported unasked, each with a pattern for the ids that it registers.
_PROVIDERS = {
    "gym_donkeycar": "donkey-",
    "gymnasium_robotics": "^((Fetch|Hand|AdroitHand)[A-Z]|(Point|Ant)Maze_|FrankaKitchen-)",
    "highway_env": (
        "^(exit|highway|intersection|lane-keeping|merge|parking|racetrack|roundabout|two-way"
        "|u-turn)-"
    ),
    "lbforaging": "^Foraging-",
    "minigrid": "^(MiniGrid|BabyAI)-",
    "panda_gym": "^Panda",
    "pybullet_envs_gymnasium": "Bullet",
    "rocket_lander_gym": "^RocketLander",
    "rware": "^rware-",
}
# Ids such as Pong-v4 follow no pattern, so this package is tried for any other id.
_LAST_PROVIDER = "ale_py"


def look_up(env_id: str) -> EnvSpec | None:
    """Return the record of `Name-v0` or `module:Name-v0`, or None if nothing registers it."""
    module, _, name = env_id.rpartition(":")
    if module:
        import_package(module)
    if name not in gym.registry:
        _register(name)
    return gym.registry.get(name)


def find_spec(env_id: str) -> EnvSpec:
    """Return the record of an id, and refuse an id that nothing registers."""
    spec = look_up(env_id)
    if spec is None:
        raise no_such_env(env_id)
    return spec


def no_such_env(env_id: str, other_ids: Iterable[str] = ()) -> InputError:
    """Make the error for an unknown id. It may suggest a registered id, or one of `other_ids`."""
    name = env_id.rpartition(":")[2]
    if _is_only_in_old_gym(name):
        hint = (
            " The old Gym has it: write it for Gymnasium, and register it with gymnasium.register."
        )
    else:
        hint = did_you_mean(name, [*gym.registry, *_WITHOUT_VELOCITIES, *other_ids])
    if not hint:
        hint = f" If a module registers it, write module:{name}, or name that with --gym-packages."
    return InputError(f"There is no env '{name}'.{hint}")


def _register(name: str) -> None:
    if name in _WITHOUT_VELOCITIES:
        gym.register(name, _MAKE_WITHOUT_VELOCITIES, kwargs={"env_id": _WITHOUT_VELOCITIES[name]})
        return
    package = _provider_of(name)
    if importlib.util.find_spec(package) is None:
        raise InputError(
            f"There is no env '{name}'. If it is one of {package}'s, install that package."
        )
    import_package(package)


def _provider_of(name: str) -> str:
    for package, pattern in _PROVIDERS.items():
        if re.search(pattern, name):
            return package
    return _LAST_PROVIDER


def _is_only_in_old_gym(name: str) -> bool:
    """Say whether the retired Gym, if it is imported, has an env that Gymnasium lacks."""
    old_registry = getattr(sys.modules.get("gym.envs"), "registry", {})
    old_ids = getattr(old_registry, "env_specs", old_registry)  # an object before Gym 0.24
    if name not in old_ids:
        return False
    unversioned = name.rpartition("-v")[0]
    return all(spec.name != unversioned for spec in gym.registry.values())
