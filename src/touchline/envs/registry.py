"""The families of envs, and which of them an id belongs to."""

from collections.abc import Callable, Iterable

from gymnasium.envs.registration import EnvSpec

from touchline.base.references import import_package
from touchline.envs.families.atari.family import Atari
from touchline.envs.families.envpool.family import EnvPool
from touchline.envs.families.football.family import Football
from touchline.envs.families.gridworlds.family import Gridworld
from touchline.envs.families.gymnasium import ids as gymnasium_ids
from touchline.envs.families.gymnasium.family import Gymnasium
from touchline.envs.families.mamujoco.family import MaMuJoCo
from touchline.envs.families.minatar.family import MinAtar
from touchline.envs.families.onpolicy.family import OnPolicy
from touchline.envs.families.particles.family import Particles
from touchline.envs.families.pettingzoo.family import PettingZoo
from touchline.envs.families.protocol import Family, Source
from touchline.envs.families.vmas.family import Vmas

# The first family that takes an id has it. The last four look in Gymnasium's registry.
FAMILIES: tuple[Family, ...] = (
    Football(),
    Particles(),
    PettingZoo(),
    EnvPool(),
    Vmas(),
    MinAtar(),
    MaMuJoCo(),
    OnPolicy(),
    Gridworld("lbforaging"),
    Gridworld("rware"),
    Atari(),
    Gymnasium(),
)


def family_of(env_id: str, packages: Iterable[str] = ()) -> Family:
    """Return the family of an id, after importing the packages that may register it."""
    for package in packages:
        import_package(package)
    for family in FAMILIES:
        if family.takes(env_id):
            return family
    suggestions = [each for family in FAMILIES for each in family.suggested_ids()]
    raise gymnasium_ids.no_such_env(env_id, suggestions)


def find_source(env_id: str, packages: Iterable[str] = ()) -> Source:
    """Return Gymnasium's record of an id, or else the function that makes its env."""
    return family_of(env_id, packages).find(env_id)


def find_spec(env_id: str, packages: Iterable[str] = ()) -> EnvSpec:
    """Return Gymnasium's record of `Name-v0` or `module:Name-v0`."""
    for package in packages:
        import_package(package)
    return gymnasium_ids.find_spec(env_id)


def modules_in(env_id: str) -> list[str]:
    """List the modules that looking the id up would import by name. This imports none of them."""
    imported = {module for family in FAMILIES for module in family.modules_in(env_id)}
    return sorted(imported.union(modules_called_in(env_id)))


def modules_called_in(env_id: str) -> list[str]:
    """List those of `modules_in` in which the id names a function or a class to call."""
    return sorted({module for family in FAMILIES for module in family.modules_called_in(env_id)})


def is_deterministic_by_default(env_name: str, has: Callable[[str], bool]) -> bool:
    """Say whether an evaluation takes the likeliest actions, where the user has left that open.

    `has` says whether the running env has an attribute, as a pool's `has` does.
    """
    return not any(family.needs_sampling(env_name, has) for family in FAMILIES)
