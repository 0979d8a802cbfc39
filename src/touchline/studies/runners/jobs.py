"""The work that a runner hands to another process: to bring a run that has a folder to its end."""

import gc
import logging
import pickle
import traceback
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, Protocol, Self

from touchline.base.errors import InputError, RunError
from touchline.parts.ranks import RankLost
from touchline.runs.assembly.inputs import Inputs
from touchline.runs.assembly.notes import first_notes
from touchline.runs.identity.marks import NOTE, objects_of
from touchline.runs.resuming import is_finished, reopen
from touchline.runs.signals import StopRequest
from touchline.runs.spec import RunSpec, write_record
from touchline.runs.storage.state_file import CannotWrite

_SECONDS_FOR_A_DEAD_NODE_TO_LET_GO = 60
# These change no result, so a run that is taken up again may have new ones.
_FREE_OPTIONS = {
    "save_freq",
    "checkpoint_seconds",
    "save_replay_buffer",
    "env_timeout",
    "rank_timeout",
    "restart_workers",
    "log_interval",
    "track",
    "wandb_project_name",
    "wandb_entity",
    "wandb_group",
    "wandb_tags",
}


@dataclass(frozen=True)
class Result:
    """How a job ended.

    Attributes:
        status: finished, pruned, interrupted or failed.
        error: the message of a failure.
        score: that of a finished trial.
        cause: what a failure came from.
    """

    status: str
    error: str = ""
    score: float | None = None
    cause: Literal["the run", "the unforeseen", "its process", "the disk"] = "the run"


Job = Callable[[StopRequest], Result]
"""A job may be started more than once, so it must go on where it was."""


class Runner(Protocol):
    """Carries out jobs in other processes."""

    @property
    def slots(self) -> int:
        """The number of jobs that may be under way at once."""

    def submit(self, key: Any, job: Job) -> None:
        """Start a job, whose result `collect` will give with this key."""

    def collect(self, seconds: float) -> list[tuple[Any, Result]]:
        """Wait at most that long for jobs to end, and return their keys and results."""

    def interrupt(self) -> None:
        """Ask the jobs to save and stop. They must still be collected."""

    def close(self) -> None:
        """End all processes, even those that have a job."""


def claim(spec: RunSpec, folder: Path, objects: dict[str, Any]) -> None:
    """Make the folder that of a run which has not begun. Starting it is then a resume.

    `objects` are the run's marks, from `objects_of`.
    """
    folder.mkdir(parents=True, exist_ok=True)
    quiet = spec.with_options(verbose=0, progress=False)
    write_record(quiet, folder, first_notes(spec) | {NOTE: objects})


@dataclass(frozen=True)
class RunJob:
    """Trains the run in a claimed folder. The folder's record decides all but the free options."""

    folder: Path
    inputs: Inputs
    marks: dict[str, Any]  # of the inputs, taken before they were pickled
    options: dict[str, Any]
    patience: float  # the seconds to wait for another process to let go of the folder

    @classmethod
    def of(cls, spec: RunSpec, folder: Path, callbacks: Sequence[Any], is_remote: bool) -> Self:
        """Make the job of a run. A remote one may follow a node that has only just died."""
        return cls(
            folder=folder.resolve(),
            inputs=Inputs.of(spec, callbacks),
            marks=objects_of(spec),
            options=spec.options.model_dump(include=_FREE_OPTIONS, exclude_defaults=True),
            patience=_SECONDS_FOR_A_DEAD_NODE_TO_LET_GO if is_remote else 0,
        )

    def __call__(self, stop_request: StopRequest) -> Result:
        if is_finished(self.folder):
            return Result("finished")
        inputs = self.inputs
        with inputs.installed():
            # The algorithm is left to the record, so one that the user has not named needs trust.
            training = reopen(
                self.folder,
                marks=self.marks,
                patience=self.patience,
                stop_request=stop_request,
                verbose=0,
                **inputs.for_reopening(),
                **self.options,
            )
            training.run()
        return Result(training.status)


def attempt(pickled_job: bytes, stop_request: StopRequest) -> Result:
    """Carry out a job, and turn any error into its result.

    The pickle comes from the process that started this one, never from a file.
    """
    logging.getLogger("touchline").setLevel(logging.WARNING)
    try:
        job = pickle.loads(pickled_job)
        return job(stop_request)
    except KeyboardInterrupt:
        return Result("interrupted")
    except (OSError, CannotWrite) as error:
        return Result("failed", str(error), cause="the disk")
    except RankLost as error:
        return Result("failed", str(error), cause="its process")
    except (InputError, RunError) as error:
        return Result("failed", str(error))
    except Exception as error:
        return Result("failed", f"{error!r}\n{traceback.format_exc()}", cause="the unforeseen")
    finally:
        # A run's parts refer to each other, and its replay must be gone before the next is made.
        gc.collect()
