"""Joins all that watches a run's loop into one observer."""

from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Self

from touchline.algorithms import find_algorithm
from touchline.models.evaluation import logged_means
from touchline.models.model import Model
from touchline.parts.state import Composite
from touchline.runs.loop import Loop
from touchline.runs.observers.callback_list import CallbackList
from touchline.runs.observers.curves import TensorBoardFiles
from touchline.runs.observers.display import Display
from touchline.runs.observers.infos import InfoReader
from touchline.runs.observers.logs import Statistics
from touchline.runs.observers.monitor_files import MonitorFiles
from touchline.runs.observers.periodic_evaluation import Evaluator
from touchline.runs.observers.tracking import Tracker, new_identity
from touchline.runs.progress import Observer, Progress
from touchline.runs.spec import RunSpec
from touchline.runs.storage.run_folder import create_numbered, folder_name
from touchline.runs.storage.set_aside import SetAside


class Observers(Composite):
    """Shows each step to the logs, the evaluator, the callbacks and the display, in turn.

    Nothing is written before `open`, so that a state can be loaded first. Leaving the `with` block
    closes every observer. A rank after the first has none that writes.

    Args:
        spec: the run's.
        folder: the run folder.
        notes: what `prepare` returned when the run was new.
        evaluator: None if the run has no evaluations.
        callbacks: not yet started.
        loop: not yet started or restored, since its feeds get the callbacks' `on_rollout`.

    Attributes:
        statistics: the recent episodes and the clocks.
        curves: the TensorBoard files, if this rank writes them.
    """

    def __init__(
        self,
        spec: RunSpec,
        folder: Path,
        notes: dict[str, Any],
        evaluator: Evaluator | None,
        callbacks: CallbackList,
        loop: Loop,
    ) -> None:
        self._spec = spec
        self._folder = folder
        self._notes = notes
        self._evaluator = evaluator
        self._callbacks = callbacks
        self._tracker: Tracker | None = None

        run = spec.settings.run
        elsewhere = Path(notes["curves"]) if notes["curves"] else None
        self.statistics = _statistics_for(spec)
        self._sides = list(loop.layout.sides) if loop.layout.is_team else []
        self.curves: TensorBoardFiles | None = None
        self._monitor: MonitorFiles | None = None
        if loop.ranks.is_first:
            self.curves = TensorBoardFiles(folder, elsewhere, notes["tracker"]["id"])
            self._monitor = MonitorFiles(
                folder, spec.recipe().name, run.n_envs, run.info_keys, run.log_info, self._sides
            )
        self._infos = InfoReader(loop.pool, run.log_info, "training")
        callbacks.hook_into(loop.feeds)

        # They see each step in this order: those that add metrics come before those that show them.
        observers: dict[str, Any] = {
            "statistics": self.statistics,
            "monitor": self._monitor,
            "evaluator": evaluator,
            "callbacks": callbacks,
            "curves": self.curves,
        }
        super().__init__(**observers, infos=self._infos if run.log_info else None)
        self._watching: list[Observer] = []
        self._closing = ExitStack()
        for observer in observers.values():
            if observer is not None:
                self._add(observer)

    @staticmethod
    def prepare(spec: RunSpec) -> dict[str, Any]:
        """Return the notes for a new run, which say where its curves and its tracked run are."""
        curves = None
        if spec.options.tensorboard_log:
            parent = spec.options.tensorboard_log / folder_name(spec.recipe().name)
            record = find_algorithm(spec.algo)
            name = record.traits.curves_name or record.label.upper()
            curves = str(create_numbered(parent, name).resolve())
        return {"curves": curves, "tracker": new_identity(spec)}

    def losses(self) -> list[str]:
        """Say which logs do not hold what they held in the state that was loaded."""
        return [loss for files in (self._monitor, self.curves) if files for loss in files.losses()]

    def open(self, steps: int, aside: SetAside) -> None:
        """Bring the files back to the loaded state, and start the tracker and the display."""
        if self._monitor is None or self.curves is None:
            return
        options = self._spec.options
        self._monitor.open(aside)
        self.curves.open(aside)
        if self._evaluator is not None:
            self._evaluator.open(aside)
        if options.track:
            self._tracker = Tracker(self._spec, self._folder, self._notes["tracker"])
            self._add(self._tracker)
        if options.shows_progress:
            total = self._spec.settings.run.n_timesteps
            self._add(Display(self.statistics, steps, total, options.progress))

    def info_reader(self, loop: Loop) -> Callable[[Progress], Progress]:
        """Return what adds to each new step all that `log_info` and the callbacks need of infos."""
        channel = loop.pool.arrays.infos
        needs_infos = self._callbacks.needs_infos
        if needs_infos:
            channel.ask_for_steps()
            self._infos.keep_whole_infos()
            if self._evaluator is not None:
                self._evaluator.infos.keep_whole_infos()

        def add_infos(progress: Progress) -> Progress:
            progress.episodes = self._infos.read(progress.episodes)
            if needs_infos:
                progress.infos = channel.latest
            return progress

        return add_infos

    def update(self, progress: Progress) -> None:
        """Show a step to each observer."""
        for observer in self._watching:
            observer.update(progress)

    def summary(self) -> dict[str, Any]:
        """Return the summary's entries `sides`, `score` and `log_info`, where the run has them."""
        run = self._spec.settings.run
        entries: dict[str, Any] = {"sides": self._sides} if self._sides else {}
        in_training = logged_means(self.statistics.recent)
        in_evaluation: dict[str, float] = {}
        if self._evaluator is not None and self._evaluator.history:
            last = next(reversed(self._evaluator.history.values()))
            in_evaluation = logged_means(last.episodes)
            entries["score"] = {"of": run.best_by, "value": last.score(run.best_by)}
        if run.log_info:
            entries["log_info"] = {
                key: {"rollout": in_training.get(key), "eval": in_evaluation.get(key)}
                for key in run.log_info
            }
        return entries

    def finish(self, trained: Model | None) -> None:
        """Note that the run has ended well, with a `trained` model unless it was interrupted."""
        if trained is not None:
            self._infos.warn_of_keys_never_found()
        if self._tracker is not None:
            self._tracker.failed = False
            if trained is not None:
                self._tracker.add_video(trained)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._closing.close()

    def _add(self, observer: Observer) -> None:
        self._watching.append(observer)
        self._closing.callback(observer.close)


def _statistics_for(spec: RunSpec) -> Statistics:
    """Count as SB3 does: in episodes if the algorithm has replay, and otherwise in updates."""
    # A side with replay learns at nearly every step, which would be far too often to log.
    traits = max((find_algorithm(algo).traits for algo in spec.algos), key=lambda each: each.replay)
    interval = spec.options.log_interval
    if interval == -1:
        interval = traits.log_interval
    return Statistics(spec.settings.run.stats_window_size, interval, in_episodes=traits.replay)
