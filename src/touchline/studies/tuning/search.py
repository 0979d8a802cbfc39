"""A search for settings. Any number of processes may work on one study, and any of them may be killed."""

import json
import logging
import shutil
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import reduce
from pathlib import Path
from typing import Any

import optuna
from filelock import FileLock, Timeout
from optuna.trial import TrialState

from touchline.base import seeds
from touchline.base.errors import InputError, RunError
from touchline.base.files import write_whole
from touchline.base.processes import usable_cores
from touchline.models.locating import CHECKPOINTS, checkpoints_in
from touchline.runs.assembly.checks import check_before_starting
from touchline.runs.assembly.learning import build_loop
from touchline.runs.assembly.pools import training_pool
from touchline.runs.identity.work import NOTE, Identity, objects_of
from touchline.runs.signals import StopRequest
from touchline.runs.spec import RunSpec
from touchline.runs.storage.record import RECORD
from touchline.runs.warm_start import with_warm_start
from touchline.settings.entries import Entry
from touchline.settings.resolve import differing, resolve
from touchline.studies.history import OWNER, History, Tried
from touchline.studies.options import AS_MANY_AS_FIT, Resources, TuningOptions
from touchline.studies.runners.jobs import Job, Result, RunJob, claim
from touchline.studies.runners.scheduling import carry_out, check_resources, on_the_cpu
from touchline.studies.spaces import search_space
from touchline.studies.tuning.strategies import make_pruner, make_sampler
from touchline.studies.tuning.study import (
    FACTS,
    FORMAT_VERSION,
    GIVEN,
    OVERRIDDEN,
    StudyPlace,
    changes,
    facts_of,
    identity_changes,
)
from touchline.studies.tuning.trial import TrialJob, live_trial

_STEPS_AN_EVALUATION, _FEWEST_EVALUATIONS = 100_000, 4
_MOST_MISHAPS = 3  # a trial whose process dies this often is itself the cause
_STATES = {"finished": TrialState.COMPLETE, "pruned": TrialState.PRUNED, "failed": TrialState.FAIL}


@dataclass(frozen=True)
class Tuned:
    """A study's folder, its `best.yml`, and the number and score of the trial that this came from."""

    path: Path
    conf_file: Path
    trial: int
    score: float


class Tuning:
    def __init__(
        self,
        spec: RunSpec,
        options: TuningOptions,
        callbacks: Sequence[Any],
        has_seed: bool,
        overridden: list[str],
    ) -> None:
        """Only checks. Without `has_seed`, the spec's is a random one, and an existing study's replaces it."""
        if options.trial_id is not None or spec.options.uuid:
            raise InputError("--trial-id and --uuid are for one run, not for tuning.")
        self._base, start = with_warm_start(spec)
        self._options, self._callbacks, self._resources = options, callbacks, _resources(options)
        total = spec.settings.run.n_timesteps
        self._evaluations = options.n_evaluations or max(
            total // _STEPS_AN_EVALUATION, _FEWEST_EVALUATIONS
        )
        self._period = max(total // self._evaluations, 1)
        self._space, self._place = (
            search_space(self._base, options.search_space),
            StudyPlace.of(spec, options),
        )
        check_resources(self._resources, spec.options.device)
        check_before_starting(on_the_cpu(self._evaluated(self._base)), callbacks)
        self._overridden = overridden
        self._has_seed, self._start, self._mishaps = has_seed, start, Counter[int]()

    def _open(self) -> None:
        trial_run = on_the_cpu(self._base)
        # What would fail in every trial should fail before there is a study.
        with training_pool(trial_run, trains=False) as pool:
            build_loop(trial_run, pool, self._start, trains=False)
        self._objects = objects_of(self._base, self._callbacks)
        self._place.folder.mkdir(parents=True, exist_ok=True)
        self._lock, self._owned, self._begun = (
            FileLock(self._place.folder / ".lock"),
            dict[int, FileLock](),
            0,
        )
        with self._lock:
            self._study = self._place.open(create=True)
            self._seeds = self._join()

    def run(self, stop_request: StopRequest) -> Tuned | None:
        """None if a signal came before any trial had finished."""
        self._open()
        self._say(f"Tuning {self._base.algo} on {self._base.recipe().name} in {self._place.folder}")
        try:
            for number, result in carry_out(self._next_job, self._resources, stop_request):
                self._conclude(number, result)
        finally:
            for owner in self._owned.values():
                owner.release()
        with self._lock:
            tuned = self._write_results()
        if tuned is None and not stop_request():
            errors = [
                trial.user_attrs["error"]
                for trial in self._study.trials
                if "error" in trial.user_attrs
            ]
            raise RunError(f"No trial has finished. {' '.join(errors[-1:])}")
        if tuned is not None and not self._options.no_optim_plots:
            from touchline.studies.report.page import write_report

            write_report(
                [tuned.path], tuned.path / "report.html", f"Tuning {self._place.name}", "png"
            )
        return tuned

    def _join(self) -> list[int]:
        """Scores are comparable only if all trials had the same task. Returns the seeds."""
        spec, known = self._base, facts_of(self._study)
        first = known["seeds"][0] if known and not self._has_seed else spec.options.seed
        facts: dict[str, Any] = {
            key: value for key, value in spec.identity().items() if key != "seed"
        } | {
            "format_version": FORMAT_VERSION,
            "seeds": [(first + index) % 2**32 for index in range(self._options.n_seeds)],
            "n_evaluations": self._evaluations,
            "search_space": {key: dimension.to_data() for key, dimension in self._space.items()},
            "settings": spec.settings.to_data(),
        }
        if known is None:
            self._study.set_user_attr(OVERRIDDEN, self._overridden)
            self._study.set_user_attr(
                FACTS, facts | {"name": spec.options.name, NOTE: self._objects}
            )
            return facts["seeds"]
        stored = Entry(known["settings"], "the study", spec.algo)
        then = resolve(spec.algo, stored, {}).to_data() if known["algo"] == spec.algo else {}
        began = {key: known.get(key) for key in facts} | {"settings": None}
        changed = differing(began, facts | {"settings": None}) + differing(then, facts["settings"])
        found = [changes(changed[:6], known | then, facts | facts["settings"])] if changed else []
        now = Identity.from_data(facts, facts["settings"], spec.options.name, self._objects)
        if found := found + identity_changes(known, now, self._place.name):
            raise InputError(
                f"The study '{self._place.name}' began otherwise: {'; '.join(found)}. "
                "Go on as it began, or begin another with --study-name."
            )
        if NOTE not in known and "use_rms_prop" in self._space:
            logging.getLogger("touchline").warning(
                "Trials that Touchline 0.1.0 added to this study kept the starting optimiser, whatever "
                "their use_rms_prop. To compare optimisers, begin another with --study-name."
            )
        return facts["seeds"]

    def _next_job(self) -> tuple[int, Job] | None:
        with self._lock:
            while (trial := self._take_over() or self._ask()) is not None:
                self._begun += 1
                try:
                    return trial.number, self._job_for(trial)
                except InputError as error:  # values that are each valid, but not together
                    self._conclude(trial.number, Result("failed", str(error)))
        return None

    def _take_over(self) -> optuna.Trial | None:
        for trial in self._study.get_trials(deepcopy=False, states=[TrialState.RUNNING]):
            if trial.number not in self._owned and self._folder(trial.number).exists():
                with suppress(Timeout):
                    self._own(trial.number)
                    return live_trial(self._study, trial.number)
        return None

    def _ask(self) -> optuna.Trial | None:
        options, number = self._options, len(self._study.get_trials(deepcopy=False))
        if (
            number >= options.max_total_trials
            if options.max_total_trials
            else self._begun >= options.n_trials
        ):
            return None
        if any(self._folder(number).rglob(RECORD)):
            raise InputError(
                f"{self._folder(number)} is another study's. Give another --optimization-log-path."
            )
        self._folder(number).mkdir(
            parents=True, exist_ok=True
        )  # first, so that after a kill the trial is taken over
        # Seeded for each trial, so that a study which goes on does not draw its first values again.
        self._study.sampler = make_sampler(options, seeds.derive(self._seeds[0], "trial", number))
        trial = self._study.ask()
        if (
            trial.number != number
        ):  # a machine that shares the storage, but not the folder, came in between
            with suppress(OSError):  # only while it is empty
                self._folder(number).rmdir()
        self._own(trial.number)
        return trial

    def _job_for(self, trial: optuna.Trial) -> Job:
        is_baseline = trial.number == 0
        values = (
            {}
            if is_baseline
            else {key: each.suggest(trial, key) for key, each in self._space.items()}
        )
        spec = self._base.with_values(values, f"trial {trial.number}")
        searched = {key.partition(".")[0] for key in self._space}
        trial.set_user_attr(
            "settings", {k: v for k, v in spec.settings.to_data().items() if k in searched}
        )
        given: dict[str, Any] = {"policy_kwargs": {}, **spec.settings.given}
        trial.set_user_attr(GIVEN, {key: value for key, value in given.items() if key in searched})
        runs = []
        for seed, folder in self._run_folders(trial.number).items():
            if not (folder / RECORD).exists():
                claim(self._evaluated(spec).with_options(seed=seed), folder, self._objects)
            runs.append(RunJob(folder, spec, self._callbacks, self._options.ray is not None))
        pruner = (
            optuna.pruners.NopPruner()
            if is_baseline
            else make_pruner(self._options, self._evaluations)
        )
        return TrialJob(self._place, trial.number, pruner, runs, self._period, self._evaluations)

    def _conclude(self, number: int, result: Result) -> None:
        if result.status not in _STATES:
            return  # it stays running, for the next process to take over
        if result.cause == "the disk":
            raise RunError(
                f"Trial {number}: {result.error}\nThe study can go on once that is mended."
            )
        self._mishaps[number] += result.cause == "its process"
        if result.cause == "its process" and self._mishaps[number] < _MOST_MISHAPS:
            self._say(f"Trial {number} will be resumed: {result.error}")
            self._owned.pop(number).release()
            self._begun -= 1
            return
        with self._lock:
            if result.error:
                live_trial(self._study, number).set_user_attr("error", result.error)
            self._study.tell(number, result.score, _STATES[result.status])
            for folder in (
                () if self._base.options.save_freq else self._run_folders(number).values()
            ):
                # A run that failed on the way has no model, so its checkpoints are all that is left of it.
                if result.status != "failed" or not any(checkpoints_in(folder)):
                    shutil.rmtree(folder / CHECKPOINTS, ignore_errors=True)
            self._owned.pop(number).release()
            tuned = self._write_results()
        outcome = result.status if result.score is None else f"score {result.score:.2f}"
        best = f" (best: trial {tuned.trial}, {tuned.score:.2f})" if tuned else ""
        self._say(
            f"Trial {number}{', the starting settings' * (number == 0)}: {outcome}{best} {result.error}".rstrip()
        )

    def _write_results(self) -> Tuned | None:
        trials, folder = self._study.get_trials(deepcopy=False), self._place.folder
        tried = [
            Tried(
                t.number,
                t.state.name.lower(),
                t.value,
                t.params if t.number else self._first_values(),
            )
            for t in trials
        ]
        history = History(
            self._base.algo, self._base.recipe().name, self._place.name, len(self._seeds), tried
        )
        history.write(folder)
        if (best := history.best) is None or best.score is None:
            return None
        noted = trials[best.number].user_attrs
        settings = self._base.with_settings(
            noted.get(GIVEN, noted["settings"]), "the study"
        ).settings
        text = f"# Trial {best.number}, with a score of {best.score:.6g}\n{settings.to_yaml(history.env)}"
        write_whole(folder / "best.yml", text.encode())
        return Tuned(folder, folder / "best.yml", best.number, best.score)

    def _first_values(self) -> dict[str, Any]:
        def part(holder: Any, name: str) -> Any:
            return holder.get(name) if isinstance(holder, dict) else None

        values = {
            key: reduce(part, key.split("."), self._base.settings.to_data()) for key in self._space
        }
        return {
            key: json.dumps(v) if isinstance(v, dict | list) else v
            for key, v in values.items()
            if v is not None
        }

    def _evaluated(self, spec: RunSpec) -> RunSpec:
        return spec.with_settings({"eval_freq": self._period}, "--n-evaluations")

    def _folder(self, number: int) -> Path:
        return (
            self._options.optimization_log_path or self._place.folder
        ).resolve() / f"trial_{number}"

    def _run_folders(self, number: int) -> dict[int, Path]:
        return {
            seed: self._folder(number) / (f"seed_{seed}" if len(self._seeds) > 1 else "")
            for seed in self._seeds
        }

    def _own(self, number: int) -> None:
        owner = FileLock(self._folder(number) / OWNER)
        owner.acquire(timeout=0)
        self._owned[number] = owner

    def _say(self, line: str) -> None:
        if self._base.options.shows_progress:
            print(line, flush=True)


def _resources(options: TuningOptions) -> Resources:
    """On one machine the trials share all cores, and as in the Zoo there is one at a time unless asked."""
    if options.ray is not None or options.n_jobs == AS_MANY_AS_FIT:
        return options
    jobs = options.n_jobs or 1
    return options.model_copy(
        update={
            "n_jobs": jobs,
            "cpus_per_run": options.cpus_per_run or max(usable_cores() // jobs, 1),
        }
    )
