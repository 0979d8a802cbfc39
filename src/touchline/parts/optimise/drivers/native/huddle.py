"""Makes torch's threads take turns on one core, for when other programs hold the rest.

Their number decides how torch splits its sums, and so the last bits of a result. It therefore has
to stay. But threads that share a core never wait for another core to be free or awake, and so they
are about as quick as one. This needs Linux and GNU's OpenMP, as in torch's usual wheels.
"""

import ctypes
import os
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import Any

import torch

_Work = ctypes.CFUNCTYPE(None, ctypes.c_void_p)
# OpenMP counts the cores once, as torch is imported.
_CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else 1


class _Team(threading.local):
    """Each thread that calls torch has a team of its own."""

    crowd: "_IdleCrowd | None" = None
    core: int | None = None


_team = _Team()


@cache
def openmp_parallel() -> Any:
    """Return GOMP_parallel of the OpenMP that torch has loaded, or None."""
    return getattr(ctypes.CDLL(torch._C.__file__), "GOMP_parallel", None)


def can_huddle() -> bool:
    """Tell whether torch has several threads, and they can be moved."""
    return torch.get_num_threads() > 1 and _CORES > 1 and openmp_parallel() is not None


def huddle() -> None:
    """Bring the team to the core that this thread is on. The thread itself stays free to move."""
    if _team.crowd is None:
        _team.crowd = _IdleCrowd()
    core = _libc().sched_getcpu()
    if core != _team.core:
        _team.core = core
        _move_team({core})


def disperse() -> None:
    """Undo `huddle`, if it has been called."""
    if _team.crowd is not None:
        cores = os.sched_getaffinity(0)
        _move_team(cores - {_libc().sched_getcpu()} or cores)  # or they would linger here
        _move_team(cores)
        _team.crowd.leave()
        _team.crowd = _team.core = None


@cache
def _libc() -> ctypes.CDLL:
    return ctypes.CDLL(None)


def _in_a_team(work: Callable[[], None], threads: int) -> None:
    openmp_parallel()(_Work(lambda _: work()), None, threads, 0)


def _move_team(cores: set[int]) -> None:
    leader = threading.get_ident()

    def move() -> None:
        if threading.get_ident() != leader:
            with suppress(OSError):  # a sandbox may forbid it, which costs only time
                os.sched_setaffinity(0, cores)

    _in_a_team(move, torch.get_num_threads())


class _IdleCrowd:
    """Sleeping threads of OpenMP, which stops spinning while it has more threads than cores.

    On a shared core, a thread that spins holds up the very thread that it waits for. OpenMP reads
    its settings only once, so this is the one way to change that in a running process.
    """

    def __init__(self) -> None:
        self._may_leave = threading.Event()
        has_gathered = threading.Event()
        self._thread = threading.Thread(
            target=_gather, args=(has_gathered, self._may_leave), name="idle crowd", daemon=True
        )
        self._thread.start()
        has_gathered.wait()

    def leave(self) -> None:
        self._may_leave.set()
        self._thread.join()

    def __del__(self) -> None:
        self._may_leave.set()  # the thread that huddled has ended


def _gather(has_gathered: threading.Event, may_leave: threading.Event) -> None:
    try:
        _in_a_team(lambda: None, _CORES + 1)
    finally:
        has_gathered.set()
    may_leave.wait()  # a team lives as long as the thread that made it
