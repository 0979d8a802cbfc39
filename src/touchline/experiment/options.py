"""How a run is carried out, as opposed to what it learns."""

import secrets
from pathlib import Path
from typing import Annotated, Literal

from pydantic import AfterValidator, Field

from touchline.learning.fields import Count, Integer, Settings


def _drawn_if_unset(seed: int | None) -> int:
    return secrets.randbits(32) if seed is None or seed < 0 else seed


def _none_unless_positive(value: int | None) -> int | None:
    return value if value is not None and value > 0 else None


def _interval(value: int | None) -> int | None:
    """The Zoo's codes: -1 is the algorithm's default, and -2 is never."""
    return value if value == -1 else _none_unless_positive(value)


class RunOptions(Settings):
    seed: Annotated[int, Field(lt=2**32), AfterValidator(_drawn_if_unset)] = Field(default=-1, validate_default=True)
    log_folder: Path = Path("logs")
    uuid: bool = False
    tensorboard_log: Path | None = None
    gym_packages: tuple[str, ...] = ()
    vec_env: Literal["auto", "dummy", "subproc"] = "auto"
    workers: Count | None = None
    device: str = "auto"
    num_threads: Annotated[Integer | None, AfterValidator(_none_unless_positive)] = None
    compile: Literal["auto", "on", "off"] = "auto"
    log_interval: Annotated[Integer | None, AfterValidator(_interval)] = -1
    verbose: Integer = 1
    progress: bool = False
    save_replay_buffer: bool = False

    @property
    def shows_progress(self) -> bool:
        return self.verbose > 0 or self.progress
