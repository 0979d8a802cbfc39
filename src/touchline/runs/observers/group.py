"""All that watches a run's loop."""

from contextlib import ExitStack
from pathlib import Path
from typing import Any, Self

from touchline.algorithms import find_algorithm
from touchline.models.model import Model
from touchline.parts.state import Composite
from touchline.runs.loop import Observer, Progress
from touchline.runs.observers.callback_list import CallbackList
from touchline.runs.observers.curves import TensorBoardFiles
from touchline.runs.observers.display import Display
from touchline.runs.observers.logs import Statistics
from touchline.runs.observers.monitor_files import MonitorFiles
from touchline.runs.observers.periodic_evaluation import Evaluator
from touchline.runs.observers.tracking import Tracker, new_identity
from touchline.runs.spec import RunSpec
from touchline.runs.storage.run_folder import create_numbered, folder_name
from touchline.runs.storage.set_aside import SetAside


def _log_interval(spec: RunSpec) -> int | None:
    """-1 stands for SB3's: 4 episodes with replay, and otherwise each update, or each 100 of A2C's tiny ones."""
    usual = find_algorithm(spec.algo).traits.log_interval
    return usual if spec.options.log_interval == -1 else spec.options.log_interval


class Observers(Composite):
    """Nothing is written before `open`, so that a state can be loaded first."""

    @staticmethod
    def prepare(spec: RunSpec) -> dict[str, Any]:
        """The notes for a new run: where its curves and its tracker are."""
        record = find_algorithm(spec.algo)
        root = spec.options.tensorboard_log
        name = record.traits.curves_name or record.label.upper()
        curves = root and str(
            create_numbered(root / folder_name(spec.recipe().name), name).resolve()
        )
        return {"curves": curves, "tracker": new_identity(spec)}

    def __init__(
        self,
        spec: RunSpec,
        folder: Path,
        notes: dict[str, Any],
        evaluator: Evaluator | None,
        callbacks: CallbackList,
    ) -> None:
        self._spec, self._folder, self._notes, run = spec, folder, notes, spec.settings.run
        self.statistics = Statistics(
            run.stats_window_size, _log_interval(spec), spec.settings.has_replay
        )
        self._monitor = MonitorFiles(folder, spec.recipe().name, run.n_envs, run.info_keys)
        elsewhere = Path(notes["curves"]) if notes["curves"] else None
        self.curves = TensorBoardFiles(folder, elsewhere, notes["tracker"]["id"])
        self._evaluator = evaluator
        # In the order in which they see each step: those that add figures before those that show them.
        parts: dict[str, Any] = {
            "statistics": self.statistics,
            "monitor": self._monitor,
            "evaluator": evaluator,
        }
        parts |= {"callbacks": callbacks, "curves": self.curves}
        super().__init__(**parts)
        self._tracker: Tracker | None = None
        self._watching: list[Observer] = []
        self._closing = ExitStack()
        for observer in filter(None, parts.values()):
            self._add(observer)

    def losses(self) -> list[str]:
        """Says which logs do not hold what they held in the state that was loaded."""
        return [*self._monitor.losses(), *self.curves.losses()]

    def open(self, steps: int, aside: SetAside) -> None:
        options = self._spec.options
        self._monitor.open(aside)
        self.curves.open(aside)
        if self._evaluator is not None:
            self._evaluator.open(aside)
        if options.track:
            self._tracker = Tracker(self._spec, self._folder, self._notes["tracker"])
            self._add(self._tracker)
        if options.shows_progress:
            self._add(
                Display(
                    self.statistics, steps, self._spec.settings.run.n_timesteps, options.progress
                )
            )

    def update(self, progress: Progress) -> None:
        for observer in self._watching:
            observer.update(progress)

    def finish(self, trained: Model | None) -> None:
        """The run has ended well, with a `trained` model unless it was interrupted."""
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
