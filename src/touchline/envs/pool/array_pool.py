"""Many envs behind one set of arrays in the step format."""

import logging
import os
import weakref
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from itertools import chain, pairwise
from typing import Any, Self

import numpy as np

from touchline.base.errors import InputError, RunError
from touchline.base.processes import has_posix_calls, usable_cores
from touchline.base.seeds import derive
from touchline.envs.adapters.protocol import MakeEnv
from touchline.envs.format.infos import Info
from touchline.envs.format.misfit import Misfit
from touchline.envs.format.step_format import Layout, Needs, Report, bytes_needed, lay_out
from touchline.envs.format.tensors import on_host, placed_like
from touchline.envs.pool import requests
from touchline.envs.pool.requests import Arguments, Request, Result
from touchline.envs.pool.transports import InProcess, SharedMemory, SlicePlan, Transport, Worker
from touchline.envs.recipe import EnvRecipe

USUAL_TIMEOUT = 600.0
_USUAL_NEEDS = Needs()

logger = logging.getLogger("touchline")


def count_workers(
    recipe: EnvRecipe, n_envs: int, vec_env: str = "auto", workers: int | None = None
) -> int:
    """Return how many worker processes to use. With 0, the envs run in this process."""
    if vec_env not in ("auto", "dummy", "subproc", "native"):
        raise InputError(f"vec_env must be auto, dummy, subproc or native, not {vec_env!r}.")
    if workers is not None:
        if workers < 1 or vec_env == "dummy":
            raise InputError(
                "workers must be 1 or more, and does not go with vec_env 'dummy', which has none."
            )
        return min(workers, n_envs)
    most = min(usable_cores(), n_envs)
    if vec_env == "subproc":
        return most
    if vec_env == "auto" and most > 1 and has_posix_calls() and recipe.is_slow:
        return most
    return 0


class ArrayPool:
    """Steps many envs: write `arrays[group].actions`, call `step`, and read the other arrays.

    A new pool has already been reset. Infos come through `arrays.infos`, once it is asked for them.

    Args:
        make_env: A function that makes one env, or a `BatchedFactory`.
        n_envs: The number of envs.
        seed: The seed of env 0. Env i gets seed + i.
        workers: The number of worker processes, or 0 to run the envs in this process.
        needs: What is asked of the envs, beyond observations and rewards.
        timeout: The seconds that a worker may take to answer.
        restarts: How many times a worker that fails may be replaced.

    Attributes:
        layout: The groups and spaces, which all envs share.
        arrays: The arrays that each step overwrites.
        restarts: How many workers have been replaced so far.
        calls_to_repeat: The name, arguments and keywords of each call that the envs of a
            replaced worker must be given.
    """

    def __init__(
        self,
        make_env: MakeEnv,
        n_envs: int,
        seed: int,
        workers: int = 0,
        needs: Needs = _USUAL_NEEDS,
        *,
        timeout: float = USUAL_TIMEOUT,
        restarts: int = 0,
    ) -> None:
        if n_envs < 1 or seed < 0:
            raise InputError(
                f"n_envs must be 1 or more and the seed 0 or more; got {n_envs} and {seed}."
            )
        if workers and not has_posix_calls():
            raise InputError("Worker processes need Linux or macOS. Use vec_env 'dummy'.")
        if workers:  # who share only the host's memory
            needs = replace(needs, takes_tensors=False)
        self.n_envs = n_envs
        self.workers = workers
        self.restarts = 0
        self.calls_to_repeat: list[tuple[str, tuple[Any, ...], dict[str, Any]]] = []
        self._plan = SlicePlan(make_env, range(n_envs), seed, needs)
        self._timeout = timeout
        self._restarts_left = restarts if workers else 0
        # While a worker that fails would be replaced, this has the arrays to go back to.
        self._fallback: dict[str, np.ndarray] | None = None
        self._is_waiting = False
        self._transports: list[Transport] = []
        self._memory = SharedMemory()
        self._closer = weakref.finalize(self, _close_all, self._transports, self._memory)
        try:
            self._open_slices()
            self.layout = self._common_layout()
            buffer = self._memory.allocate(bytes_needed(self.layout, n_envs))
            self.arrays = lay_out(self.layout, n_envs, buffer)
            for transport in self._transports:
                transport.bind(self.arrays)
            self._collect()
        except BaseException:
            self.close()
            raise

    def reset(self, seed: int | None = None) -> None:
        """Start new episodes. With a seed, env i gets seed + i."""
        self._prepare_to_move()
        self._ask(requests.reset, seed)

    def reseed(self, steps: int) -> None:
        """Start new episodes, from seeds that follow from the pool's and from a count of steps.

        A batch without a snapshot can then be played again from here, unlike after `reset()`.
        """
        first = self._plan.seed
        offset = derive(first, "reset", steps) % 2**30  # well short of evaluation's seeds
        self.reset((first + offset) % 2**32)

    def step(self, when: str | None = None) -> Report:
        """Step each env on the actions in the arrays, and report the episodes that this ends.

        `when`, as in "at step 8", goes into the error if an env gives what does not fit.
        """
        try:
            if not self.workers:
                return self._step_here()
            self.step_async()
            return self.step_wait()
        except Misfit as misfit:
            if when is None:
                raise
            env, *rest = misfit.place
            raise Misfit(misfit.fault, env, when, *rest) from misfit.__cause__

    def step_async(self) -> None:
        """Start a step. Workers go on with it while the caller does something else."""
        self._prepare_to_move()
        for transport in self._transports:
            transport.send(requests.step, self.arrays.infos.request)
        self._is_waiting = True

    def step_wait(self) -> Report:
        """Finish the step that `step_async` started."""
        if not self._is_waiting:
            raise RunError("step_wait() needs a step_async() before it.")
        report, *others = self._collect()
        for other in others:
            report.extend(other)
        self.arrays.infos.latest = report.step_infos
        return report

    def check(self, when: str) -> None:
        """Raise `RunError` if the arrays hold anything that would poison learning."""
        self.arrays.check(when)

    def has(self, name: str) -> bool:
        """Say whether the envs, or any of their wrappers, have this attribute."""
        answers = self._ask(requests.has, name)
        return all(_by_env(answers))

    def infos(self) -> list[Info]:
        """Return a copy of the info of each env's latest step or reset."""
        return _by_env(self._ask(requests.infos))

    def call(self, name: str, /, *args: Any, **kwargs: Any) -> list[Any]:
        """Call a method on each env, or read an attribute."""
        return _by_env(self._ask(requests.call, name, args, kwargs))

    def try_call(self, name: str, /, *args: Any, **kwargs: Any) -> list[Any] | None:
        """Do as `call` does. If an env raises, return None and keep the pool open."""
        self.require_idle()
        results: list[Any] = []
        for transport in self._transports:
            transport.send(requests.call, name, args, kwargs)
            with suppress(InputError, RunError):
                results += transport.receive()
        return results if len(results) == self.n_envs else None

    def call_first(self, name: str, /, *args: Any) -> Any:
        """Call a method on env 0 alone, and return its result."""
        self.require_idle()
        first = self._transports[0]
        first.send(requests.call, name, args, {}, limit=1)
        return first.receive()[0]

    def state_dict(self) -> dict[str, Any]:
        """Return the state of each env, the arrays and each process's global generators."""
        return {
            "envs": _by_env(self._ask(requests.state_dict)),
            "arrays": self._copy_lasting(),
            "globals": self._ask(requests.global_generators),
            "restarts": self.restarts,
        }

    def load_state_dict(self, state: dict[str, Any]) -> list[int]:
        """Restore a state, and return the envs that could not be brought back exactly.

        The next step cuts the episodes of those envs short.
        """
        self.require_idle()
        for name, array in self.arrays.lasting().items():
            array[:] = placed_like(state["arrays"][name], array)
        for transport in self._transports:
            own_states = [state["envs"][row] for row in transport.rows]
            transport.send(requests.load_state_dict, own_states)
        exact = _by_env(self._collect())
        lost = [env for env, is_exact in enumerate(exact) if not is_exact]
        self.arrays.cut(lost, state["arrays"])
        # The state may come from a pool with another number of workers.
        for transport, generators in zip(self._transports, state["globals"], strict=False):
            transport.send(requests.load_global_generators, generators)
            transport.receive()
        self.restarts = state["restarts"]
        return lost

    def require_idle(self) -> None:
        """Raise `RunError` if the pool is closed, or in the middle of a step."""
        if not self._closer.alive:
            raise RunError("The pool is closed.")
        if self._is_waiting:
            raise RunError("A step is under way: call step_wait() first.")

    def close(self) -> None:
        """Close the envs and end the workers. A second call does nothing."""
        self._is_waiting = False
        self._closer()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _step_here(self) -> Report:
        """Step the envs of this process, without the requests and answers that workers need."""
        self.require_idle()
        infos = self.arrays.infos
        try:
            report = self._here.slice.step(infos.request)
        except BaseException as error:
            if isinstance(error, Misfit) or not isinstance(error, InputError):
                self.close()  # as in `_collect`
            raise
        infos.latest = report.step_infos
        return report

    def _open_slices(self) -> None:
        if not self.workers:
            self._here = InProcess(self._plan)
            self._transports.append(self._here)
            return
        edges = [self.n_envs * index // self.workers for index in range(self.workers + 1)]
        workers = []
        for start, stop in pairwise(edges):
            worker = self._start_worker(range(start, stop), self._plan.seed)
            workers.append(worker)
            self._transports.append(worker)
        self._collect()
        _spread_over_cores(workers)

    def _start_worker(self, rows: range, seed: int) -> Worker:
        return Worker(self._plan._replace(rows=rows, seed=seed), self._memory, self._timeout)

    def _common_layout(self) -> Layout:
        first, *others = _by_env(self._ask(requests.layouts))
        for env, layout in enumerate(others, start=1):
            if layout != first:
                raise InputError(
                    f"All envs need the same spaces, but env 0 has {first} "
                    f"and env {env} has {layout}."
                )
        return first

    def _prepare_to_move(self) -> None:
        """Get ready for a step or a reset, the two requests in which a worker may be replaced."""
        self.require_idle()
        if self._restarts_left:
            self._fallback = self._copy_lasting()

    def _ask(
        self,
        request: Request[Arguments, Result],
        /,
        *args: Arguments.args,
        **kwargs: Arguments.kwargs,
    ) -> list[Result]:
        """Run a request on every slice, and return each one's result."""
        self.require_idle()
        for transport in self._transports:
            transport.send(request, *args, **kwargs)
        return self._collect()

    def _collect(self) -> list[Any]:
        """Receive each slice's answer. Any failure but a plain refusal closes the pool."""
        results = []
        refusal = None
        try:
            for transport in self._transports:
                try:
                    results.append(transport.receive())
                except Misfit:
                    raise  # that env stopped in the middle of a step
                except InputError as error:
                    refusal = error  # the other answers must still be read
                except RunError as error:
                    results.append(self._replace_worker(transport, error))
        except BaseException:
            self.close()  # the envs are out of step with each other
            raise
        self._is_waiting = False
        self._fallback = None
        if refusal is not None:
            raise refusal
        return results

    def _replace_worker(self, failed: Transport, error: RunError) -> Report:
        """Start a failed worker again and return the report of its step, or raise its error."""
        if self._fallback is None or not self._restarts_left:
            raise error
        logger.warning("%s\nThat worker starts again, and its episodes count as truncated.", error)
        self._restarts_left -= 1
        self.restarts += 1
        failed.close()
        self.arrays.cut(list(failed.rows), self._fallback)

        # With the first seed, the new envs would play the run's first episodes again.
        seeds = np.random.SeedSequence([self._plan.seed, self.restarts])
        worker = self._start_worker(failed.rows, int(seeds.generate_state(1)[0]))
        self._transports[self._transports.index(failed)] = worker
        worker.receive()
        for name, args, kwargs in self.calls_to_repeat:
            worker.send(requests.call, name, args, kwargs)
            with suppress(InputError, RunError):  # a reading may need an episode that is under way
                worker.receive()
        worker.bind(self.arrays)
        worker.receive()

        report = Report()
        request = self.arrays.infos.request
        if request is not None and request.steps:
            report.step_infos = [None] * len(failed.rows)
        return report

    def _copy_lasting(self) -> dict[str, np.ndarray]:
        return {name: on_host(array).copy() for name, array in self.arrays.lasting().items()}


def _by_env(by_slice: Iterable[list[Result]]) -> list[Result]:
    return list(chain.from_iterable(by_slice))


def _close_all(transports: list[Transport], memory: SharedMemory) -> None:
    for transport in transports:
        transport.close()
    memory.file.close()


def _spread_over_cores(workers: list[Worker]) -> None:
    """Pin each worker to a core, since workers that are woken together often queue on one.

    This is done only if there is a worker for every core, as pinning then crowds no other run.
    """
    if not hasattr(os, "sched_setaffinity"):
        return
    cores = os.sched_getaffinity(0)
    if len(workers) == len(cores):
        for worker, core in zip(workers, cores, strict=True):
            worker.pin(core)
