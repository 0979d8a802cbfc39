"""The work that a runner hands to another process: to bring a run, which has its folder already, to its end."""

import gc
import logging
import pickle
import traceback
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Protocol

from touchline.base.errors import InputError, RunError
from touchline.runs.assembly.notes import first_notes
from touchline.runs.identity.work import NOTE
from touchline.runs.resuming import is_finished, reopen
from touchline.runs.signals import StopRequest
from touchline.runs.spec import RunSpec, write_record
from touchline.runs.storage.state_file import CannotWrite

_SECONDS_FOR_A_DEAD_NODE_TO_LET_GO = 60
_CHANGE_NO_RESULT = {
    *(
        "save_freq",
        "checkpoint_seconds",
        "save_replay_buffer",
        "env_timeout",
        "restart_workers",
        "log_interval",
    ),
    *("track", "wandb_project_name", "wandb_entity", "wandb_group", "wandb_tags"),
}


@dataclass(frozen=True)
class Result:
    status: str  # finished, pruned, interrupted or failed
    error: str = ""
    score: float | None = None  # a trial's
    cause: Literal["the run", "the unforeseen", "its process", "the disk"] = (
        "the run"  # of a failure
    )


Job = Callable[[StopRequest], Result]


class Runner(Protocol):
    """Carries out up to `slots` jobs at once. A job may be started more than once, so it must go on where it was."""

    @property
    def slots(self) -> int: ...

    def submit(self, key: Any, job: Job) -> None: ...

    def collect(self, seconds: float) -> list[tuple[Any, Result]]:
        """Waits at most that long for jobs to end."""

    def interrupt(self) -> None:
        """Asks the jobs to save and stop. They must still be collected."""

    def close(self) -> None: ...


def claim(spec: RunSpec, folder: Path, objects: dict[str, Any]) -> None:
    """Makes the folder that of a run which has not begun. From then on, starting it is the same as resuming it.

    `objects` are the marks of its env and callbacks.
    """
    folder.mkdir(parents=True, exist_ok=True)
    write_record(
        spec.with_options(verbose=0, progress=False), folder, first_notes(spec) | {NOTE: objects}
    )


@dataclass(frozen=True)
class RunJob:
    folder: Path
    spec: RunSpec  # the folder's record decides, but for the options that change no result
    callbacks: Sequence[Any] = ()
    is_remote: bool = False

    def __call__(self, stop_request: StopRequest) -> Result:
        if is_finished(self.folder):
            return Result("finished")
        patience = _SECONDS_FOR_A_DEAD_NODE_TO_LET_GO * self.is_remote
        spec, options = (
            self.spec,
            self.spec.options.model_dump(include=_CHANGE_NO_RESULT, exclude_defaults=True),
        )
        training = reopen(
            self.folder,
            None,
            spec.env,
            (*spec.options.trust, *spec.recipe().modules),  # the user has just named these
            self.callbacks,
            patience,
            stop_request,
            verbose=0,
            **options,
        )
        training.run()
        return Result(training.status)


def attempt(pickled_job: bytes, stop_request: StopRequest) -> Result:
    """The pickle comes from the process that started this one, never from a file."""
    logging.getLogger("touchline").setLevel(logging.WARNING)
    try:
        return pickle.loads(pickled_job)(stop_request)
    except KeyboardInterrupt:
        return Result("interrupted")
    except (InputError, RunError, OSError) as error:
        return Result(
            "failed",
            str(error),
            cause="the disk" if isinstance(error, OSError | CannotWrite) else "the run",
        )
    except Exception as error:
        return Result("failed", f"{error!r}\n{traceback.format_exc()}", cause="the unforeseen")
    finally:
        gc.collect()  # a run's parts refer to each other, and its replay must be gone before the next one's comes
