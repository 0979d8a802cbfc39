"""What the rest of Touchline may ask about a kind of env."""

import inspect
from collections.abc import Callable, Container, Iterable
from typing import TYPE_CHECKING, Any, Protocol

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec

from touchline.base.errors import InputError

if TYPE_CHECKING:
    from touchline.envs.adapters.protocol import MakeEnv

# What an id stands for: Gymnasium's record of it, or a function that makes the env.
Source = EnvSpec | Callable[..., Any]
# What makes a vector env, from a dict of arguments that includes num_envs.
MakeVector = Callable[[dict[str, Any]], Any]


class Family(Protocol):
    """The envs that are named, made and treated alike, such as Atari's games.

    A subclass sets `name`, writes `find`, and overrides the defaults that do not suit it. Every
    command imports every family, so a family imports its simulator only inside its methods.
    """

    name: str
    # The import paths of the wrappers without which its envs do not play at their usual speed.
    usual_wrappers: tuple[str, ...] = ()
    # Whether its envs exist only in batches, so that no wrapper can go round one.
    is_always_batched: bool = False

    def takes(self, env_id: str) -> bool:
        """Say whether the id is this family's: by default, whether it starts with `NAME/`.

        An id that is registered with Gymnasium is left to Gymnasium, whatever its prefix.
        """
        return env_id.startswith(f"{self.name}/") and env_id not in gym.registry

    def find(self, env_id: str) -> Source:
        """Return what the id stands for, or raise an `InputError` that says what there is."""

    def make(self, source: Any, kwargs: dict[str, Any]) -> Any:
        """Make one env from what `find` returned. This may run in a worker."""
        return call_factory(source, kwargs)

    def batched(self, env_id: str, kwargs: dict[str, Any]) -> "MakeEnv | None":
        """Return a factory whose slices step many envs at once, if the family has one."""
        return None

    def make_single(self, env_id: str, /, **kwargs: Any) -> Any:
        """Make one env of a family that is always batched."""
        make_env = self.batched(env_id, kwargs)
        assert make_env is not None
        return make_env()

    def vector_source(self, env_id: str, is_native: bool) -> MakeVector | None:
        """Return what makes the id's vector env, if `is_native` asks for it or it has no other."""
        return None

    def is_slow(self, env_id: str) -> bool:
        """Say whether a step costs more than a message to a worker, so that workers pay."""
        return True

    def with_all_sides(self, env_id: str, kwargs: dict[str, Any]) -> dict[str, Any]:
        """Return the arguments with which every side has agents, as a contest or a match needs."""
        return kwargs

    def plain_id(self, env_id: str) -> str | None:
        """Return another id of the same env, whose entry in a settings file suits this one."""
        return None

    def entry_key(self, entries: Container[str]) -> str:
        """Choose the entry of a settings file for an id that has none of its own."""
        return self.name if self.name in entries else "default"

    def needs_sampling(self, env_name: str, has: Callable[[str], bool]) -> bool:
        """Say whether an env is one of this family's in which the likeliest actions get stuck.

        Every family is asked, since an env that a function made has no id. `has` says whether
        the running env has an attribute.
        """
        return False

    def modules_in(self, env_id: str) -> list[str]:
        """List the modules that this family would import because the id names them.

        Every family is asked about ids from files that are not trusted yet, so this must read the
        text alone and import nothing.
        """
        return []

    def modules_called_in(self, env_id: str) -> list[str]:
        """Do as `modules_in`, for modules in which the id names something to call.

        Any function could be named so. These modules need the user's leave even if they are known.
        """
        return []

    def suggested_ids(self) -> list[str]:
        """List ids outside Gymnasium's registry to offer in place of a misspelt one."""
        return []


def refuse_wrappers(wrappers: Iterable[tuple[str, Any]], subject: str, fix: str) -> None:
    """Refuse any wrappers by name, as none of them can go round `subject`."""
    names = ", ".join(path.rpartition(".")[2] for path, _ in wrappers)
    if names:
        raise InputError(f"The wrapper {names} cannot go round {subject}. {fix}")


def call_factory(factory: Callable[..., Any], kwargs: dict[str, Any]) -> Any:
    """Call a function that makes an env, and refuse arguments that it does not take."""
    try:
        inspect.signature(factory).bind(**kwargs)
    except TypeError as error:
        raise InputError(
            f"The env factory must accept the arguments {list(kwargs)}: {error}. The run's "
            "env_kwargs go to every env that stands in for its own; an eval_env can have its "
            "own, as eval_env_kwargs."
        ) from None
    return factory(**kwargs)
