"""The entries of `env_wrapper`: classes and functions, which settings and files name by path."""

import inspect
import math
import re
import sys
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, NamedTuple

import gymnasium as gym
from pettingzoo import ParallelEnv
from pettingzoo.utils import BaseParallelWrapper

from touchline.base.errors import InputError
from touchline.base.memory_limit import require_memory
from touchline.base.references import import_object, module_of, path_of, require_trust
from touchline.envs.adapters.faults import cannot_make

Wrappers = tuple[tuple[str, dict[str, Any]], ...]

# SuperSuit's wrappers, without its makers of vector envs, which start processes.
_SUPERSUIT_WRAPPER = re.compile(r"supersuit\.(?!\w*vec)[a-z_]+_v\d+")


class Wrapper(NamedTuple):
    """A class or a function that is called with an env and `arguments`, and gives the wrapped env."""

    name: str
    call: Callable[..., Any]
    arguments: dict[str, Any]

    def around(self, env: Any) -> Any:
        is_team = isinstance(env, ParallelEnv)
        kind, base = (ParallelEnv, BaseParallelWrapper) if is_team else (gym.Env, gym.Wrapper)
        if isinstance(self.call, type) and not issubclass(self.call, base):
            raise self._refusal(f"this env takes a {base.__module__}.{base.__name__}.")
        if self.call is gym.wrappers.FrameStackObservation:
            _require_room_for_stack(env, self.arguments.get("stack_size"))
        try:
            wrapped = self.call(env, **self.arguments)
        except InputError as error:
            raise self._refusal(str(error)) from error
        except (TypeError, ValueError, AssertionError, AttributeError) as error:
            raise cannot_make(f"env_wrapper {self.name}", error) from error
        if not isinstance(wrapped, kind):
            expected = "PettingZoo ParallelEnv" if is_team else "gymnasium.Env"
            raise self._refusal(
                f"it returned {type(wrapped).__name__}, and must return the wrapped {expected}."
            )
        return wrapped

    def _refusal(self, reason: str) -> InputError:
        return InputError(f"env_wrapper {self.name}: {reason}")


def find_wrapper(path: str, arguments: dict[str, Any]) -> Wrapper:
    found = import_object(path)
    is_function = callable(found) and not isinstance(found, type) and not inspect.isbuiltin(found)
    if not (is_function or _is_wrapper_class(found)):
        raise InputError(
            f"env_wrapper: '{path}' is not a subclass of gymnasium.Wrapper or PettingZoo's "
            "BaseParallelWrapper, nor a Python function that wraps an env."
        )
    return Wrapper(path.rpartition(".")[2], found, arguments)


def name_wrapper(wrapper: Callable[..., Any]) -> tuple[str, dict[str, Any]]:
    """The import path and the arguments by which a file names a class, a function or a partial."""
    arguments: dict[str, Any] = {}
    if isinstance(wrapper, partial):
        if wrapper.args:
            raise ValueError("give a partial its arguments by keyword, since the env comes first")
        arguments = dict(wrapper.keywords)
        wrapper = wrapper.func
    path = _path_in_supersuit(wrapper) or path_of(wrapper)
    if path is None:
        raise ValueError(
            "a model names its wrappers by import path, and a lambda or a local definition has "
            "none. Define it at the top level of an importable module, or write "
            "functools.partial(wrapper, key=value)"
        )
    return path, arguments


def modules_to_trust(wrappers: Wrappers) -> list[str]:
    """The modules that the wrappers come from, but for SuperSuit's, which need no leave."""
    return [module_of(path) for path, _ in wrappers if not _SUPERSUIT_WRAPPER.fullmatch(path)]


def require_trusted_functions(wrappers: Wrappers, trusted: Iterable[str]) -> None:
    """Refuse the wrappers of a stored file that are functions, unless the user trusts their modules.

    A function is called with arguments from the file and need not be a wrapper at all, so it is
    not enough that its package is a known one. This imports the wrappers' modules.
    """
    functions = tuple((path, arguments) for path, arguments in wrappers if _is_function(path))
    require_trust(modules_to_trust(functions), trusted)


def _require_room_for_stack(env: gym.Env, size: Any) -> None:
    """Gymnasium's frame stack allocates all its frames in its constructor."""
    if isinstance(size, int):
        frame_bytes = 8 + 4 * math.prod(env.observation_space.shape or ())
        require_memory(size * frame_bytes, f"A stack of {size:,} frames", "Lower stack_size.")


def _is_function(path: str) -> bool:
    try:
        return not isinstance(import_object(path), type)
    except InputError:  # a model still loads without the packages of its env
        return False


def _is_wrapper_class(found: Any) -> bool:
    return isinstance(found, type) and issubclass(found, gym.Wrapper | BaseParallelWrapper)


def _path_in_supersuit(wrapper: Any) -> str | None:
    """Some of SuperSuit's wrappers are objects, which do not know their own names."""
    exported = vars(sys.modules["supersuit"]) if "supersuit" in sys.modules else {}
    return next((f"supersuit.{name}" for name, each in exported.items() if each is wrapper), None)
