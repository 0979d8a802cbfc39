"""Drives a run: it takes each step from the loop, shows it to the observers, and saves in time."""

import logging
import time
from collections.abc import Sequence
from contextlib import AbstractContextManager, ExitStack, nullcontext, suppress
from functools import partial
from pathlib import Path
from typing import Any

from touchline.base.errors import InputError
from touchline.base.files import write_json
from touchline.base.streams import say
from touchline.models import model_file
from touchline.models.evaluation import Evaluation
from touchline.models.locating import FINAL_MODEL, REPLAY_BUFFER
from touchline.parts.hardware import choose_device, keep_freed_memory, using_device, using_threads
from touchline.parts.optimise.drivers.native import disperse
from touchline.parts.ranks import Ranks, using_ranks
from touchline.runs.assembly.parties import EachParty
from touchline.runs.observers.callback_list import RunHandle
from touchline.runs.observers.group import Observers
from touchline.runs.progress import Progress
from touchline.runs.signals import StopRequest
from touchline.runs.spec import RunSpec
from touchline.runs.storage.run_folder import SUMMARY
from touchline.runs.training.exactness import DriverWatch
from touchline.runs.training.restoring import restore
from touchline.runs.training.saving import (
    save_replay,
    state_of,
    steps_between_kept,
    write_checkpoint,
)
from touchline.runs.training.setup import Reopened, set_up
from touchline.runs.training.summary import last_evaluation, opening_lines, summarise

logger = logging.getLogger("touchline")


class Training:
    """A run that is ready to train. It is a new one, unless it has been `reopened`.

    Attributes:
        status: ready, running, finished, interrupted or failed.
        spec: with the threads, device and workers filled in.
        path: the run's folder, which is locked until the run has ended or is closed.
        ranks: the processes that it runs on. `RankTraining` drives one of several.
    """

    def __init__(
        self,
        spec: RunSpec,
        callbacks: Sequence[Any] = (),
        reopened: Reopened | None = None,
        stop_request: StopRequest | None = None,
        ranks: Ranks | None = None,
        command: str | None = None,
    ) -> None:
        self.status = "ready"
        self.ranks = ranks or Ranks()
        self.stop_request = stop_request or StopRequest()
        self._to_restore = None if reopened is None else reopened.saved
        self._drivers: DriverWatch | None = None  # only a resumed run has one
        self._pending: Progress | None = None  # a step that has been taken, and not yet observed
        # These two are as they were at the latest checkpoint, to which a failed run goes back.
        self._seconds = 0.0
        self._observed: dict[str, Any] = {}  # what the observers add to the summary
        with ExitStack() as resources, using_ranks(self.ranks):
            self._setup = set_up(spec, callbacks, reopened, self.stop_request, resources, command)
            self.spec = self._setup.spec
            self.path = self._setup.path
            self.loop = self._setup.loop
            self.model = self.loop.model
            if self._to_restore is None:
                self._setup.journal.write()
                self._write_summary()
            self._resources = resources.pop_all()

    def run(self) -> None:
        """Train to the end, or until a signal comes, and save. Either way, close the envs."""
        if self.status != "ready":
            raise InputError(f"This run has already been trained (it is {self.status}).")
        keep_freed_memory()
        with (
            self._resources,
            using_ranks(self.ranks),
            using_threads(self.spec.options.num_threads or 1),
            using_device(choose_device(self.spec.options.device)),
            self.stop_request.listening(),
        ):
            self._resources.callback(disperse)
            self.status = "running"
            try:
                with self._make_observers() as self._observers:
                    self._begin()
                    self._train()
                    self._end()
            except BaseException as error:
                self._record_failure(error)
                raise

    def save_model(self) -> Path:
        """Write the run's final model as it now is, and return the file."""
        model_file.save(self.model, self.path / FINAL_MODEL)
        return self.path / FINAL_MODEL

    def close(self) -> None:
        """Close the envs and let go of the folder, for a run that is not to be trained."""
        self._resources.close()

    def last_evaluation(self) -> tuple[int, Evaluation] | None:
        """Return the step of the latest evaluation and its result, if there has been one."""
        return last_evaluation(self._setup)

    def summary(self) -> dict[str, Any]:
        """Return the content of `summary.json`."""
        return summarise(self._setup, self.status, self._seconds) | self._observed

    def _make_observers(self) -> Observers:
        """Make the observers only when training begins, as that starts their clock."""
        setup = self._setup
        notes = setup.journal.notes
        return Observers(self.spec, self.path, notes, setup.evaluator, setup.callbacks, self.loop)

    def _begin(self) -> None:
        setup = self._setup
        is_new = self._to_restore is None
        with setup.env_calls.starting():
            with self._running_callbacks():
                setup.callbacks.start(self._handle())
            if self._to_restore is not None:
                self._restore(self._to_restore)
        self._observers.open(self.model.steps, setup.aside)
        if self.spec.options.verbose > 0:
            say(opening_lines(setup, self.summary()))
        if is_new:
            self._checkpoint()  # at once, which also shows early whether the state can be saved
        else:
            self._write_summary()

    def _handle(self) -> RunHandle:
        return RunHandle(
            self.path,
            self.model,
            self.loop.n_envs,
            partial(model_file.save, self.model),
            partial(save_replay, self.loop),
            self._setup.env_calls,
        )

    def _running_callbacks(self) -> AbstractContextManager[None]:
        return nullcontext()

    def _restore(self, saved: dict[str, Any]) -> None:
        self._drivers = restore(self._setup, self._observers, saved, self._running_callbacks)
        if saved["pending"] is not None:
            self._pending = Progress.from_data(saved["pending"])
        self._take_stock()
        self._to_restore = None

    def _train(self) -> None:
        steps = map(self._observers.info_reader(self.loop), self.loop)
        period = steps_between_kept(self.spec)
        seconds = self.spec.options.checkpoint_seconds
        due = time.monotonic() + seconds
        self._observers.statistics.begin()
        while progress := self._pending or next(steps, None):
            was_observed = self._observe(progress)
            if not was_observed or self.stop_request():
                return
            if (period and progress.steps % period == 0) or time.monotonic() >= due:
                self._checkpoint()
                due = time.monotonic() + seconds

    def _observe(self, progress: Progress) -> bool:
        """Show a step to the observers. If a signal cuts its evaluation short, it stays pending."""
        setup = self._setup
        self._pending = progress
        if setup.evaluator is not None and not setup.evaluator.prepare(progress):
            return False
        self._pending = None
        if progress.episodes:
            setup.env_calls.see(progress.episodes)
        self._observers.update(progress)
        self._react_to(progress)
        return True

    def _react_to(self, progress: Progress) -> None:
        """After a step has been observed, note any doubts, and end the run if a callback asks."""
        setup = self._setup
        if self._drivers is not None:
            changes = self._drivers.changes() if progress.learned else []
            setup.journal.doubt(setup.env_calls.doubts + changes)
        if setup.callbacks.stopped_by and not self.loop.finished:
            self.loop.finished = True
            self._pending = Progress(progress.steps, [], is_last=True)  # for the last evaluation

    def _end(self) -> None:
        is_finished = self.loop.finished and self._pending is None
        has_learned = any(updater.count for updater in self.loop.updaters)
        if is_finished and self.loop.replays and not has_learned:
            logger.warning(
                "This run ended before its first update, so it learned nothing. "
                "See learning_starts."
            )
        elif is_finished and isinstance(self.loop.algorithm, EachParty):
            for side in self.loop.algorithm.yet_to_learn():
                logger.warning(
                    "This run ended before the first update of %s, which learned nothing. "
                    "See its n_steps or learning_starts.",
                    side,
                )
        self._checkpoint()
        self.save_model()
        if self.spec.options.save_replay_buffer:
            save_replay(self.loop, self.path / REPLAY_BUFFER)
        self.status = "finished" if is_finished else "interrupted"
        self._write_summary()
        self._observers.finish(self.model if is_finished else None)

    def _record_failure(self, error: BaseException) -> None:
        if self.status != "running":  # the run had ended well, and an observer then failed
            return
        self.status = "interrupted" if isinstance(error, KeyboardInterrupt) else "failed"
        if self._to_restore is None:  # a resume that was refused leaves the run as it was
            with suppress(OSError):  # the first error says more
                self._write_summary()

    def _checkpoint(self) -> None:
        self._save()
        if self._drivers is not None:  # taking the state has waited for any update in a thread
            self._setup.journal.doubt(self._drivers.changes())
        self._take_stock()
        self._write_summary()

    def _save(self) -> None:
        write_checkpoint(self._setup, state_of(self._setup, self._observers, self._pending))

    def _take_stock(self) -> None:
        self._seconds = self._observers.statistics.seconds
        self._observed = self._observers.summary()

    def _write_summary(self) -> None:
        write_json(self.path / SUMMARY, self.summary())
