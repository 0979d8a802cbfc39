"""Finds the wrapper that an entry of a setting names, and puts it round an env."""

import inspect
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import gymnasium as gym
from pettingzoo import AECEnv, ParallelEnv
from pettingzoo.utils import BaseParallelWrapper, BaseWrapper

from touchline.base.errors import InputError
from touchline.base.memory_limit import require_memory
from touchline.base.references import import_object
from touchline.envs.adapters.faults import cannot_make
from touchline.envs.wrappers.black_death import EndingOnTime, is_black_death

# Each kind of env, with the base of its wrappers, and its name.
_GYM: tuple[Any, Any, str] = (gym.Env, gym.Wrapper, "gymnasium.Env")
_KINDS = (
    (ParallelEnv, BaseParallelWrapper, "PettingZoo ParallelEnv"),
    (AECEnv, BaseWrapper, "PettingZoo AECEnv"),
)


class Wrapper(NamedTuple):
    """A class or a function that takes an env and `arguments`, and returns the wrapped env."""

    name: str
    call: Callable[..., Any]
    arguments: dict[str, Any]

    def around(self, env: Any) -> Any:
        """Wrap a Gymnasium env or a PettingZoo env. Any error names the wrapper."""
        kind, base, expected = next((each for each in _KINDS if isinstance(env, each[0])), _GYM)
        if isinstance(self.call, type) and not issubclass(self.call, base):
            raise self._refusal(f"this env takes a {base.__module__}.{base.__name__}.")
        if self.call is gym.wrappers.FrameStackObservation:
            _require_room_for_stack(env, self.arguments.get("stack_size"))

        try:
            wrapped = self.call(env, **self.arguments)
        except InputError as error:
            raise self._refusal(str(error)) from error
        except (TypeError, ValueError, AssertionError, AttributeError) as error:
            raise cannot_make(f"the wrapper {self.name}", error) from error

        if not isinstance(wrapped, kind):
            raise self._refusal(
                f"it returned {type(wrapped).__name__}, and must return the wrapped {expected}."
            )
        return EndingOnTime(wrapped) if is_black_death(wrapped) else wrapped

    def _refusal(self, reason: str) -> InputError:
        return InputError(f"The wrapper {self.name}: {reason}")


def find_wrapper(path: str, arguments: dict[str, Any]) -> Wrapper:
    """Import the wrapper at `path`, and refuse what cannot be one."""
    found = import_object(path)
    if not _can_wrap(found):
        raise InputError(
            f"The wrapper '{path}' is not a subclass of gymnasium.Wrapper or PettingZoo's "
            "BaseParallelWrapper or BaseWrapper, nor a Python function that wraps an env."
        )
    name = path.rpartition(".")[2]
    return Wrapper(name, found, arguments)


def _can_wrap(found: Any) -> bool:
    if isinstance(found, type):
        return issubclass(found, gym.Wrapper | BaseParallelWrapper | BaseWrapper)
    return callable(found) and not inspect.isbuiltin(found)


def _require_room_for_stack(env: gym.Env, size: Any) -> None:
    """Refuse a stack that would not fit, as Gymnasium's allocates all its frames at once."""
    if isinstance(size, int):
        frame_bytes = 8 + 4 * math.prod(env.observation_space.shape or ())
        require_memory(size * frame_bytes, f"A stack of {size:,} frames", "Lower stack_size.")
