"""One training run, new or resumed: its loop, the observers around it, and its folder."""

import logging
import time
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from touchline.errors import InputError, RunError
from touchline.experiment import model_file
from touchline.experiment.assembly import build_loop, evaluation_pool, training_pool
from touchline.experiment.callback_list import CallbackList, RunHandle
from touchline.experiment.checkpoints import Checkpoints
from touchline.experiment.evaluation import Evaluation
from touchline.experiment.evaluator import Evaluator
from touchline.experiment.files import write_json
from touchline.experiment.loop import Progress
from touchline.experiment.observers import Observers
from touchline.experiment.platform_facts import differences, platform_facts, versions
from touchline.experiment.run_folder import FORMAT_VERSION, RunFolder, create_for
from touchline.experiment.signals import StopRequest
from touchline.experiment.spec import RunSpec, read_record, write_record
from touchline.experiment.state_file import save_state
from touchline.experiment.warm_start import WarmStart
from touchline.learning.hardware import choose_device, choose_threads, keep_freed_memory, using_threads
from touchline.learning.native import find_compiler
from touchline.references import module_of, require_extra
from touchline.settings.clashes import idle_settings
from touchline.settings.faults import describe

logger = logging.getLogger("touchline")


def with_warm_start(spec: RunSpec) -> tuple[RunSpec, WarmStart | None]:
    """The model that the run starts from, if any, and the spec as it follows that."""
    options, env = spec.options, spec.env if isinstance(spec.env, str) else None
    if options.trained_agent is None:
        return spec, None
    # Whatever this run imports anyway, the model may import too.
    encoder = spec.settings.policy.policy_kwargs.own_encoder
    trust = [*options.trust, *options.gym_packages, *spec.recipe().modules, *([module_of(encoder)] if encoder else [])]
    start = WarmStart(options.trained_agent, trust, env)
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
    """

    def __init__(
        self,
        spec: RunSpec,
        callbacks: Sequence[Any] = (),
        folder: RunFolder | None = None,
        saved: dict[str, Any] | None = None,
        stop_request: StopRequest | None = None,
    ) -> None:
        self.status, self.stop_request = "ready", stop_request or StopRequest()
        self._saved, self._seconds = saved, 0.0
        self._pending: Progress | None = None  # a step that has been taken, and not yet observed
        self._evaluator: Evaluator | None = None
        with ExitStack() as resources:
            self._callbacks = check_before_starting(spec, callbacks)
            spec, start = (spec, None) if saved else with_warm_start(spec)
            for fault in idle_settings(spec.settings.policy, spec.settings.algorithm):
                logger.warning("%s.", describe(fault))
            self.loop = build_loop(spec, resources.enter_context(training_pool(spec)), start)
            self.model = self.loop.model
            eval_pool = resources.enter_context(evaluation_pool(spec)) if spec.settings.run.eval_freq > 0 else None
            if eval_pool is not None:
                self.model.require_fit(eval_pool.layout)
            self.spec = self._with_choices_made(spec)

            self._notes = first_notes(self.spec) if folder is None else read_record(folder.path)["notes"]
            self._folder = resources.enter_context(folder or RunFolder(create_for(self.spec)))
            self.path = self._folder.path
            self._checkpoints = Checkpoints(self.path, self.loop.replay.store if self.loop.replay else None)
            if eval_pool is not None:
                run, seed = spec.settings.run, spec.options.seed
                self._evaluator = Evaluator(self.model, eval_pool, run, self.path, seed, self.stop_request)
            if saved is None:
                write_record(self.spec, self.path, self._notes)
                self._write_summary()
            self._resources = resources.pop_all()

    def run(self) -> None:
        """Train to the end, or until a signal comes, and save. Either way the envs are closed after it."""
        if self.status != "ready":
            raise InputError(f"This run has already been trained (it is {self.status}).")
        keep_freed_memory()
        with self._resources, using_threads(self.spec.options.num_threads or 1), self.stop_request.listening():
            self.status = "running"
            try:
                with Observers(self.spec, self.path, self._notes, self._evaluator, self._callbacks) as self._observers:
                    self._begin()
                    self._train()
                    self._end()
            except BaseException as error:
                if self.status == "running":
                    self.status = "interrupted" if isinstance(error, KeyboardInterrupt) else "failed"
                    with suppress(OSError):  # the first error says more
                        if self._saved is None:  # a resume that was refused leaves the run as it was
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
            "algo": self.model.algo,
            "env": self.model.recipe().name,
            "steps": self.model.steps,
            "seed": options.seed,
            "wall_seconds": round(self._seconds, 3),
            "steps_per_second": round(self.model.steps / self._seconds, 1) if self._seconds else None,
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
            spec.share_of_cores(choose_threads(self.model.policies[name].operations, algorithm.batch_size))
            for name, algorithm in self.loop.algorithms.items()
        )
        workers = {"workers": self.loop.pool.workers} if self.loop.pool.workers else {"vec_env": "dummy"}
        return spec.with_options(num_threads=threads, device=str(choose_device(spec.options.device)), **workers)

    def _begin(self) -> None:
        save_model = partial(model_file.save, self.model)
        pool = self.loop.pool
        self._callbacks.start(RunHandle(self.path, self.model, pool.n_envs, save_model, self._save_replay, pool.call))
        if (saved := self._saved) is not None:
            self._restore(saved)
        self._saved = None
        self._observers.open(self.model.steps)
        if self.spec.options.verbose > 0:
            print(self._opening_line(), flush=True)
        if saved is None:
            self._checkpoint()  # at once, which also shows early whether the state can be saved
        else:
            self._write_summary()

    def _train(self) -> None:
        steps, options = iter(self.loop), self.spec.options
        period, due = self._kept_every(), time.monotonic() + options.checkpoint_seconds
        while progress := self._pending or next(steps, None):
            self._pending = progress
            if self._evaluator is not None and not self._evaluator.prepare(progress):
                return
            self._pending = None
            self._observers.update(progress)
            if self._callbacks.stopped_by and not self.loop.finished:
                self.loop.finished = True
                self._pending = Progress(progress.steps, [], is_last=True)  # for the last evaluation
            if self.stop_request():
                return
            if (period and progress.steps % period == 0) or time.monotonic() >= due:
                self._checkpoint()
                due = time.monotonic() + options.checkpoint_seconds

    def _end(self) -> None:
        is_finished = self.loop.finished and self._pending is None
        if is_finished and self.loop.replay is not None and not self.loop.updaters[0].count:
            logger.warning("This run ended before its first update, so it learned nothing. See learning_starts.")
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
            "platform": self._platform(),
        }
        keep = bool(steps and period and steps % period == 0)
        self._checkpoints.write(state, model_file.contents(self.model), steps, keep)
        self._seconds = self._observers.statistics.seconds
        self._write_summary()

    def _restore(self, saved: dict[str, Any]) -> None:
        reasons = differences(saved["platform"], self._platform())
        try:
            if lost := self.loop.load_state_dict(saved["loop"]):
                reasons.append(f"envs {lost} did not return to their saved state, so their episodes are cut short")
            self._checkpoints.continue_from(saved)
        except (LookupError, ValueError, RuntimeError) as error:
            if isinstance(error, RunError):
                raise
            raise InputError(f"The checkpoint does not fit the env or network as they are now: {error!r}") from error
        if self.loop.is_compiled and self.spec.options.device == "cpu" and find_compiler() is None:
            reasons.append("the update was compiled, and now there is no compiler")
        if (names := saved["observers"]["callbacks"]["names"]) != self._callbacks.names:
            reasons.append(f"the callbacks were {names} and are {self._callbacks.names}")
        self._observers.load_state_dict(saved["observers"])
        self._pending = saved["pending"] and Progress.from_data(saved["pending"])
        self._seconds = self._observers.statistics.seconds
        if self.loop.n_timesteps > max(saved["n_timesteps"], self.model.steps):
            self.loop.finished, self._callbacks.stopped_by = False, None
        if reasons:
            logger.warning("This resume is not exact: %s.", "; ".join(reasons))
        self._notes["resumes"].append({"steps": self.model.steps, "exact": not reasons, "reasons": reasons})
        device = read_record(self.path)["options"]["device"]  # a GPU that is missing today may be back next time
        write_record(self.spec.with_options(device=device), self.path, self._notes)

    def _platform(self) -> dict[str, str]:
        options = self.spec.options
        return platform_facts(choose_device(options.device), options.num_threads or 1, self.loop.pool.workers)

    def _save_replay(self, path: Path) -> None:
        if (replay := self.loop.replay) is not None:
            save_state({"store": replay.store.state_dict(), **replay.state_dict()}, Path(path))

    def _opening_line(self) -> str:
        facts = self.summary()
        masks = ", with the env's action masks" if facts["action_masks"] else ""
        groups = (f"{name} ({len(policy.group.agents)})" for name, policy in self.model.policies.items())
        teams = f"\npolicies (and their agents): {', '.join(groups)}" if self.model.agents else ""
        action = f"Resuming at {facts['steps']:,} steps:" if facts["resumes"] else "Training"
        return (
            f"{action} {facts['algo']} on {facts['env']} into {self.path}, with {facts['settings']}\n"
            f"seed {facts['seed']}, envs {self.loop.pool.n_envs}, workers {facts['workers']}, "
            f"threads {facts['threads']}, {facts['device']}, {facts['mode']}{masks}{teams}"
        )

    def _write_summary(self) -> None:
        write_json(self.path / "summary.json", self.summary())
