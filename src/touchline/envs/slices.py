"""A slice: some of a pool's envs, stepped in turn. Transports only decide where a slice runs."""

import traceback
from collections.abc import Callable
from contextlib import suppress
from copy import deepcopy
from typing import Any, Protocol, TypeAlias, TypeVar, runtime_checkable
from weakref import WeakValueDictionary

import gymnasium as gym
import numpy as np
from pettingzoo import ParallelEnv

from touchline.envs.gym_adapter import GymAdapter
from touchline.envs.seeding import env_seed, global_state, load_global_state
from touchline.envs.step_format import Layout, Needs, Report, StepArrays
from touchline.envs.teams.adapter import TeamAdapter
from touchline.errors import InputError, RunError

AnyEnv: TypeAlias = gym.Env | ParallelEnv
MakeEnv = Callable[[], AnyEnv]
Adapter = GymAdapter | TeamAdapter
Result = TypeVar("Result")

# Across slices, since evaluation would otherwise reset a training env without any error.
_IN_USE: WeakValueDictionary[int, AnyEnv] = WeakValueDictionary()
_OF_THE_PROCESS: dict[str, Callable[..., Any]] = {"global_state": global_state, "load_global_state": load_global_state}


@runtime_checkable
class Batched(Protocol):
    """A factory whose envs can also be stepped all at once, by an object with the methods of `EnvSlice`."""

    def make_slice(self, rows: range, seed: int, needs: Needs) -> Any: ...


def open_slice(make_env: MakeEnv, rows: range, seed: int, needs: Needs) -> "EnvSlice":
    return (
        make_env.make_slice(rows, seed, needs)
        if isinstance(make_env, Batched)
        else EnvSlice(make_env, rows, seed, needs)
    )


def serve(env_slice: Any, method: str, args: tuple[Any, ...]) -> Any:
    """Runs a method of the slice, or one that concerns the process that it runs in."""
    return (_OF_THE_PROCESS.get(method) or getattr(env_slice, method))(*args)


class EnvSlice:
    def __init__(self, make_env: MakeEnv, rows: range, seed: int, needs: Needs) -> None:
        self._adapters: list[Adapter] = []
        self._lost: set[int] = set()
        for row in rows:
            try:
                env = make_env()
                if id(env.unwrapped) in _IN_USE:
                    raise InputError(
                        "The env factory returned an env that is in use. It must make a new env each time."
                    )
                kind: Any = TeamAdapter if isinstance(env, ParallelEnv) else GymAdapter
                self._adapters.append(kind(env, row, env_seed(seed, row), needs))
                _IN_USE[id(env.unwrapped)] = env.unwrapped
            except Exception as error:
                self.close()
                raise _blame(row, error) from error

    def layouts(self) -> list[Layout]:
        return [adapter.layout for adapter in self._adapters]

    def bind(self, arrays: StepArrays) -> None:
        self._busy = arrays.busy.data
        self._each(lambda adapter: adapter.bind(arrays))

    def reset(self, seed: int | None) -> None:
        self._each(lambda adapter: adapter.reset(None if seed is None else env_seed(seed, adapter.row)))

    def step(self, keep_infos: bool) -> Report:
        """Step each env on the actions in the arrays. An env resets in the step in which it ends."""
        report, busy = Report(), self._busy
        for adapter in self._adapters:
            busy[adapter.row] = True
            try:
                if adapter.row in self._lost:
                    self._lost.remove(adapter.row)
                    adapter.reset(None)
                elif adapter.step() and (episode := adapter.restart(keep_infos)):
                    report.episodes.append(episode)
            except Exception as error:
                raise _blame(adapter.row, error) from error
            busy[adapter.row] = False
        if keep_infos:
            report.infos = self.infos()
        return report

    def infos(self) -> list[dict[str, Any]]:
        return [_copied(dict(adapter.info)) for adapter in self._adapters]

    def has(self, name: str) -> list[bool]:
        return self._each(lambda adapter: adapter.has(name))

    def call(self, name: str, args: tuple[Any, ...], kwargs: dict[str, Any], limit: int | None = None) -> list[Any]:
        def call_one(adapter: Adapter) -> Any:
            if not adapter.has(name):
                raise InputError(f"The env has no method or attribute '{name}'.")
            found = adapter.get(name)
            return found(*args, **kwargs) if callable(found) else found

        return self._each(call_one, limit)

    def state_dict(self) -> list[dict[str, Any]]:
        return self._each(lambda adapter: adapter.state_dict())

    def load_state_dict(self, states: list[dict[str, Any]]) -> list[bool]:
        """Takes the states of the whole pool, and says for each env of the slice whether it came back exactly.

        One that did not starts a new episode in place of its next step.
        """
        self._lost = set()
        for adapter in self._adapters:
            is_back = False
            with suppress(Exception):  # an env that has taken another course may refuse the logged actions
                is_back = adapter.load_state_dict(states[adapter.row])
            if not is_back:
                self._lost.add(adapter.row)
        return [adapter.row not in self._lost for adapter in self._adapters]

    def close(self) -> None:
        self._each(lambda adapter: _IN_USE.pop(id(adapter.env.unwrapped), None))
        self._each(lambda adapter: adapter.env.close())

    def _each(self, work: Callable[[Adapter], Result], limit: int | None = None) -> list[Result]:
        results = []
        for adapter in self._adapters[:limit]:
            try:
                results.append(work(adapter))
            except Exception as error:
                raise _blame(adapter.row, error) from error
        return results


def _copied(value: Any) -> Any:
    """`deepcopy`, with short cuts for what infos mostly hold."""
    if type(value) is dict:
        return {key: item if type(item) in (int, float, bool, str) else _copied(item) for key, item in value.items()}
    return value.copy() if type(value) is np.ndarray and value.dtype != object else deepcopy(value)


def _blame(row: int, error: Exception) -> Exception:
    """An error that carries the traceback as text, so that it reads the same from a worker."""
    if isinstance(error, InputError):
        return InputError(str(error))
    return RunError(f"Env {row} raised {error!r}:\n{''.join(traceback.format_exception(error)).rstrip()}")
