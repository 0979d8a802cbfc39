"""Where a launcher has put this process among a run's ranks. It needs no torch."""

import os
from dataclasses import dataclass
from pathlib import Path

from touchline.base.errors import InputError

LOOPBACK = "127.0.0.1"
_LAUNCHERS_VARIABLES = ("RANK", "WORLD_SIZE", "MASTER_ADDR", "MASTER_PORT")


@dataclass(frozen=True)
class Place:
    """One rank's place.

    Attributes:
        rank_on_host: its number among the ranks that share its cores and GPUs.
        count_on_host: how many those are.
        address: of the interface that it listens on, or None for torch's own choice.
        meeting_file: through which the ranks find each other, or None for the launcher's store.
    """

    rank: int
    count: int
    rank_on_host: int
    count_on_host: int
    address: str | None
    meeting_file: Path | None = None


def launched_ranks() -> int | None:
    """Return how many processes torchrun has started with this one, or None if it has not."""
    is_launched = all(name in os.environ for name in _LAUNCHERS_VARIABLES)
    return _number("WORLD_SIZE") if is_launched else None


def launched_place(ranks: int | None) -> Place | None:
    """Return the place that torchrun has given this process, in a run that asks for `ranks`.

    A run that asks for none is a process's own, as in a script that gives each its own seed.
    """
    count = launched_ranks()
    if count is None or ranks is None:
        return None
    if ranks != count:
        raise InputError(f"This run has ranks: {ranks}, and torchrun has started {count}.")
    on_host = _number("LOCAL_WORLD_SIZE", 1)
    address = LOOPBACK if on_host == count else None
    return Place(_number("RANK"), count, _number("LOCAL_RANK"), on_host, address)


def launch_name() -> str | None:
    """Return the `--rdzv-id` that torchrun was given or has drawn, which its restarts keep."""
    name = os.environ.get("TORCHELASTIC_RUN_ID")
    return None if name == "none" else name


def is_restart() -> bool:
    """Tell whether torchrun or Slurm says that it has started this job before."""
    return bool(_number("TORCHELASTIC_RESTART_COUNT") or _number("SLURM_RESTART_COUNT"))


def _number(variable: str, default: int = 0) -> int:
    text = os.environ.get(variable, str(default))
    if not text.isdecimal():
        raise InputError(f"{variable} must be a whole number, not {text!r}.")
    return int(text)
