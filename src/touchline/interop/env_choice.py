"""The env that a stored model is to play: its own, or the one that the user names instead."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from importlib.util import find_spec
from typing import Any

import gymnasium as gym

from touchline.base.errors import InputError
from touchline.envs.format.step_format import Layout, Needs
from touchline.envs.pool.array_pool import ArrayPool
from touchline.envs.recipe import EnvFactory, EnvRecipe


@dataclass(frozen=True)
class EnvChoice:
    """What `--env`, `--env-kwargs` and `--gym-packages` say."""

    source: str | EnvFactory | None = None
    kwargs: dict[str, Any] = field(default_factory=dict)
    packages: tuple[str, ...] = ()

    @property
    def changes_the_env(self) -> bool:
        return self.source is not None or bool(self.kwargs)

    def over(self, stored: dict[str, Any], trusted: Iterable[str]) -> EnvRecipe:
        """The recipe from a model's stored data, with this choice on top of it."""
        if self.source is not None:
            # The model's own env is not made, so its code need be neither trusted nor installed.
            installed = [name for name in stored["packages"] if _is_installed(name)]
            stored = stored | {"id": None, "factory": None, "packages": installed}
        just_named = EnvRecipe(self.source or "", packages=self.packages).modules
        recipe = EnvRecipe.from_data(stored, [*trusted, *just_named])
        return replace(
            recipe.with_kwargs(self.kwargs),
            source=self.source or recipe.source,
            packages=tuple(dict.fromkeys([*recipe.packages, *self.packages])),
        )


class RetiredEnvError(InputError):
    """An env cannot be made, and Gymnasium has a later version of it."""

    successor = ""


@contextmanager
def offering_a_successor(recipe: EnvRecipe) -> Iterator[None]:
    """If the block fails for want of the recipe's env, the error names that env's successor."""
    try:
        yield
    except InputError as error:
        successor = _latest_version(recipe.source) if isinstance(recipe.source, str) else None
        if successor is None or isinstance(error, RetiredEnvError) or _can_be_made(recipe):
            raise
        reason = str(error) if recipe.name in gym.registry else f"There is no env '{recipe.name}'."
        offer = RetiredEnvError(
            f"{reason.rstrip('.')}. Its successor is {successor}, where scores may differ. "
            f"To play that, pass --env {successor} (in Python, env='{successor}')."
        )
        offer.successor = successor
        raise offer from error


def layout_of(recipe: EnvRecipe, needs: Needs) -> Layout:
    """Makes the env once, to see its agents and spaces."""
    with offering_a_successor(recipe), ArrayPool(recipe.factory(), 1, 0, needs=needs) as pool:
        return pool.layout


def _is_installed(module: str) -> bool:
    package = module.partition(".")[0]  # looking for a submodule would run its package
    return package in sys.modules or (package.isidentifier() and find_spec(package) is not None)


def _latest_version(env_id: str) -> str | None:
    """The id of the latest version that is registered, if that is later than `env_id`."""
    module, colon, name = env_id.rpartition(":")
    stem, _, version = name.rpartition("-v")
    if not version.isdecimal():
        return None
    versions = [spec for spec in gym.registry.values() if spec.id.startswith(f"{stem}-v")]
    latest = max((spec.version or 0 for spec in versions), default=0)
    return f"{module}{colon}{stem}-v{latest}" if latest > int(version) else None


def _can_be_made(recipe: EnvRecipe) -> bool:
    """Without its wrappers, whose faults a successor would not mend."""
    try:
        replace(recipe, wrappers=()).factory()().close()
    except InputError:
        return False
    return True
