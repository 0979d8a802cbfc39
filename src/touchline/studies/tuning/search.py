"""A search for settings. Any number of processes may work on one study, and any may be killed."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import optuna
from filelock import FileLock, Timeout
from optuna.trial import TrialState

from touchline.base import seeds
from touchline.base.errors import InputError, RunError
from touchline.base.processes import usable_cores
from touchline.base.streams import say
from touchline.runs.assembly.checks import check_before_starting
from touchline.runs.assembly.inputs import Inputs
from touchline.runs.assembly.learning import build_loop
from touchline.runs.assembly.pools import training_pool
from touchline.runs.competition.assembly import with_teams_found
from touchline.runs.identity.marks import objects_of
from touchline.runs.signals import StopRequest
from touchline.runs.spec import RunSpec
from touchline.runs.storage.record import RECORD
from touchline.runs.warm_start import with_warm_start
from touchline.studies.options import AS_MANY_AS_FIT, ReportOptions, Resources, TuningOptions
from touchline.studies.results import Tuned
from touchline.studies.runners.jobs import Job, Result, RunJob, claim
from touchline.studies.runners.resources import check_resources, on_the_cpu
from touchline.studies.runners.scheduling import carry_out
from touchline.studies.tuning import facts
from touchline.studies.tuning.folders import TrialFolders
from touchline.studies.tuning.outcome import write_outcome
from touchline.studies.tuning.space import search_space
from touchline.studies.tuning.strategies import make_pruner, make_sampler
from touchline.studies.tuning.study import StudyPlace, live_trial
from touchline.studies.tuning.trial import TrialJob

_STEPS_AN_EVALUATION = 100_000
_FEWEST_EVALUATIONS = 4
_MOST_DEATHS = 3  # a trial whose process dies this often is itself the cause
_STATES = {"finished": TrialState.COMPLETE, "pruned": TrialState.PRUNED, "failed": TrialState.FAIL}


class Tuning:
    """A search that starts from the settings of `spec`. Making it only checks, and writes nothing.

    Without `has_seed`, the spec's seed is a random one, and an existing study's replaces it.
    `overridden` names the settings that the user gave on top of the file or preset.
    """

    def __init__(
        self,
        spec: RunSpec,
        options: TuningOptions,
        callbacks: Sequence[Any],
        has_seed: bool,
        overridden: list[str],
    ) -> None:
        if options.trial_id is not None or spec.options.uuid:
            raise InputError("--trial-id and --uuid are for one run, not for tuning.")
        self._start, self._warm_start = with_warm_start(spec)
        self._options = options
        self._callbacks = callbacks
        self._has_seed = has_seed
        self._overridden = overridden
        self._resources = _resources(options)
        steps = spec.settings.run.n_timesteps
        usual_evaluations = max(steps // _STEPS_AN_EVALUATION, _FEWEST_EVALUATIONS)
        self._evaluations = options.n_evaluations or usual_evaluations
        self._period = max(steps // self._evaluations, 1)
        self._space = search_space(self._start, options.search_space)
        self._place = StudyPlace.of(spec, options)
        self._begun = 0  # the trials that count towards `n_trials`
        self._deaths = Counter[int]()  # of each trial's process

        check_resources(self._resources, spec.options.device)
        check_before_starting(on_the_cpu(self._evaluated(self._start)), callbacks)
        Inputs.of(self._start, callbacks).require_sendable()

    def run(self, stop_request: StopRequest) -> Tuned | None:
        """Carry out the trials. Return None if a signal came before any had finished."""
        self._open()
        start = self._start
        self._say(f"Tuning {start.label} on {start.recipe().name} in {self._place.folder}")
        try:
            for number, result in carry_out(self._next_job, self._resources, stop_request):
                self._conclude(number, result)
        finally:
            self._folders.release_all()
        tuned = self._write_outcome()
        if tuned is None and not stop_request():
            raise RunError(f"No trial has finished. {self._last_error()}")
        if tuned is not None and not self._options.no_optim_plots:
            from touchline.studies.report.writing import write_report

            title = f"Tuning {self._place.name}"
            write_report(
                [tuned.path], ReportOptions(output=tuned.path / "report.html", title=title)
            )
        return tuned

    def _open(self) -> None:
        """Create the study, or join it."""
        # What would fail in every trial should fail before there is a study.
        rehearsal = with_teams_found(on_the_cpu(self._start))
        with training_pool(rehearsal, trains=False) as pool:
            build_loop(rehearsal, pool, self._warm_start, trains=False)
        self._objects = objects_of(self._start, self._callbacks)
        self._place.folder.mkdir(parents=True, exist_ok=True)
        self._lock = FileLock(self._place.folder / ".lock")
        with self._lock:
            self._study = self._place.open(create=True)
            self._seeds = self._agree_on_the_task()
        root = self._options.optimization_log_path or self._place.folder
        self._folders = TrialFolders(root, self._seeds)

    def _agree_on_the_task(self) -> list[int]:
        """Store the facts in a new study, or check them against its own. Return the seeds."""
        stored = facts.read_facts(self._study)
        first = stored["seeds"][0] if stored and not self._has_seed else self._start.options.seed
        run_seeds = [(first + index) % 2**32 for index in range(self._options.n_seeds)]
        space = {key: dimension.to_data() for key, dimension in self._space.items()}
        ours = facts.make_facts(self._start, self._objects, run_seeds, self._evaluations, space)
        if stored is None:
            self._study.set_user_attr(facts.OVERRIDDEN, self._overridden)
            self._study.set_user_attr(facts.FACTS, ours)
        else:
            facts.require_same_task(stored, ours, self._place.name)
        return run_seeds

    def _next_job(self) -> tuple[int, Job] | None:
        with self._lock:
            while True:
                trial = self._take_over_trial() or self._ask_for_trial()
                if trial is None:
                    return None
                self._begun += 1
                try:
                    return trial.number, self._job_for(trial)
                except InputError as error:  # values that are each valid, but not together
                    self._conclude(trial.number, Result("failed", str(error)))

    def _take_over_trial(self) -> optuna.Trial | None:
        """Return a running trial that no process has, if there is one."""
        folders = self._folders
        for trial in self._study.get_trials(deepcopy=False, states=[TrialState.RUNNING]):
            if not folders.is_held(trial.number) and folders.of_trial(trial.number).exists():
                with suppress(Timeout):
                    folders.hold(trial.number)
                    return live_trial(self._study, trial.number)
        return None

    def _ask_for_trial(self) -> optuna.Trial | None:
        """Return a new trial, unless there have been enough."""
        options = self._options
        number = len(self._study.get_trials(deepcopy=False))
        if options.max_total_trials is not None:
            if number >= options.max_total_trials:
                return None
        elif self._begun >= options.n_trials:
            return None

        folder = self._folders.of_trial(number)
        if any(folder.rglob(RECORD)):
            raise InputError(f"{folder} is another study's. Give another --optimization-log-path.")
        # The folder comes first, so that after a kill the trial is taken over.
        folder.mkdir(parents=True, exist_ok=True)
        # Each trial has a seed, so that a study which goes on does not draw its first values again.
        self._study.sampler = make_sampler(options, seeds.derive(self._seeds[0], "trial", number))
        trial = self._study.ask()
        if trial.number != number:
            # A machine that shares the storage, but not the folder, came in between.
            with suppress(OSError):
                folder.rmdir()
        self._folders.hold(trial.number)
        return trial

    def _job_for(self, trial: optuna.Trial) -> Job:
        """Draw a trial's values and claim its folders. Trial 0 has the starting settings."""
        values = {}
        pruner: optuna.pruners.BasePruner = optuna.pruners.NopPruner()
        if trial.number > 0:
            values = {key: dimension.suggest(trial, key) for key, dimension in self._space.items()}
            pruner = make_pruner(self._options, self._evaluations)
        spec = self._start.with_values(values, f"trial {trial.number}")
        given = {"policy_kwargs": {}, **spec.settings.given}
        trial.set_user_attr(facts.SETTINGS, self._searched(spec.settings.to_data()))
        trial.set_user_attr(facts.GIVEN, self._searched(given))

        runs = []
        is_remote = self._options.ray is not None
        for seed, folder in self._folders.of_runs(trial.number).items():
            if not (folder / RECORD).exists():
                claim(self._evaluated(spec).with_options(seed=seed), folder, self._objects)
            runs.append(RunJob.of(spec, folder, self._callbacks, is_remote))
        best_by = self._start.settings.run.best_by
        return TrialJob(
            self._place, trial.number, pruner, runs, self._period, self._evaluations, best_by
        )

    def _conclude(self, number: int, result: Result) -> None:
        """Tell the study how a trial ended, unless it is to be resumed."""
        if result.status not in _STATES:
            return  # it stays running, for the next process to take over
        if result.cause == "the disk":
            raise RunError(
                f"Trial {number}: {result.error}\nThe study can go on once that is mended."
            )
        if result.cause == "its process":
            self._deaths[number] += 1
            if self._deaths[number] < _MOST_DEATHS:
                self._say(f"Trial {number} will be resumed: {result.error}")
                self._folders.release(number)
                self._begun -= 1
                return
        with self._lock:
            if result.error:
                live_trial(self._study, number).set_user_attr(facts.ERROR, result.error)
            self._study.tell(number, result.score, _STATES[result.status])
            if not self._start.options.save_freq:
                self._folders.delete_checkpoints(number, has_failed=result.status == "failed")
            self._folders.release(number)
            tuned = self._write_outcome()
        self._say(_line_on_trial(number, result, tuned))

    def _write_outcome(self) -> Tuned | None:
        with self._lock:
            return write_outcome(self._study, self._place, self._folders, self._start)

    def _last_error(self) -> str:
        errors = (trial.user_attrs.get(facts.ERROR) for trial in reversed(self._study.trials))
        return next(filter(None, errors), "")

    def _searched(self, settings: dict[str, Any]) -> dict[str, Any]:
        """Keep the settings of which the search varies all or a part."""
        keys = {key.partition(".")[0] for key in self._space}
        return {key: value for key, value in settings.items() if key in keys}

    def _evaluated(self, spec: RunSpec) -> RunSpec:
        return spec.with_settings({"eval_freq": self._period}, "--n-evaluations")

    def _say(self, line: str) -> None:
        if self._start.options.shows_progress:
            say(line)


def _line_on_trial(number: int, result: Result, tuned: Tuned | None) -> str:
    name = f"Trial {number}" if number else "Trial 0, the starting settings"
    outcome = result.status if result.score is None else f"score {result.score:.2f}"
    best = f" (best: trial {tuned.trial}, {tuned.score:.2f})" if tuned else ""
    return f"{name}: {outcome}{best} {result.error}".rstrip()


def _resources(options: TuningOptions) -> Resources:
    """Share this machine's cores among the trials. As in the Zoo, the default is one at a time."""
    if options.ray is not None or options.n_jobs == AS_MANY_AS_FIT:
        return options
    jobs = options.n_jobs or 1
    cpus = options.cpus_per_run or max(usable_cores() // jobs, 1)
    return options.model_copy(update={"n_jobs": jobs, "cpus_per_run": cpus})
