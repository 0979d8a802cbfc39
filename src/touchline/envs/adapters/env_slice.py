"""The slice for single envs, which it steps in turn, each through an adapter."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any, TypeVar
from weakref import WeakValueDictionary

from pettingzoo import AECEnv, ParallelEnv

from touchline.base.errors import InputError
from touchline.base.global_generators import env_seed
from touchline.envs.adapters.faults import ENV_FAILURES, blame
from touchline.envs.adapters.gym_adapter import GymAdapter
from touchline.envs.adapters.listed_team import ListedTeam
from touchline.envs.adapters.protocol import AnyEnv, MakeEnv
from touchline.envs.adapters.team_adapter import TeamAdapter
from touchline.envs.adapters.turn_adapter import TurnAdapter
from touchline.envs.format.infos import Info, InfoRequest, copy_info, select_info
from touchline.envs.format.step_format import Layout, Needs, Report, StepArrays

Adapter = GymAdapter | TeamAdapter
Result = TypeVar("Result")

# All slices share this, since evaluation would otherwise reset a training env without any error.
_IN_USE: WeakValueDictionary[int, AnyEnv] = WeakValueDictionary()


class EnvSlice:
    """A `Slice` of Gymnasium or PettingZoo envs. Any error that it raises names the env."""

    def __init__(self, make_env: MakeEnv, rows: range, seed: int, needs: Needs) -> None:
        self._adapters: list[Adapter] = []
        self._lost_rows: set[int] = set()  # these reset in place of their next step
        for row in rows:
            try:
                self._adapters.append(_adapt(make_env(), row, env_seed(seed, row), needs))
            except ENV_FAILURES as error:
                self.close()
                raise blame(row, error) from error

    def layouts(self) -> list[Layout]:
        """Return each env's groups and spaces."""
        return [adapter.layout for adapter in self._adapters]

    def bind(self, arrays: StepArrays) -> None:
        """Keep the pool's arrays, and write the first observations."""
        self._busy = arrays.busy.data  # a memoryview sets one item faster than an array does
        self._for_each(lambda adapter: adapter.bind(arrays))

    def reset(self, seed: int | None) -> None:
        """Start new episodes. With a seed, the env in row i gets `env_seed(seed, i)`."""
        if seed is None:
            self._for_each(lambda adapter: adapter.reset(None))
        else:
            self._for_each(lambda adapter: adapter.reset(env_seed(seed, adapter.row)))

    def step(self, request: InfoRequest | None) -> Report:
        """Step each env on the actions in the arrays, and reset those that end."""
        report = Report()
        busy = self._busy
        for adapter in self._adapters:
            row = adapter.row
            busy[row] = True
            try:
                if row in self._lost_rows:
                    self._restart_lost(adapter, request, report)
                elif request is not None:
                    _step_with_infos(adapter, request, report)
                elif adapter.step():
                    episode = adapter.restart(keep_ending=False)
                    if episode is not None:
                        report.episodes.append(episode)
            except ENV_FAILURES as error:
                raise _blame(adapter, error) from error
            busy[row] = False
        if request is not None and request.gym_style:
            report.infos = self.infos()
        return report

    def infos(self) -> list[Info]:
        """Return a copy of the info of each env's latest step or reset."""
        return self._for_each(lambda adapter: copy_info(adapter.info))

    def has(self, name: str) -> list[bool]:
        """Say whether each env, or any of its wrappers, has the attribute `name`."""
        return self._for_each(lambda adapter: adapter.has(name))

    def call(
        self, name: str, args: tuple[Any, ...], kwargs: dict[str, Any], limit: int | None = None
    ) -> list[Any]:
        """Call a method or read an attribute, on every env or on the first `limit`."""

        def call_one(adapter: Adapter) -> Any:
            if not adapter.has(name):
                raise InputError(f"The env has no method or attribute '{name}'.")
            found = adapter.get(name)
            return found(*args, **kwargs) if callable(found) else found

        return self._for_each(call_one, limit)

    def state_dict(self) -> list[dict[str, Any]]:
        """Return each env's state."""
        return self._for_each(lambda adapter: adapter.state_dict())

    def load_state_dict(self, states: list[dict[str, Any]]) -> list[bool]:
        """Restore each env, and say whether it came back exactly."""
        self._lost_rows = set()
        for adapter, state in zip(self._adapters, states, strict=True):
            try:
                is_exact = adapter.load_state_dict(state)
            except ENV_FAILURES:  # an env that has taken another course may refuse logged actions
                is_exact = False
            if not is_exact:
                self._lost_rows.add(adapter.row)
        return [adapter.row not in self._lost_rows for adapter in self._adapters]

    def close(self) -> None:
        """Close each env."""
        self._for_each(lambda adapter: _IN_USE.pop(id(_innermost(adapter.env)), None))
        self._for_each(_close)

    def _restart_lost(self, adapter: Adapter, request: InfoRequest | None, report: Report) -> None:
        self._lost_rows.remove(adapter.row)
        adapter.reset(None)
        if request is not None and request.steps:
            report.step_infos.append(None)

    def _for_each(
        self, work: Callable[[Adapter], Result], limit: int | None = None
    ) -> list[Result]:
        results = []
        for adapter in self._adapters[:limit]:
            try:
                results.append(work(adapter))
            except ENV_FAILURES as error:
                raise _blame(adapter, error) from error
        return results


def _adapt(env: AnyEnv, row: int, seed: int, needs: Needs) -> Adapter:
    """Give a new env its adapter, and note that it is in use."""
    innermost = _innermost(env)
    if id(innermost) in _IN_USE:
        raise InputError(
            "The env factory returned an env that is in use. It must make a new env each time."
        )
    adapter: Adapter
    if isinstance(env, ParallelEnv):
        adapter = TeamAdapter(env, row, seed, needs)
    elif isinstance(env, AECEnv):
        adapter = TurnAdapter(env, row, seed, needs)
    else:
        adapter = GymAdapter(env, row, seed, needs)
    _IN_USE[id(innermost)] = innermost
    return adapter


def _innermost(env: AnyEnv) -> Any:
    """Return the user's own env, beneath any wrappers and any conversion to a team."""
    bare = env.unwrapped
    return getattr(bare.env, "unwrapped", bare.env) if isinstance(bare, ListedTeam) else bare


def _step_with_infos(adapter: Adapter, request: InfoRequest, report: Report) -> None:
    """Step one env, and copy its info before any reset, which may clear it."""
    has_ended = adapter.step()
    is_team = adapter.layout.is_team
    if request.steps:
        report.step_infos.append(select_info(adapter.info, request.steps, is_team))
    if not has_ended:
        return
    last_info = None
    if request.episodes:
        last_info = select_info(adapter.info, request.episodes, is_team)
    episode = adapter.restart(keep_ending=request.gym_style)
    if episode is not None:
        report.episodes.append(replace(episode, info=last_info))


def _close(adapter: Adapter) -> None:
    with suppress(SystemExit):  # games often end their close() so, and by then nothing is lost
        adapter.env.close()


def _blame(adapter: Adapter, error: BaseException) -> Exception:
    return blame(adapter.row, error, adapter.scorecard.length)
