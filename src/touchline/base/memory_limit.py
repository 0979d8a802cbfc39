"""How much memory there is, and the refusal of what needs more."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from decimal import Decimal
from pathlib import Path
from typing import NamedTuple

import psutil

from touchline.base.errors import InputError

_OWN_GROUPS = Path("/proc/self/cgroup")
_GROUPS = Path("/sys/fs/cgroup")


class Limit(NamedTuple):
    """An amount of memory that cannot be exceeded, and what sets it."""

    size: int  # in bytes
    whose: str  # as in "this machine has"

    def __str__(self) -> str:
        return f"{self.whose} {in_units(self.size)}"

    def refusal(self, subject: str, needed: int, advice: str) -> InputError:
        """Return the error that refuses `subject`, which needs this many bytes."""
        return InputError(
            f"{subject} needs at least {in_units(needed)} of memory, and {self}. {advice}"
        )


def memory_limit(processes: int = 1) -> Limit:
    """Return the most that this many processes could ever hold together, with swap.

    What other programs hold is not taken off, as it may yet be freed.
    """
    if text := os.environ.get("TOUCHLINE_MEMORY_GB"):
        return Limit(_parse_gigabytes(text), "TOUCHLINE_MEMORY_GB allows")
    swap = psutil.swap_memory().total
    limits = [Limit(psutil.virtual_memory().total + swap, "this machine has")]
    limits += [Limit(size, "this container or job may use") for size in _group_limits(swap)]
    if hasattr(psutil, "RLIMIT_AS"):
        address_space = psutil.Process().rlimit(psutil.RLIMIT_AS)[0]
        if address_space != psutil.RLIM_INFINITY:
            limits.append(Limit(address_space * processes, "ulimit -v allows"))
    return min(limits)


def require_memory(needed: int, subject: str, advice: str) -> None:
    """Refuse `subject` before it is allocated. `needed` must be a lower bound, in bytes."""
    limit = memory_limit()
    if needed > limit.size:
        raise limit.refusal(subject, needed, advice)


def in_units(size: int) -> str:
    """Return a number of bytes as text, in MB or GB."""
    gigabytes = Decimal(size) / 10**9  # a product of settings may be too large for a float
    if gigabytes < 1:
        return f"{gigabytes * 1000:,.0f} MB"
    if gigabytes < 10**12:
        return f"{gigabytes:,.1f} GB"
    return f"{gigabytes:.1e} GB"


def _parse_gigabytes(text: str) -> int:
    with suppress(ValueError):
        size = float(text) * 1e9
        if 0 < size < math.inf:
            return int(size)
    raise InputError(f"TOUCHLINE_MEMORY_GB must be a number above 0, not {text!r}.")


def _group_limits(swap: int) -> Iterator[int]:
    """Yield the limits of this process's control group, and of the groups above it.

    A scheduler puts a job's limit on one of those above.
    """
    for line in _read(_OWN_GROUPS).splitlines():
        _, controllers, path = line.split(":", 2)
        is_version_1 = "memory" in controllers.split(",")
        if controllers and not is_version_1:
            continue
        own = Path(path.lstrip("/"))
        for group in (own, *own.parents):
            if is_version_1:
                memory = _number_in(_GROUPS / "memory" / group / "memory.limit_in_bytes")
                with_swap = _number_in(_GROUPS / "memory" / group / "memory.memsw.limit_in_bytes")
            else:
                memory = _number_in(_GROUPS / group / "memory.max")
                with_swap = memory + _number_in(_GROUPS / group / "memory.swap.max")
            if memory < math.inf:
                yield int(min(memory + swap, with_swap))


def _number_in(file: Path) -> float:
    text = _read(file).strip()
    return int(text) if text.isdigit() else math.inf


def _read(file: Path) -> str:
    try:
        return file.read_text()
    except OSError:
        return ""
