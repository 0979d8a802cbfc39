"""One trial, as a job: a run for each seed, which the pruner may end early."""

from copy import deepcopy
from dataclasses import dataclass, replace
from statistics import fmean

import optuna

from touchline.runs.progress import Progress
from touchline.runs.signals import StopRequest
from touchline.runs.storage.run_folder import read_summary, score_in
from touchline.studies.runners.jobs import Result, RunJob
from touchline.studies.tuning.study import StudyPlace, live_trial


@dataclass
class Pruning:
    """A callback that reports each evaluation to Optuna, and stops the run if it is to be pruned.

    What it reports is the mean of this evaluation and the earlier seeds' final ones.
    """

    trial: optuna.Trial
    finals: list[float]
    period: int  # steps between evaluations
    evaluations: int  # in each run
    is_last_seed: bool
    best_by: str = "mean_reward"  # the name of the score

    def on_step(self, progress: Progress) -> bool:
        """Return whether the run may go on."""
        index = round(progress.steps / self.period)
        # At the trial's very last evaluation there is nothing left to save.
        last_index = self.evaluations - 1 if self.is_last_seed else self.evaluations
        if progress.evaluation is None or index > last_index:
            return True
        score = progress.evaluation.score(self.best_by)
        if score is None:
            return True
        step = len(self.finals) * self.evaluations + index
        # A resumed run may repeat an evaluation that it has reported.
        if step not in self.trial._cached_frozen_trial.intermediate_values:
            self.trial.report(fmean([*self.finals, score]), step)
        return not self.trial.should_prune()


@dataclass(frozen=True)
class TrialJob:
    """Carries out a trial's runs in turn. Its score is the mean of their last evaluations."""

    place: StudyPlace
    number: int
    pruner: optuna.pruners.BasePruner
    runs: list[RunJob]
    period: int
    evaluations: int
    best_by: str

    def __call__(self, stop_request: StopRequest) -> Result:
        study = self.place.open(pruner=self.pruner)
        finals: list[float] = []
        for run in self.runs:
            trial = live_trial(study, self.number)
            is_last_seed = run is self.runs[-1]
            pruning = Pruning(
                trial, finals, self.period, self.evaluations, is_last_seed, self.best_by
            )
            # The callbacks are copied, so that a seed gets nothing that an earlier one gathered.
            inputs = replace(run.inputs, callbacks=[*deepcopy(run.inputs.callbacks), pruning])
            result = replace(run, inputs=inputs)(stop_request)
            if result.status != "finished":
                return result
            summary = read_summary(run.folder)
            if summary["stopped_by"] == Pruning.__name__:
                return Result("pruned")
            score = score_in(summary)
            if score is None:
                return Result("failed", error=f"its last evaluation has no {self.best_by}")
            finals.append(score)
        return Result("finished", score=fmean(finals))
