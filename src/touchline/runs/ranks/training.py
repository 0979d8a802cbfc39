"""Drives one rank of a run. All ranks take the same path through this, and rank 0 writes."""

import logging
import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, NoReturn

import torch

from touchline.base import seeds
from touchline.base.errors import InputError
from touchline.models.locating import FINAL_MODEL
from touchline.parts.optimise.drivers.native import find_compiler
from touchline.runs.observers.callback_list import RunHandle
from touchline.runs.progress import Progress
from touchline.runs.ranks.agreement import Agreement
from touchline.runs.ranks.calls import SharedCalls
from touchline.runs.ranks.links import Links
from touchline.runs.ranks.meetings import collect_until_meeting, meet
from touchline.runs.ranks.messages import exchange
from touchline.runs.signals import StopRequest
from touchline.runs.spec import RunSpec
from touchline.runs.storage.checkpoints import ranks_in
from touchline.runs.training.driver import Training
from touchline.runs.training.exactness import facts_of
from touchline.runs.training.saving import state_of, steps_between_kept, write_checkpoint
from touchline.runs.training.setup import Reopened

logger = logging.getLogger("touchline")


class RankTraining(Training):
    """A `Training` whose envs and experience are one rank's share.

    `launch` holds whatever must last as long as the run. The other arguments are a `Training`'s.
    """

    def __init__(
        self,
        spec: RunSpec,
        callbacks: Sequence[Any],
        reopened: Reopened | None,
        stop_request: StopRequest | None,
        links: Links,
        launch: ExitStack,
        command: str | None = None,
    ) -> None:
        self._links = links
        self._command = command
        self._signal: int | None = None  # that any rank has had
        self._has_checked_updates = False
        with self._quiet_unless_first():
            super().__init__(spec, callbacks, reopened, stop_request, links.ranks, command)
        self._resources.push(launch)
        self._resources.callback(links.leave)
        self._agreement = Agreement(self.loop, self.spec.options.seed)
        self._calls = SharedCalls(self.ranks, self._setup.env_calls, self._setup.callbacks)

    def run(self) -> None:
        super().run()
        # Only now, as a rank's own signal would otherwise count as its second.
        self.stop_request.signal = self.stop_request.signal or self._signal

    def save_model(self) -> Path:
        return super().save_model() if self.ranks.is_first else self.path / FINAL_MODEL

    def _begin(self) -> None:
        self._join()
        self._calls.has_callbacks = bool(self.ranks.of_first(bool(self._setup.callbacks.names)))
        has_infos = self.ranks.of_first(self._setup.callbacks.needs_infos)
        self._setup.callbacks.asks_for_infos = bool(has_infos)
        if self._to_restore is None:
            self._agreement.copy_first_weights()
            self._seed_torch()
        with self._quiet_unless_first():
            super()._begin()

    def _join(self) -> None:
        links = self._links
        if self.ranks.is_first:
            saved = self._to_restore
            invitation = {
                "path": str(self.path.resolve()),
                "steps": None if saved is None else saved["steps"],
                "n_timesteps": self.loop.n_timesteps,
                "options": self.spec.options.model_dump(mode="json"),
                "command": self._command,
            }
            links.invite(invitation)
        else:
            links.accept()
        links.connect(has_gpu=self.spec.options.device != "cpu")
        compiles = find_compiler() is not None and any(x.compiled for x in self.loop.updaters)
        driver = {"the driver": "compiled" if compiles else "eager"}
        self._agreement.require_alike(facts_of(self.spec, self.loop) | driver)

    def _seed_torch(self) -> None:
        """Weights came from one seed. What a user's code draws from here on must differ by rank."""
        torch.manual_seed(seeds.derive(self.spec.options.seed, "torch", self.ranks.rank))

    def _handle(self) -> RunHandle:
        handle = replace(super()._handle(), call=self._calls, save_replay_buffer=_refuse_replay)
        return handle if self.ranks.is_first else replace(handle, save_model=lambda path: None)

    def _running_callbacks(self) -> AbstractContextManager[None]:
        return self._calls.serving()

    def _restore(self, saved: dict[str, Any]) -> None:
        super()._restore(saved)
        if ranks_in(saved) == self.ranks.count:
            self._agreement.load_state_dict(saved["agreement"])
        else:
            self._agreement.take_as_merged()
            self._seed_torch()
        self._share_doubts()

    def _train(self) -> None:
        setup = self._setup
        with_infos = self._observers.info_reader(self.loop)
        period = steps_between_kept(self.spec)
        seconds = self.spec.options.checkpoint_seconds
        due = time.monotonic() + seconds

        def is_kept(steps: int) -> bool:
            return period is not None and steps % period == 0

        def is_due(steps: int) -> bool:
            return is_kept(steps) or (setup.evaluator is not None and setup.evaluator.is_due(steps))

        self._observers.statistics.begin()
        self._observe_last()
        while not self.loop.finished:
            own_steps = collect_until_meeting(self.loop, with_infos, is_due)
            for step in own_steps:
                setup.env_calls.see(step.episodes)
            wants_checkpoint = time.monotonic() >= due or self._has_unchecked_updates()
            signal = self.stop_request.signal
            meeting = meet(self.loop, self._agreement, own_steps, signal, wants_checkpoint)
            self._take_in(meeting.steps)
            self._signal = meeting.signal
            if self._signal is not None or self.loop.finished:
                return
            if meeting.wants_checkpoint or is_kept(self.model.steps):
                self._checkpoint()
                due = time.monotonic() + seconds

    def _take_in(self, steps: list[Progress]) -> None:
        """Show all but the last step to the observers, learn if that is due, and show the last."""
        *earlier, last = steps
        if earlier:
            with self._calls.serving():
                for progress in earlier:
                    self._observers.update(progress)
        if self.loop.algorithm.ready:
            with self._agreement.learning(last.steps):
                self.loop.conclude(last)
        else:
            self.loop.conclude(last)
        self._pending = last
        self._observe_last()

    def _observe_last(self) -> None:
        """Evaluate if that is due, and observe the step. A callback's stop adds one more."""
        evaluator = self._setup.evaluator
        while (progress := self._pending) is not None:
            if evaluator is not None and evaluator.is_wanted(progress):
                with self._agreement.with_first_ranks_moments():
                    evaluator.prepare(progress)
            self._pending = None
            with self._calls.serving():
                self._observers.update(progress)
            self._react_to(progress)

    def _has_unchecked_updates(self) -> bool:
        """A checkpoint compares the weights, so one follows the first updates."""
        if self._has_checked_updates:
            return False
        updaters = self.loop.updaters
        self._has_checked_updates = all(updater.count for updater in updaters)
        return self._has_checked_updates

    def _save(self) -> None:
        """The others write first. Rank 0's file then says that the checkpoint is whole."""
        state = state_of(self._setup, self._observers, self._pending)
        state["agreement"] = self._agreement.state_dict()
        self._agreement.require_equal_weights()
        if not self.ranks.is_first:
            write_checkpoint(self._setup, state)
        self._share_doubts()
        if self.ranks.is_first:
            write_checkpoint(self._setup, state)
        self.ranks.any(False)  # until then, no rank may drop an earlier checkpoint

    def _share_doubts(self) -> None:
        """Record on rank 0 why the latest resume is not exact on any other."""
        journal = self._setup.journal
        own = journal.resumes[-1]["reasons"] if journal.resumes else []
        first, *others = exchange(self.ranks, own)
        if self.ranks.is_first and journal.resumes:
            for rank, reasons in enumerate(others, 1):
                journal.doubt([f"on rank {rank}, {x}" for x in reasons if x not in first])

    def _end(self) -> None:
        with self._quiet_unless_first():
            super()._end()
        with self._calls.serving():
            self._setup.callbacks.close()
        self.ranks.any(False)  # so that no rank returns before the run's files are written

    def _record_failure(self, error: BaseException) -> None:
        self._links.leave(error)
        super()._record_failure(error)

    def _write_summary(self) -> None:
        if self.ranks.is_first:
            super()._write_summary()

    @contextmanager
    def _quiet_unless_first(self) -> Iterator[None]:
        """Hold back the warnings that rank 0 gives too."""

        def passes(record: logging.LogRecord) -> bool:
            return self._links.ranks.is_first

        logger.addFilter(passes)
        try:
            yield
        finally:
            logger.removeFilter(passes)


def _refuse_replay(path: Path) -> NoReturn:
    raise InputError("A callback cannot save the replay buffer, as each rank has its own.")
