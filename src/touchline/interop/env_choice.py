"""The env that a stored model is to play: its own, or the one that the user names instead."""

import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from importlib.util import find_spec
from typing import Any, Self

import gymnasium as gym

from touchline.base.errors import InputError
from touchline.envs.format.step_format import Layout, Needs
from touchline.envs.pool.array_pool import ArrayPool
from touchline.envs.recipe import EnvFactory, EnvRecipe


@dataclass(frozen=True)
class EnvChoice:
    """What `--env`, `--env-kwargs` and `--gym-packages` say.

    Attributes:
        source: an id or a factory that takes the place of the model's own, or None.
        kwargs: arguments that go on top of the stored ones.
        packages: modules to import beside the stored ones.
    """

    source: str | EnvFactory | None = None
    kwargs: dict[str, Any] = field(default_factory=dict)
    packages: tuple[str, ...] = ()

    @classmethod
    def checked(cls, env: Any, env_kwargs: Any) -> Self:
        """Make a choice from the Python arguments of these names, or refuse them."""
        if not (env is None or isinstance(env, str) or callable(env)):
            raise InputError(
                f"env must be an id or a function that makes the env, not a {type(env).__name__}."
            )
        if not isinstance(env_kwargs, Mapping | None):
            raise InputError(f"env_kwargs must be a dict, not a {type(env_kwargs).__name__}.")
        return cls(env, dict(env_kwargs or {}))

    @property
    def changes_the_env(self) -> bool:
        """Whether the env may differ from the one that the model was trained in."""
        return self.source is not None or bool(self.kwargs)

    def then(self, later: "EnvChoice") -> "EnvChoice":
        """Return this choice with a later one on top of it."""
        packages = (*self.packages, *later.packages)
        return EnvChoice(later.source or self.source, self.kwargs | later.kwargs, packages)

    def applied_to(self, recipe: EnvRecipe) -> EnvRecipe:
        """Return the recipe with this choice on top of it. Its wrappers stay."""
        return replace(
            recipe.with_kwargs(self.kwargs),
            source=self.source or recipe.source,
            packages=tuple(dict.fromkeys([*recipe.packages, *self.packages])),
            is_native=recipe.is_native and self.source in (None, recipe.source),
        )

    def over(self, stored: dict[str, Any], trusted: Iterable[str]) -> EnvRecipe:
        """Return the recipe in a model's stored data, with this choice on top of it."""
        if self.source is not None:
            # The model's own env is not made, so its code need be neither trusted nor installed.
            installed = [name for name in stored["packages"] if _is_installed(name)]
            stored = stored | {"id": None, "factory": None, "packages": installed, "native": False}
        just_named = EnvRecipe(self.source or "", packages=self.packages).modules
        return self.applied_to(EnvRecipe.from_data(stored, [*trusted, *just_named]))


@dataclass(frozen=True)
class StoredRecipe:
    """The recipe in a file, which is read only when it is called for.

    Reading it may import code, and so needs trust, which a model that only predicts does not.

    Attributes:
        read: gives the recipe with a choice on top of it.
        choice: what the user chose on loading.
    """

    read: Callable[[EnvChoice], EnvRecipe]
    choice: EnvChoice

    def __call__(self) -> EnvRecipe:
        """Read the recipe."""
        return self.read(self.choice)


class RetiredEnvError(InputError):
    """An env cannot be made, and Gymnasium has a later version of it, the `successor`."""

    successor = ""


@contextmanager
def offering_a_successor(recipe: EnvRecipe) -> Iterator[None]:
    """Name the env's successor in the error, if the block fails for want of the recipe's env."""
    try:
        yield
    except RetiredEnvError:
        raise
    except InputError as error:
        successor = _later_version(recipe.source) if isinstance(recipe.source, str) else None
        if successor is None or _can_be_made(recipe):
            raise
        reason = str(error) if recipe.name in gym.registry else f"There is no env '{recipe.name}'."
        offer = RetiredEnvError(
            f"{reason.rstrip('.')}. Its successor is {successor}, where scores may differ. "
            f"To play that, pass --env {successor} (in Python, env='{successor}')."
        )
        offer.successor = successor
        raise offer from error


def layout_of(recipe: EnvRecipe, needs: Needs) -> Layout:
    """Make the env once, to see its agents and spaces."""
    with offering_a_successor(recipe), ArrayPool(recipe.factory(), 1, 0, needs=needs) as pool:
        return pool.layout


def _is_installed(module: str) -> bool:
    package = module.partition(".")[0]  # looking for a submodule would run its package
    return package in sys.modules or (package.isidentifier() and find_spec(package) is not None)


def _later_version(env_id: str) -> str | None:
    """Return the id of the latest version that is registered, if that is later than `env_id`."""
    module, colon, name = env_id.rpartition(":")
    stem, _, version = name.rpartition("-v")
    if not version.isdecimal():
        return None
    versions = [spec for spec in gym.registry.values() if spec.id.startswith(f"{stem}-v")]
    latest = max((spec.version or 0 for spec in versions), default=0)
    return f"{module}{colon}{stem}-v{latest}" if latest > int(version) else None


def _can_be_made(recipe: EnvRecipe) -> bool:
    """Try the env without its wrappers, whose faults a successor would not mend."""
    try:
        make_env = replace(recipe, wrappers=()).factory()
        make_env().close()
    except InputError:
        return False
    return True
