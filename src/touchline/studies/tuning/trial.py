"""One trial, as a job: a run for each seed, which the pruner may end early."""

from copy import deepcopy
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Any

import optuna

from touchline.runs.loop import Progress
from touchline.runs.signals import StopRequest
from touchline.runs.storage.run_folder import read_summary
from touchline.studies.runners.jobs import Result, RunJob
from touchline.studies.tuning.study import StudyPlace


@dataclass
class Pruning:
    """A callback. What it reports is the mean of this evaluation and the earlier seeds' final ones."""

    trial: optuna.Trial
    finals: list[float]
    period: int  # steps between evaluations
    evaluations: int  # in each run
    is_last_seed: bool

    def on_step(self, progress: Progress) -> bool:
        index = round(progress.steps / self.period)
        if progress.evaluation is None or index > self.evaluations - self.is_last_seed:
            return True
        step = len(self.finals) * self.evaluations + index
        if step not in self.trial._cached_frozen_trial.intermediate_values:
            self.trial.report(fmean([*self.finals, progress.evaluation.mean_reward]), step)
        return not self.trial.should_prune()


@dataclass(frozen=True)
class TrialJob:
    place: StudyPlace
    number: int
    pruner: Any
    runs: list[RunJob]
    period: int
    evaluations: int

    def __call__(self, stop_request: StopRequest) -> Result:
        study, finals = self.place.open(pruner=self.pruner), list[float]()
        for run in self.runs:
            watch = Pruning(
                live_trial(study, self.number),
                finals,
                self.period,
                self.evaluations,
                run is self.runs[-1],
            )
            result = replace(run, callbacks=[*deepcopy(run.callbacks), watch])(stop_request)
            if result.status != "finished":
                return result
            summary = read_summary(run.folder)
            if summary["stopped_by"] == Pruning.__name__:
                return Result("pruned")
            finals.append(summary["last_evaluation"]["mean_reward"])
        return Result("finished", score=fmean(finals))


def live_trial(study: optuna.Study, number: int) -> optuna.Trial:
    """A running trial that another process asked for. Optuna has no public way from its number to its id."""
    return optuna.Trial(
        study, study._storage.get_trial_id_from_study_id_trial_number(study._study_id, number)
    )
