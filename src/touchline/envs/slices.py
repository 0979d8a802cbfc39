"""A slice: some of a pool's envs, stepped in turn. Transports only decide where a slice runs."""

import traceback
from collections.abc import Callable
from copy import deepcopy
from typing import Any, TypeVar
from weakref import WeakValueDictionary

import gymnasium as gym

from touchline.envs.gym_adapter import GymAdapter
from touchline.envs.step_format import Episode, GroupArrays, Groups, Report
from touchline.errors import InputError, RunError

Result = TypeVar("Result")

# Across slices, since evaluation would otherwise reset a training env without any error.
_IN_USE: WeakValueDictionary[int, gym.Env] = WeakValueDictionary()


def env_seed(seed: int, row: int) -> int:
    """Seeds belong to the env's index, so results do not depend on how envs are spread over workers."""
    return (seed + row) % 2**32


class EnvSlice:
    def __init__(self, make_env: Callable[[], gym.Env], rows: range, seed: int, use_masks: bool) -> None:
        self._adapters: list[GymAdapter] = []
        for row in rows:
            try:
                env = make_env()
                if id(env.unwrapped) in _IN_USE:
                    raise InputError(
                        "The env factory returned an env that is in use. It must make a new env each time."
                    )
                self._adapters.append(GymAdapter(env, row, env_seed(seed, row), use_masks))
                _IN_USE[id(env.unwrapped)] = env.unwrapped
            except Exception as error:
                self.close()
                raise _blame(row, error) from error

    def groups(self) -> list[Groups]:
        return [adapter.groups for adapter in self._adapters]

    def bind(self, arrays: dict[str, GroupArrays]) -> None:
        self._each(lambda adapter: adapter.bind(arrays))

    def reset(self, seed: int | None) -> None:
        self._each(lambda adapter: adapter.reset(None if seed is None else env_seed(seed, adapter.row)))

    def step(self, keep_infos: bool) -> Report:
        """Step each env on the actions in the arrays. An env resets in the step in which it ends."""
        report = Report()
        for adapter in self._adapters:
            try:
                if adapter.step():
                    score, success = adapter.restart(keep_infos)
                    if score is not None:
                        report.episodes.append(Episode(adapter.row, *score, success))
            except Exception as error:
                raise _blame(adapter.row, error) from error
        if keep_infos:
            report.infos = self.infos()
        return report

    def infos(self) -> list[dict[str, Any]]:
        return [_copied(adapter.info) for adapter in self._adapters]

    def call(self, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> list[Any]:
        def call_one(adapter: GymAdapter) -> Any:
            if not adapter.env.has_wrapper_attr(name):
                raise InputError(f"The env has no method or attribute '{name}'.")
            found = adapter.env.get_wrapper_attr(name)
            return found(*args, **kwargs) if callable(found) else found

        return self._each(call_one)

    def state_dict(self) -> list[dict[str, Any]]:
        return self._each(GymAdapter.state_dict)

    def load_state_dict(self, states: list[dict[str, Any]]) -> list[bool]:
        """Takes the states of the whole pool, and says for each env of the slice whether it came back exactly."""
        return self._each(lambda adapter: adapter.load_state_dict(states[adapter.row]))

    def close(self) -> None:
        self._each(lambda adapter: _IN_USE.pop(id(adapter.env.unwrapped), None))
        self._each(lambda adapter: adapter.env.close())

    def _each(self, work: Callable[[GymAdapter], Result]) -> list[Result]:
        results = []
        for adapter in self._adapters:
            try:
                results.append(work(adapter))
            except Exception as error:
                raise _blame(adapter.row, error) from error
        return results


def _copied(info: dict[str, Any]) -> dict[str, Any]:
    return {key: value if type(value) in (int, float, bool, str) else deepcopy(value) for key, value in info.items()}


def _blame(row: int, error: Exception) -> Exception:
    """An error that carries the traceback as text, so that it reads the same from a worker."""
    if isinstance(error, InputError):
        return InputError(str(error))
    return RunError(f"Env {row} raised {error!r}:\n{''.join(traceback.format_exception(error)).rstrip()}")
