"""One training run, new or resumed: its loop, the observers around it, and its folder."""

import logging
import time
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from touchline.base.errors import InputError, RunError
from touchline.base.files import write_json
from touchline.base.references import module_of, require_extra
from touchline.base.streams import say
from touchline.envs.adapters.global_state import critic_sees, warn_of_unwrapped_state
from touchline.models import model_file
from touchline.models.evaluation import Evaluation
from touchline.parts.hardware import (
    choose_device,
    choose_threads,
    keep_freed_memory,
    using_device,
    using_threads,
)
from touchline.runs.assembly import build_loop, evaluation_pool, training_pool
from touchline.runs.identity.work import NOTE, objects_of
from touchline.runs.loop import Progress
from touchline.runs.observers.callback_list import CallbackList, RunHandle
from touchline.runs.observers.env_calls import EnvCalls
from touchline.runs.observers.group import Observers
from touchline.runs.observers.periodic_evaluation import Evaluator
from touchline.runs.signals import StopRequest
from touchline.runs.spec import RunSpec, write_record
from touchline.runs.storage.checkpoints import Checkpoints
from touchline.runs.storage.exactness import DriverWatch, changes_of_env, facts_of
from touchline.runs.storage.going_back import set_aside_what_came_later
from touchline.runs.storage.platform_facts import differences, versions
from touchline.runs.storage.record import read_notes
from touchline.runs.storage.run_folder import FORMAT_VERSION, RunFolder, create_for, read_summary
from touchline.runs.storage.set_aside import SetAside
from touchline.runs.storage.state_file import save_state
from touchline.runs.warm_start import WarmStart
from touchline.settings.faults import describe

logger = logging.getLogger("touchline")


def with_warm_start(spec: RunSpec) -> tuple[RunSpec, WarmStart | None]:
    """The model that the run starts from, if any, and the spec as it follows that."""
    options, env = spec.options, spec.env if isinstance(spec.env, str) else None
    if options.trained_agent is None:
        return spec, None
    # Whatever this run imports anyway, the model may import too.
    encoder = spec.settings.policy.policy_kwargs.own_encoder
    trust = [
        *options.trust,
        *options.gym_packages,
        *spec.recipe().modules,
        *([module_of(encoder)] if encoder else []),
    ]
    start = WarmStart(options.trained_agent, trust, env, spec.recipe())
    return replace(spec, settings=start.fitted(spec.algo, spec.settings)), start


def first_notes(spec: RunSpec) -> dict[str, Any]:
    return {"resumes": [], **Observers.prepare(spec)}


def check_before_starting(spec: RunSpec, callbacks: Sequence[Any] = ()) -> CallbackList:
    spec.check()
    if spec.options.track:
        require_extra("wandb", "wandb")
    return CallbackList(spec.settings.run, callbacks)


class Training:
    """Everything is built and checked before a new run's folder is made, so bad input leaves nothing behind.

    Given a `folder`, which it then owns, it goes on from the checkpoint `saved`, or without one from the start.
    A `missing_device` is one that the run could not have today. It stays in the record, as it may be back.
    """

    def __init__(
        self,
        spec: RunSpec,
        callbacks: Sequence[Any] = (),
        folder: RunFolder | None = None,
        saved: dict[str, Any] | None = None,
        stop_request: StopRequest | None = None,
        missing_device: str | None = None,
    ) -> None:
        self._missing_device = missing_device
        self._drivers: DriverWatch | None = None  # only a resumed run has one
        self.status, self.stop_request = "ready", stop_request or StopRequest()
        self._saved, self._seconds = saved, 0.0
        self._pending: Progress | None = None  # a step that has been taken, and not yet observed
        self._evaluator: Evaluator | None = None
        with ExitStack() as resources:
            self._callbacks = check_before_starting(spec, callbacks)
            spec, start = (spec, None) if saved else with_warm_start(spec)
            for fault in spec.settings.idle():
                logger.warning("%s.", describe(fault))
            self.loop = build_loop(spec, resources.enter_context(training_pool(spec)), start)
            warn_of_unwrapped_state(self.loop.pool.layout)
            self.model = self.loop.model
            eval_pool = (
                resources.enter_context(evaluation_pool(spec))
                if spec.settings.run.eval_freq > 0
                else None
            )
            if eval_pool is not None:
                self.model.require_fit(eval_pool.layout)
            self.spec = self._with_choices_made(spec)

            if folder is None:
                self._notes = first_notes(self.spec) | {NOTE: objects_of(self.spec, callbacks)}
            else:
                self._notes = read_notes(folder.path)
            self._folder = resources.enter_context(folder or RunFolder(create_for(self.spec)))
            self.path = self._folder.path
            self._aside = SetAside(self.path)
            self._env_calls = EnvCalls(self.loop.pool)
            self._checkpoints = Checkpoints(
                self.path, self.loop.replay.store if self.loop.replay else None
            )
            if eval_pool is not None:
                run, seed = spec.settings.run, spec.options.seed
                self._evaluator = Evaluator(
                    self.model, eval_pool, run, self.path, seed, self.stop_request
                )
            if saved is None:
                write_record(self.spec, self.path, self._notes)
                self._write_summary()
            self._resources = resources.pop_all()

    def run(self) -> None:
        """Train to the end, or until a signal comes, and save. Either way the envs are closed after it."""
        if self.status != "ready":
            raise InputError(f"This run has already been trained (it is {self.status}).")
        keep_freed_memory()
        options = self.spec.options
        with (
            self._resources,
            using_threads(options.num_threads or 1),
            using_device(choose_device(options.device)),
            self.stop_request.listening(),
        ):
            self.status = "running"
            try:
                with Observers(
                    self.spec, self.path, self._notes, self._evaluator, self._callbacks
                ) as self._observers:
                    self._begin()
                    self._train()
                    self._end()
            except BaseException as error:
                if self.status == "running":
                    self.status = (
                        "interrupted" if isinstance(error, KeyboardInterrupt) else "failed"
                    )
                    with suppress(OSError):  # the first error says more
                        if (
                            self._saved is None
                        ):  # a resume that was refused leaves the run as it was
                            self._write_summary()
                raise

    def save_model(self) -> Path:
        model_file.save(self.model, self.path / model_file.FINAL_MODEL)
        return self.path / model_file.FINAL_MODEL

    def close(self) -> None:
        self._resources.close()

    def last_evaluation(self) -> tuple[int, Evaluation] | None:
        """With the step at which it was made."""
        return next(reversed(self._evaluator.history.items()), None) if self._evaluator else None

    def summary(self) -> dict[str, Any]:
        last, options, pool = self.last_evaluation(), self.spec.options, self.loop.pool
        return {
            "format_version": FORMAT_VERSION,
            "status": self.status,
            "name": options.name,
            "algo": self.model.algo,
            "env": self.model.recipe().name,
            "steps": self.model.steps,
            "seed": options.seed,
            "wall_seconds": round(self._seconds, 3),
            "steps_per_second": round(self.model.steps / self._seconds, 1)
            if self._seconds
            else None,
            "last_evaluation": None if last is None else {"steps": last[0], **last[1].to_data()},
            "stopped_by": self._callbacks.stopped_by,
            "exact": all(resume["exact"] for resume in self._notes["resumes"]),
            "resumes": self._notes["resumes"],
            "worker_restarts": pool.restarts,
            "settings": self.spec.settings.origin,
            "policy": next(iter(self.model.policies.values())).settings.policy,
            "device": options.device,
            "threads": options.num_threads,
            "workers": pool.workers,
            "mode": "compiled" if self.loop.is_compiled else "eager",
            "action_masks": any(group.masked for group in pool.layout.groups.values()),
            "versions": versions(),
        }

    def _with_choices_made(self, spec: RunSpec) -> RunSpec:
        """So that a resumed run makes the same ones."""
        threads = spec.options.num_threads or max(
            spec.share_of_cores(choose_threads(self.model.policies[name].operations, batch_size))
            for name, batch_size in self.loop.algorithm.batch_sizes().items()
        )
        workers = (
            {"workers": self.loop.pool.workers} if self.loop.pool.workers else {"vec_env": "dummy"}
        )
        return spec.with_options(
            num_threads=threads, device=str(choose_device(spec.options.device)), **workers
        )

    def _begin(self) -> None:
        save_model = partial(model_file.save, self.model)
        n_envs, saved = self.loop.pool.n_envs, self._saved
        handle = RunHandle(
            self.path, self.model, n_envs, save_model, self._save_replay, self._env_calls
        )
        with self._env_calls.starting():
            self._callbacks.start(handle)
            if saved is not None:
                self._restore(saved)
        self._saved = None
        self._observers.open(self.model.steps, self._aside)
        if self.spec.options.verbose > 0:
            say(self._opening_line())
        if saved is None:
            self._checkpoint()  # at once, which also shows early whether the state can be saved
        else:
            self._write_summary()

    def _train(self) -> None:
        steps, options = iter(self.loop), self.spec.options
        period, due = self._kept_every(), time.monotonic() + options.checkpoint_seconds
        self._observers.statistics.begin()
        while progress := self._pending or next(steps, None):
            self._pending = progress
            if self._evaluator is not None and not self._evaluator.prepare(progress):
                return
            self._pending = None
            if progress.episodes:
                self._env_calls.see(progress.episodes)
            self._observers.update(progress)
            if self._drivers is not None:
                self._doubt(
                    self._env_calls.doubts + (self._drivers.changes() if progress.learned else [])
                )
            if self._callbacks.stopped_by and not self.loop.finished:
                self.loop.finished = True
                self._pending = Progress(
                    progress.steps, [], is_last=True
                )  # for the last evaluation
            if self.stop_request():
                return
            if (period and progress.steps % period == 0) or time.monotonic() >= due:
                self._checkpoint()
                due = time.monotonic() + options.checkpoint_seconds

    def _end(self) -> None:
        is_finished = self.loop.finished and self._pending is None
        if (
            is_finished
            and self.loop.replay is not None
            and not any(each.count for each in self.loop.updaters)
        ):
            logger.warning(
                "This run ended before its first update, so it learned nothing. See learning_starts."
            )
        self._checkpoint()
        self.save_model()
        if self.spec.options.save_replay_buffer:
            self._save_replay(self.path / model_file.REPLAY_BUFFER)
        self.status = "finished" if is_finished else "interrupted"
        self._write_summary()
        self._observers.finish(self.model if is_finished else None)

    def _kept_every(self) -> int | None:
        save_freq, n_envs = self.spec.options.save_freq, self.loop.pool.n_envs
        return save_freq and max(save_freq // n_envs, 1) * n_envs  # the Zoo's rounding

    def _checkpoint(self) -> None:
        steps, period = self.model.steps, self._kept_every()
        state = {
            "loop": self.loop.state_dict(),
            "observers": self._observers.state_dict(),
            "pending": self._pending and self._pending.to_data(),
            "n_timesteps": self.loop.n_timesteps,
            "platform": facts_of(self.spec, self.loop),
            "env_calls": self._env_calls.state_dict(),
        }
        if self._drivers is not None:  # taking the state has waited for any update in a thread
            self._doubt(self._drivers.changes())
        keep = bool(steps and period and steps % period == 0)
        self._checkpoints.write(state, model_file.contents(self.model), steps, keep)
        self._seconds = self._observers.statistics.seconds
        self._write_summary()

    def _restore(self, saved: dict[str, Any]) -> None:
        """Loads the state, and records the resume. No file changes until all of the state fits."""
        summary = read_summary(self.path)
        try:
            reasons = self._env_calls.repeat(saved.get("env_calls"), saved["loop"]["pool"]["envs"])
            if lost := self.loop.load_state_dict(saved["loop"]):
                reasons.append(
                    f"envs {lost} did not return to their saved state, so their episodes are cut short"
                )
            if names := self.loop.lost_attributes:
                reasons.append(f"the algorithm's {', '.join(names)} could not be restored")
            self._checkpoints.continue_from(saved)
        except (LookupError, ValueError, RuntimeError) as error:
            if isinstance(error, RunError):
                raise
            raise InputError(
                f"The checkpoint does not fit the env or network as they are now: {error!r}"
            ) from error
        reasons = differences(saved["platform"], facts_of(self.spec, self.loop)) + reasons
        if (
            self.spec.options.device != "cpu"
            and self.spec.settings.policy.policy_kwargs.own_encoder
        ):
            reasons.append("on a GPU, the kernels of your own encoder may not repeat")
        reasons += changes_of_env(self.spec, self._notes)
        self._drivers = DriverWatch(self.loop, summary)
        if (names := saved["observers"]["callbacks"]["names"]) != self._callbacks.names:
            reasons.append(f"the callbacks were {names} and are {self._callbacks.names}")
        self._observers.load_state_dict(saved["observers"])
        reasons += self._callbacks.forgotten + self._observers.losses()
        self._pending = saved["pending"] and Progress.from_data(saved["pending"])
        self._seconds = self._observers.statistics.seconds
        set_aside_what_came_later(self.path, saved, self._observers.curves.own_files(), self._aside)
        if self.loop.n_timesteps > max(saved["n_timesteps"], self.model.steps):
            if self.loop.finished:
                results = [self.path / model_file.FINAL_MODEL, self.path / "summary.json"]
                self._aside.keep(results, "The finished model")
            self.loop.finished, self._callbacks.stopped_by = False, None
        self._notes["resumes"].append({"steps": self.model.steps, "exact": True, "reasons": []})
        self._doubt(reasons)
        self._write_record()

    def _doubt(self, reasons: list[str]) -> None:
        """Records that this resume is not exact, if there is a reason that is new."""
        resume = self._notes["resumes"][-1]
        if new := [reason for reason in dict.fromkeys(reasons) if reason not in resume["reasons"]]:
            logger.warning("This resume is not exact: %s.", "; ".join(new))
            resume.update(exact=False, reasons=resume["reasons"] + new)
            self._write_record()

    def _write_record(self) -> None:
        device = self._missing_device or self.spec.options.device
        write_record(self.spec.with_options(device=device), self.path, self._notes)

    def _save_replay(self, path: Path) -> None:
        if (replay := self.loop.replay) is not None:
            save_state({"store": replay.store.state_dict(), **replay.state_dict()}, Path(path))

    def _opening_line(self) -> str:
        facts = self.summary()
        masks = ", with the env's action masks" if facts["action_masks"] else ""
        groups = (
            f"{name} ({len(policy.group.agents)})" for name, policy in self.model.policies.items()
        )
        teams = f"\npolicies (and their agents): {', '.join(groups)}" if self.model.agents else ""
        teams += (
            f"\nthe critic sees {critic_sees(self.loop.pool.layout)}" if self.model.agents else ""
        )
        action = f"Resuming at {facts['steps']:,} steps:" if facts["resumes"] else "Training"
        return (
            f"{action} {facts['algo']} on {facts['env']} into {self.path}, with {facts['settings']}\n"
            f"seed {facts['seed']}, envs {self.loop.pool.n_envs}, workers {facts['workers']}, "
            f"threads {facts['threads']}, {facts['device']}, {facts['mode']}{masks}{teams}"
        )

    def _write_summary(self) -> None:
        write_json(self.path / "summary.json", self.summary())
