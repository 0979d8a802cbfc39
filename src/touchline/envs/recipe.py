"""How to make an env, in a form that reaches a worker process and can be stored in a model."""

import inspect
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec
from pettingzoo import AECEnv, ParallelEnv

from touchline.base.errors import InputError
from touchline.base.references import (
    import_object,
    import_package,
    module_of,
    path_of,
    require_trust,
)
from touchline.envs.adapters.faults import not_an_env
from touchline.envs.adapters.scoring import is_atari, keep_score
from touchline.envs.adapters.team_scoring import scored_and_wrapped
from touchline.envs.families.catalogue import module_in
from touchline.envs.families.particles.factory import ParticleFactory
from touchline.envs.families.pettingzoo_ids import TURN_BASED
from touchline.envs.pool.slices import AnyEnv, MakeEnv
from touchline.envs.registry import find_source, is_slow, make_registered
from touchline.envs.wrappers.entries import (
    Wrapper,
    find_wrapper,
    modules_to_trust,
    require_trusted_functions,
)
from touchline.envs.wrappers.entries import Wrappers as Wrappers

EnvFactory = Callable[..., AnyEnv]

# A stored model may name these without the user's leave.
KNOWN_PACKAGES = (
    "ale_py",
    "gymnasium.envs",
    "gymnasium.wrappers",
    "gymnasium_robotics",
    "highway_env",
    "minigrid",
    "mpe2",
    "panda_gym",
    "pettingzoo",
    "pybullet_envs_gymnasium",
    "touchline.envs",
)


@dataclass(frozen=True)
class EnvRecipe:
    source: str | EnvFactory  # an id or a factory
    kwargs: dict[str, Any] = field(default_factory=dict)
    wrappers: Wrappers = ()  # import paths with arguments, innermost first
    packages: tuple[str, ...] = ()  # imported before an id is looked up

    @property
    def name(self) -> str:
        if isinstance(self.source, str):
            return self.source.rpartition(":")[2]
        name = getattr(self.source, "__name__", "")
        return name if name.isidentifier() else "env"

    @property
    def is_slow(self) -> bool:
        return isinstance(self.source, str) and is_slow(self.source, self.packages)

    @property
    def modules(self) -> list[str]:
        """The modules that making the env imports by name, which a stored file needs leave for."""
        env_id = self.source if isinstance(self.source, str) else ""
        own = env_id.rpartition(":")[0] or module_in(env_id)
        return [*self.packages, *modules_to_trust(self.wrappers), *([own] if own else [])]

    def with_kwargs(self, kwargs: dict[str, Any]) -> "EnvRecipe":
        return replace(self, kwargs=self.kwargs | kwargs)

    def factory(self) -> MakeEnv:
        """A function that makes one env with a scorecard.

        Names are looked up here and not in the worker, so an env that the user's script registers works there too.
        """
        source = (
            find_source(self.source, self.packages) if isinstance(self.source, str) else self.source
        )
        wrappers = [find_wrapper(path, arguments) for path, arguments in self.wrappers]
        if (
            isinstance(source, ParticleFactory)
            and not wrappers
            and not self.kwargs.get("render_mode")
        ):
            return source.batched(self.kwargs)
        return partial(_make, source, self.kwargs, wrappers, self.packages)

    def to_data(self) -> dict[str, Any]:
        return {
            "id": self.source if isinstance(self.source, str) else None,
            "factory": None if isinstance(self.source, str) else path_of(self.source),
            "kwargs": self.kwargs,
            "wrappers": [list(wrapper) for wrapper in self.wrappers],
            "packages": list(self.packages),
        }

    @classmethod
    def from_data(cls, data: dict[str, Any], trusted: Iterable[str]) -> "EnvRecipe":
        """Refuses data that names a module which is neither known nor in `trusted`."""
        wrappers = tuple((path, kwargs) for path, kwargs in data["wrappers"])
        require_trust(
            cls(data["id"] or "", {}, wrappers, tuple(data["packages"])).modules,
            [*KNOWN_PACKAGES, *trusted],
        )
        require_trusted_functions(wrappers, trusted)
        source = data["id"] or _unnamed_factory
        if data["factory"]:
            require_trust(
                [module_of(data["factory"])], trusted
            )  # it is called, so no package is known well enough
            source = import_object(data["factory"])
        return cls(source, data["kwargs"], wrappers, tuple(data["packages"]))


def _unnamed_factory(**kwargs: Any) -> AnyEnv:
    raise InputError(
        "This model's env came from a lambda or a local function, which a file cannot name. "
        "Say which env to use with --env, or make it yourself in Python."
    )


def _call_factory(factory: EnvFactory, kwargs: dict[str, Any]) -> Any:
    try:
        inspect.signature(factory).bind(**kwargs)
    except TypeError as error:
        raise InputError(
            f"The env factory must accept the arguments {list(kwargs)}: {error}."
        ) from None
    return factory(**kwargs)


def _make(
    source: EnvSpec | EnvFactory,
    kwargs: dict[str, Any],
    wrappers: list[Wrapper],
    packages: tuple[str, ...],
) -> AnyEnv:
    for package in packages:
        import_package(package)
    env = (
        make_registered(source, **kwargs)
        if isinstance(source, EnvSpec)
        else _call_factory(source, kwargs)
    )
    if isinstance(env, AECEnv):
        raise InputError(f"The env is a PettingZoo AECEnv. {TURN_BASED}")
    if not isinstance(env, gym.Env | ParallelEnv):
        raise not_an_env(env)
    # Scores are kept beneath the wrappers, so that they are raw.
    if isinstance(env, ParallelEnv):
        return scored_and_wrapped(env, wrappers)
    wrapped = env if is_atari(env) else keep_score(env)
    for wrapper in wrappers:
        wrapped = wrapper.around(wrapped)
    return keep_score(wrapped)
