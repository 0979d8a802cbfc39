"""A slice: some of a pool's envs, stepped in turn. Transports only decide where a slice runs."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any, Protocol, TypeAlias, TypeVar, runtime_checkable
from weakref import WeakValueDictionary

import gymnasium as gym
from pettingzoo import ParallelEnv

from touchline.base.errors import InputError
from touchline.base.global_generators import env_seed, global_state, load_global_state
from touchline.envs.adapters.faults import ENV_FAILURES, blame
from touchline.envs.adapters.gym_adapter import GymAdapter
from touchline.envs.adapters.team_adapter import TeamAdapter
from touchline.envs.format.infos import InfoRequest, copied, selected
from touchline.envs.format.step_format import Layout, Needs, Report, StepArrays

AnyEnv: TypeAlias = gym.Env | ParallelEnv
MakeEnv = Callable[[], AnyEnv]
Adapter = GymAdapter | TeamAdapter
Result = TypeVar("Result")

# Across slices, since evaluation would otherwise reset a training env without any error.
_IN_USE: WeakValueDictionary[int, AnyEnv] = WeakValueDictionary()
_OF_THE_PROCESS: dict[str, Callable[..., Any]] = {
    "global_state": global_state,
    "load_global_state": load_global_state,
}


@runtime_checkable
class Batched(Protocol):
    """A factory whose envs can also be stepped all at once, by an object with the methods of `EnvSlice`."""

    def make_slice(self, rows: range, seed: int, needs: Needs) -> Any: ...

    def with_time_limit(self, steps: int) -> MakeEnv:
        """A factory like this one, whose episodes are truncated after `steps` steps."""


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
            except ENV_FAILURES as error:
                self.close()
                raise blame(row, error) from error

    def layouts(self) -> list[Layout]:
        return [adapter.layout for adapter in self._adapters]

    def bind(self, arrays: StepArrays) -> None:
        self._busy = arrays.busy.data
        self._each(lambda adapter: adapter.bind(arrays))

    def reset(self, seed: int | None) -> None:
        self._each(
            lambda adapter: adapter.reset(None if seed is None else env_seed(seed, adapter.row))
        )

    def step(self, keep_infos: bool, request: InfoRequest | None = None) -> Report:
        """Step each env on the actions in the arrays. An env resets in the step in which it ends."""
        report, busy = Report(), self._busy
        for adapter in self._adapters:
            busy[adapter.row] = True
            try:
                if adapter.row in self._lost:
                    self._lost.remove(adapter.row)
                    adapter.reset(None)
                    if request and request.steps:
                        report.step_infos.append(None)
                elif request:
                    self._step_with_infos(adapter, keep_infos, request, report)
                elif adapter.step() and (episode := adapter.restart(keep_infos)):
                    report.episodes.append(episode)
            except ENV_FAILURES as error:
                raise _blame(adapter, error) from error
            busy[adapter.row] = False
        if keep_infos:
            report.infos = self.infos()
        return report

    def infos(self) -> list[dict[str, Any]]:
        return self._each(lambda adapter: copied(dict(adapter.info)))

    def has(self, name: str) -> list[bool]:
        return self._each(lambda adapter: adapter.has(name))

    def call(
        self, name: str, args: tuple[Any, ...], kwargs: dict[str, Any], limit: int | None = None
    ) -> list[Any]:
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
            with suppress(
                *ENV_FAILURES
            ):  # an env that has taken another course may refuse the logged actions
                is_back = adapter.load_state_dict(states[adapter.row])
            if not is_back:
                self._lost.add(adapter.row)
        return [adapter.row not in self._lost for adapter in self._adapters]

    def close(self) -> None:
        self._each(lambda adapter: _IN_USE.pop(id(adapter.env.unwrapped), None))
        self._each(_close)

    def _step_with_infos(
        self, adapter: Adapter, keep_infos: bool, request: InfoRequest, report: Report
    ) -> None:
        """The infos are copied before the reset, which may clear them."""
        ended, is_team = adapter.step(), adapter.layout.is_team
        if request.steps:
            report.step_infos.append(selected(adapter.info, request.steps, is_team))
        if ended:
            last = selected(adapter.info, request.episodes, is_team) if request.episodes else None
            if episode := adapter.restart(keep_infos):
                report.episodes.append(replace(episode, info=last))

    def _each(self, work: Callable[[Adapter], Result], limit: int | None = None) -> list[Result]:
        results = []
        for adapter in self._adapters[:limit]:
            try:
                results.append(work(adapter))
            except ENV_FAILURES as error:
                raise _blame(adapter, error) from error
        return results


def _close(adapter: Adapter) -> None:
    with suppress(SystemExit):  # games often end their close() so, and by then nothing is lost
        adapter.env.close()


def _blame(adapter: Adapter, error: BaseException) -> Exception:
    return blame(adapter.row, error, adapter.get("scorecard").length)
