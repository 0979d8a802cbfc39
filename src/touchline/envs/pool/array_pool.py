"""Many envs behind one set of arrays in the step format."""

import logging
import os
import weakref
from contextlib import suppress
from itertools import chain, pairwise
from typing import Any, Self

import numpy as np

from touchline.base.errors import InputError, RunError
from touchline.base.processes import has_posix_calls, usable_cores
from touchline.envs.adapters.faults import Misfit
from touchline.envs.format.step_format import Layout, Needs, Report, bytes_needed, lay_out
from touchline.envs.pool.slices import MakeEnv
from touchline.envs.pool.transports import InProcess, SharedMemory, Transport, Worker
from touchline.envs.recipe import EnvRecipe

_USUAL = Needs()
USUAL_TIMEOUT = 600.0

logger = logging.getLogger("touchline")


def count_workers(
    recipe: EnvRecipe, n_envs: int, vec_env: str = "auto", workers: int | None = None
) -> int:
    """How many worker processes to use; 0 runs the envs in this process."""
    if vec_env not in ("auto", "dummy", "subproc"):
        raise InputError(f"vec_env must be auto, dummy or subproc, not {vec_env!r}.")
    if workers is not None:
        if workers < 1 or vec_env == "dummy":
            raise InputError(
                "workers must be 1 or more, and does not go with vec_env 'dummy', which has none."
            )
        return min(workers, n_envs)
    most = min(usable_cores(), n_envs)
    if vec_env == "auto":
        return most if most > 1 and has_posix_calls() and recipe.is_slow else 0
    return most if vec_env == "subproc" else 0


class ArrayPool:
    """Write `arrays[group].actions`, call `step`, read the other arrays. A new pool has already been reset.

    The envs' infos come through `arrays.infos`, once that has been asked for them.
    """

    def __init__(
        self,
        make_env: MakeEnv,
        n_envs: int,
        seed: int,
        workers: int = 0,
        needs: Needs = _USUAL,
        *,
        timeout: float = USUAL_TIMEOUT,
        restarts: int = 0,
    ) -> None:
        """A worker may take `timeout` seconds to answer. Up to `restarts` times, one that fails is replaced."""
        if n_envs < 1 or seed < 0:
            raise InputError(
                f"n_envs must be 1 or more and the seed 0 or more; got {n_envs} and {seed}."
            )
        if workers and not has_posix_calls():
            raise InputError("Worker processes need Linux or macOS. Use vec_env 'dummy'.")
        self.n_envs = n_envs
        self.workers = workers
        self.restarts = 0  # so far
        # Names, arguments and keywords, for the envs of a worker that is replaced.
        self.calls_to_repeat: list[tuple[str, tuple[Any, ...], dict[str, Any]]] = []
        self._seed, self._restarts_left = seed, restarts if workers else 0
        self._before: dict[str, np.ndarray] | None = (
            None  # the arrays before a request that a worker may fail in
        )
        self._transports: list[Transport] = []
        self._waiting = False
        shared = SharedMemory()
        self._start_worker = lambda rows, seed: Worker(shared, timeout, make_env, rows, seed, needs)
        self._closer = weakref.finalize(self, _close_all, self._transports, shared)
        try:
            if workers:
                edges = [n_envs * worker // workers for worker in range(workers + 1)]
                for rows in pairwise(edges):
                    self._transports.append(self._start_worker(range(*rows), seed))
                self._collect()
                _spread_over_cores(self._transports)
            else:
                self._transports.append(InProcess(make_env, range(n_envs), seed, needs))
            self.layout = self._common_layout()
            self._memory = shared.allocate(bytes_needed(self.layout, n_envs))
            self.arrays = lay_out(self.layout, n_envs, self._memory)
            for transport in self._transports:
                transport.bind(self.layout, n_envs, self._memory)
            self._collect()
        except BaseException:
            self.close()
            raise

    def reset(self, seed: int | None = None) -> None:
        """Start new episodes. With a seed, env i gets seed + i."""
        self._send("reset", seed)
        self._collect()

    def step_async(self, keep_infos: bool = False) -> None:
        self._send("step", keep_infos, self.arrays.infos.request)

    def step_wait(self) -> Report:
        if not self._waiting:
            raise RunError("step_wait() needs a step_async() before it.")
        report, *others = self._collect()
        for other in others:
            report.episodes += other.episodes
            report.infos += other.infos
            report.step_infos += other.step_infos
        self.arrays.infos.latest = report.step_infos
        return report

    def step(self, when: str | None = None) -> Report:
        """`when`, as in "at step 8", goes into the error if an env gives what does not fit."""
        self.step_async()
        try:
            return self.step_wait()
        except Misfit as misfit:
            if when is None:
                raise
            env, *rest = misfit.place
            raise Misfit(misfit.fault, env, when, *rest) from misfit.__cause__

    def check(self, when: str) -> None:
        self.arrays.check(when)

    def has(self, name: str) -> bool:
        """Whether the envs, or any of their wrappers, have this attribute."""
        return all(self._ask_each_env("has", name))

    def infos(self) -> list[dict[str, Any]]:
        return self._ask_each_env("infos")

    def call(self, name: str, /, *args: Any, **kwargs: Any) -> list[Any]:
        return self._ask_each_env("call", name, args, kwargs)

    def try_call(self, name: str, /, *args: Any, **kwargs: Any) -> list[Any] | None:
        """As `call`, but returns None if an env raises, and the pool stays open."""
        self.require_idle()
        results: list[Any] = []
        for transport in self._transports:
            transport.send("call", name, args, kwargs)
            with suppress(InputError, RunError):
                results += transport.receive()
        return results if len(results) == self.n_envs else None

    def call_first(self, name: str, /, *args: Any) -> Any:
        """As `call`, on env 0 alone."""
        self.require_idle()
        self._transports[0].send("call", name, args, {}, 1)
        return self._transports[0].receive()[0]

    def state_dict(self) -> dict[str, Any]:
        envs = self._ask_each_env("state_dict")
        self._send("global_state")
        return {
            "envs": envs,
            "arrays": self._lasting(),
            "globals": self._collect(),
            "restarts": self.restarts,
        }

    def load_state_dict(self, state: dict[str, Any]) -> list[int]:
        """Returns the envs that could not be brought back exactly. Their next step cuts their episodes short."""
        for name, array in self.arrays.lasting().items():
            array[:] = state["arrays"][name]
        lost = [
            env
            for env, exact in enumerate(self._ask_each_env("load_state_dict", state["envs"]))
            if not exact
        ]
        self.arrays.cut(lost, state["arrays"])
        for transport, generators in zip(self._transports, state["globals"], strict=False):
            transport.send("load_global_state", generators)
            transport.receive()
        self.restarts = state["restarts"]
        return lost

    def require_idle(self) -> None:
        if not self._closer.alive:
            raise RunError("The pool is closed.")
        if self._waiting:
            raise RunError("A step is under way: call step_wait() first.")

    def close(self) -> None:
        self._waiting = False
        self._closer()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _common_layout(self) -> Layout:
        first, *others = self._ask_each_env("layouts")
        for env, layout in enumerate(others, start=1):
            if layout != first:
                raise InputError(
                    f"All envs need the same spaces, but env 0 has {first} and env {env} has {layout}."
                )
        return first

    def _ask_each_env(self, method: str, *args: Any) -> list[Any]:
        self._send(method, *args)
        return list(chain.from_iterable(self._collect()))

    def _send(self, method: str, *args: Any) -> None:
        self.require_idle()
        self._before = (
            self._lasting() if self._restarts_left and method in ("step", "reset") else None
        )
        for transport in self._transports:
            transport.send(method, *args)
        self._waiting = True

    def _collect(self) -> list[Any]:
        results, refusal = [], None
        try:
            for transport in self._transports:
                try:
                    results.append(transport.receive())
                except Misfit:
                    raise  # that env stopped in the middle of a step
                except InputError as error:
                    refusal = error  # the other answers must still be read
                except RunError as error:
                    results.append(self._replace(transport, error))
        except BaseException:
            self.close()  # the envs are now out of step with each other
            raise
        self._waiting = False
        if refusal is not None:
            raise refusal
        return results

    def _replace(self, failed: Any, error: RunError) -> Report:
        if self._before is None or not self._restarts_left:
            raise error
        logger.warning("%s\nThat worker starts again, and its episodes count as truncated.", error)
        self._restarts_left, self.restarts = self._restarts_left - 1, self.restarts + 1
        failed.close()
        self.arrays.cut(list(failed.rows), self._before)
        seed = int(np.random.SeedSequence([self._seed, self.restarts]).generate_state(1)[0])
        self._transports[self._transports.index(failed)] = worker = self._start_worker(
            failed.rows, seed
        )
        worker.receive()
        for call in self.calls_to_repeat:
            worker.send("call", *call)
            with suppress(InputError, RunError):  # a reading may need an episode that is under way
                worker.receive()
        worker.bind(self.layout, self.n_envs, self._memory)
        worker.receive()
        request = self.arrays.infos.request
        return Report(step_infos=[None] * len(failed.rows) if request and request.steps else [])

    def _lasting(self) -> dict[str, np.ndarray]:
        return {name: array.copy() for name, array in self.arrays.lasting().items()}


def _close_all(transports: list[Transport], shared: SharedMemory) -> None:
    for transport in transports:
        transport.close()
    shared.file.close()


def _spread_over_cores(workers: list[Any]) -> None:
    """Woken together, workers often queue on one core. With one for each core, pinning crowds no other run."""
    if hasattr(os, "sched_setaffinity") and len(workers) == len(os.sched_getaffinity(0)):
        for worker, core in zip(workers, os.sched_getaffinity(0), strict=True):
            worker.pin(core)
