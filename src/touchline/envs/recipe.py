"""How to make an env, in a form that reaches a worker process and can be stored in a model."""

import inspect
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, Any, Self

from touchline.base.errors import InputError
from touchline.base.references import path_of, require_trust
from touchline.envs.families.protocol import MakeVector, call_factory, refuse_wrappers
from touchline.envs.registry import family_of, modules_called_in, modules_in
from touchline.envs.wrappers.entries import Wrappers as Wrappers
from touchline.envs.wrappers.entries import modules_to_trust, require_trusted_functions
from touchline.envs.wrappers.paths import import_factory, public_path

if TYPE_CHECKING:
    from touchline.envs.adapters.protocol import AnyEnv, MakeEnv

EnvFactory = Callable[..., "AnyEnv"]

# A stored model may name these without the user's leave.
KNOWN_PACKAGES = (
    "ale_py",
    "gymnasium.envs",
    "gymnasium.wrappers",
    "gymnasium_robotics",
    "highway_env",
    "lbforaging",
    "minigrid",
    "mpe2",
    "panda_gym",
    "pettingzoo",
    "pybullet_envs_gymnasium",
    "rware",
    "touchline.envs",
)


@dataclass(frozen=True)
class EnvRecipe:
    """An env with its arguments and its wrappers."""

    source: str | EnvFactory  # an id, or a function that makes the env
    kwargs: dict[str, Any] = field(default_factory=dict)
    wrappers: Wrappers = ()  # import paths with arguments, innermost first
    packages: tuple[str, ...] = ()  # imported before an id is looked up
    is_native: bool = False  # whether an id stands for its vector entry point
    for_teams: bool = False  # whether Tuple spaces have an entry for each agent

    @property
    def name(self) -> str:
        """The id without its module, or the function's name."""
        if isinstance(self.source, str):
            return self.source.rpartition(":")[2]
        name = getattr(self.source, "__name__", "")
        return name if name.isidentifier() else "env"

    @property
    def is_slow(self) -> bool:
        """Whether a step is known to cost more than a message to a worker does."""
        if not isinstance(self.source, str) or self.is_native:
            return False
        return family_of(self.source, self.packages).is_slow(self.source)

    @property
    def modules(self) -> list[str]:
        """The modules that making the env imports by name. A stored file needs leave for them."""
        named_by_id = modules_in(self.source) if isinstance(self.source, str) else []
        return [*self.packages, *modules_to_trust(self.wrappers), *named_by_id]

    def with_kwargs(self, kwargs: dict[str, Any]) -> Self:
        """Return the recipe with these arguments on top of its own."""
        return replace(self, kwargs=self.kwargs | kwargs)

    def with_all_sides(self) -> Self:
        """Return the recipe of the env with agents on every side, where it has a bot for one."""
        if not isinstance(self.source, str):
            return self
        family = family_of(self.source, self.packages)
        return replace(self, kwargs=family.with_all_sides(self.source, self.kwargs))

    def factory(self) -> "MakeEnv":
        """Return a function that makes one env with a scorecard, and perhaps batched slices too.

        Names are looked up here and not in the worker, so an env that the user's script registers
        works there too.
        """
        # These import PettingZoo, which reading settings does not need.
        from touchline.envs.making import make_env
        from touchline.envs.wrappers.applying import find_wrapper

        batched = self._batched_factory()
        if batched is not None:
            return batched
        if isinstance(self.source, str):
            family = family_of(self.source, self.packages)
            make_bare = partial(family.make, family.find(self.source), self.kwargs)
        else:
            make_bare = partial(call_factory, self.source, self.kwargs)
        wrappers = [find_wrapper(path, arguments) for path, arguments in self.wrappers]
        return partial(make_env, make_bare, wrappers, self.packages, self.for_teams)

    def to_data(self) -> dict[str, Any]:
        """Return the recipe as plain data. A lambda has no path, so its `factory` is None."""
        is_id = isinstance(self.source, str)
        has_path = not is_id and self.source is not _unnamed_factory
        factory_path = path_of(self.source) if has_path else None
        data: dict[str, Any] = {
            "id": self.source if is_id else None,
            "factory": factory_path and public_path(factory_path),
            "kwargs": self.kwargs,
            "wrappers": [[public_path(path), arguments] for path, arguments in self.wrappers],
            "packages": list(self.packages),
        }
        if self.for_teams:
            data["for_teams"] = True
        return data | {"native": True} if self.is_native else data

    @classmethod
    def from_data(cls, data: dict[str, Any], trusted: Iterable[str]) -> Self:
        """Read what `to_data` gave, and refuse a module that is neither known nor `trusted`."""
        trusted = list(trusted)
        wrappers = tuple((public_path(path), arguments) for path, arguments in data["wrappers"])
        source = data["id"] or _unnamed_factory
        is_native = bool(data.get("native"))
        packages = tuple(data["packages"])
        for_teams = bool(data.get("for_teams"))
        recipe = cls(source, data["kwargs"], wrappers, packages, is_native, for_teams)
        require_trust(recipe.modules, [*KNOWN_PACKAGES, *trusted])
        require_trust(modules_called_in(data["id"] or ""), trusted)
        require_trusted_functions(wrappers, trusted)
        if data["factory"]:
            return replace(recipe, source=import_factory(data["factory"], trusted))
        return recipe

    def _batched_factory(self) -> "MakeEnv | None":
        """Return the factory of an env whose copies are stepped at once, if this is one."""
        if not isinstance(self.source, str):
            if _takes_num_envs(self.source):
                from touchline.envs.families.batched.vector import makes_batches

                if makes_batches(self.source, self.kwargs):
                    return self._vector_factory(partial(call_factory, self.source))
            if self.is_native:
                raise InputError("vec_env 'native' needs an id, or a function that takes num_envs.")
            return None

        family = family_of(self.source, self.packages)
        family.find(self.source)  # it refuses an unknown id
        make_vector = family.vector_source(self.source, self.is_native)
        if make_vector is not None:
            return self._vector_factory(make_vector)
        if self.is_native and family.batched(self.source, {}) is None:
            raise InputError(
                f"{self.source} has no vector entry point, which vec_env 'native' needs. "
                "Leave vec_env out, or see whether EnvPool has the env, as envpool/ID."
            )
        if family.is_always_batched or self.is_native:
            fix = "Its envs are stepped as one batch. Remove it, or set env_wrapper: []."
            refuse_wrappers(self.wrappers, self.source, fix)
        # Wrappers go round single envs.
        return None if self.wrappers else family.batched(self.source, self.kwargs)

    def _vector_factory(self, make: MakeVector) -> "MakeEnv":
        from touchline.envs.families.batched.vector import vector_factory

        return vector_factory(make, self.kwargs, self.wrappers, self.packages)


def _takes_num_envs(function: EnvFactory) -> bool:
    return "num_envs" in inspect.signature(function).parameters


def _unnamed_factory(**kwargs: Any) -> "AnyEnv":
    raise InputError(
        "This model's env came from a lambda or a local function, which a file cannot name. "
        "Say which env to use with --env, or make it yourself in Python."
    )
