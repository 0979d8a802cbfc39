"""What a pool can ask of a slice.

A request is a function of a slice. It is pickled by name, so the same one runs in this process or
in a worker, and its arguments and result are type-checked where it is sent.
"""

import mmap
from collections.abc import Callable
from typing import Any, Concatenate, ParamSpec, TypeAlias, TypeVar

from touchline.base.global_generators import global_state, load_global_state
from touchline.envs.adapters.protocol import Slice
from touchline.envs.format.infos import Info, InfoRequest
from touchline.envs.format.step_format import Layout, Report, StepArrays, lay_out

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")
Request: TypeAlias = Callable[Concatenate[Slice, Arguments], Result]


def layouts(envs: Slice) -> list[Layout]:
    """Return each env's groups and spaces."""
    return envs.layouts()


def bind(envs: Slice, arrays: StepArrays) -> None:
    """Give the slice the pool's arrays."""
    envs.bind(arrays)


def bind_shared(envs: Slice, layout: Layout, n_envs: int, descriptor: int) -> None:
    """Give the slice the pool's arrays, which lie in the file that `descriptor` holds open."""
    memory = mmap.mmap(descriptor, 0)
    envs.bind(lay_out(layout, n_envs, memory))


def reset(envs: Slice, seed: int | None) -> None:
    """Start new episodes."""
    envs.reset(seed)


def step(envs: Slice, request: InfoRequest | None) -> Report:
    """Step each env on the actions in the arrays."""
    return envs.step(request)


def infos(envs: Slice) -> list[Info]:
    """Return each env's latest info."""
    return envs.infos()


def has(envs: Slice, name: str) -> list[bool]:
    """Say whether each env has the attribute `name`."""
    return envs.has(name)


def call(
    envs: Slice, name: str, args: tuple[Any, ...], kwargs: dict[str, Any], limit: int | None = None
) -> list[Any]:
    """Call a method or read an attribute, on every env or on the first `limit`."""
    return envs.call(name, args, kwargs, limit)


def state_dict(envs: Slice) -> list[dict[str, Any]]:
    """Return each env's state."""
    return envs.state_dict()


def load_state_dict(envs: Slice, states: list[dict[str, Any]]) -> list[bool]:
    """Restore each env, and say whether it came back exactly."""
    return envs.load_state_dict(states)


def global_generators(envs: Slice) -> dict[str, Any]:
    """Return the state of Python's and NumPy's generators, in the process of the slice."""
    return global_state()


def load_global_generators(envs: Slice, state: dict[str, Any]) -> None:
    """Restore Python's and NumPy's generators, in the process of the slice."""
    load_global_state(state)
