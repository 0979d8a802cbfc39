"""One training run: its envs, model and loop, the observers around them, and its folder."""

import json
import logging
import platform
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch

from touchline import __version__
from touchline.algorithms import find_algorithm
from touchline.algorithms.protocol import Algorithm, Plan
from touchline.envs.array_pool import ArrayPool, count_workers
from touchline.envs.recipe import EnvRecipe
from touchline.envs.seeding import seed_globals
from touchline.envs.slices import MakeEnv
from touchline.envs.time_limits import with_backstop, with_time_limit
from touchline.errors import InputError
from touchline.experiment import model_file, seeds
from touchline.experiment.display import Display
from touchline.experiment.evaluation import Evaluation
from touchline.experiment.evaluator import Evaluator
from touchline.experiment.files import write_whole
from touchline.experiment.logs import MonitorFiles, Statistics, TensorBoardFile
from touchline.experiment.loop import Loop, Observer
from touchline.experiment.model import Model
from touchline.experiment.options import RunOptions
from touchline.experiment.run_folder import FORMAT_VERSION, create_numbered, folder_name
from touchline.experiment.signals import StopRequest
from touchline.experiment.state_file import save_state
from touchline.learning.actor_critic import ActorCriticSettings
from touchline.learning.feed import Feed
from touchline.learning.hardware import choose_device, choose_threads, keep_freed_memory, using_threads
from touchline.learning.policy import Policy
from touchline.learning.updater import Updater
from touchline.settings.resolve import ResolvedSettings

logger = logging.getLogger("touchline")


class Training:
    """Everything is built and checked before the run's folder is made, so bad input leaves nothing behind."""

    def __init__(
        self, algo: str, recipe: EnvRecipe, eval_recipe: EnvRecipe, settings: ResolvedSettings, options: RunOptions
    ) -> None:
        self.settings = settings
        self.options = options
        self.status = "ready"
        self.stop_request = StopRequest()
        self._seconds = 0.0
        self._evaluator: Evaluator | None = None
        run, seed = settings.run, options.seed
        with ExitStack() as resources:
            seed_globals(seed)
            make_env = with_time_limit(recipe.factory(), run.training_time_limit)
            pool = resources.enter_context(self._pool(recipe, make_env, run.n_envs, seed, learning=True))
            if pool.has("obs_rms"):
                raise InputError(
                    "The env normalises its own observations, with statistics that a model cannot keep. "
                    "Remove NormalizeObservation, and set normalize: true."
                )
            self.loop = self._build_loop(algo, recipe, pool)
            self.model = self.loop.model
            eval_pool = resources.enter_context(self._eval_pool(eval_recipe)) if run.eval_freq > 0 else None
            if eval_pool is not None:
                self.model.require_fit(eval_pool.layout)
            self.threads = options.num_threads or max(
                choose_threads(self.model.policies[name].operations, algorithm.batch_size)
                for name, algorithm in self.loop.algorithms.items()
            )

            name, curves_root = folder_name(recipe.name), options.tensorboard_log
            self._curves = None if curves_root is None else create_numbered(curves_root / name, algo.upper())
            self.path = create_numbered(options.log_folder / algo, name, options.uuid)
            write_whole(self.path / "config.yml", settings.to_yaml(recipe.name).encode())
            if eval_pool is not None:
                self._evaluator = Evaluator(self.model, eval_pool, run, self.path, seed, self.stop_request)
            self._write_summary()
            self._resources = resources.pop_all()

    def run(self) -> None:
        """Train to the end, or until a signal comes. Either way the envs are closed after it."""
        if self.status != "ready":
            raise InputError(f"This run has already been trained (it is {self.status}).")
        self._set_status("running")
        keep_freed_memory()
        if self.options.verbose > 0:
            print(self._opening_line(), flush=True)
        statistics = Statistics(
            self.settings.run.stats_window_size, self.options.log_interval, self.settings.has_replay
        )
        status = "failed"
        try:
            with (
                self._resources,
                using_threads(self.threads),
                self._observers(statistics) as observers,
                self.stop_request.listening(),
            ):
                for progress in self.loop:
                    for observer in observers:
                        observer.update(progress)
                    if self.stop_request():
                        break
            if self.loop.finished and self.settings.has_replay and not self._updaters()[0].count:
                logger.warning("This run ended before its first update, so it learned nothing. See learning_starts.")
            status = "finished" if self.loop.finished else "interrupted"
        except KeyboardInterrupt:
            status = "interrupted"
            raise
        finally:
            self._seconds = statistics.seconds
            self._set_status(status)

    def save_model(self) -> Path:
        path = self.path / model_file.FINAL_MODEL
        try:
            model_file.save(self.model, path)
            if self.options.save_replay_buffer:
                (algorithm,) = self.loop.algorithms.values()
                save_state(algorithm.replay.state_dict(), self.path / "replay_buffer.safetensors")  # type: ignore[attr-defined]
        except Exception:
            self._set_status("failed")
            raise
        return path

    def close(self) -> None:
        self._resources.close()

    def last_evaluation(self) -> tuple[int, Evaluation] | None:
        """With the step at which it was made."""
        return next(reversed(self._evaluator.history.items()), None) if self._evaluator else None

    def summary(self) -> dict[str, Any]:
        last = self.last_evaluation()
        compiled = all(updater.compiled for updater in self._updaters())
        packages = {name: version(name) for name in ("torch", "numpy", "gymnasium", "ale-py")}
        return {
            "format_version": FORMAT_VERSION,
            "status": self.status,
            "algo": self.model.algo,
            "env": self.model.recipe().name,
            "steps": self.model.steps,
            "seed": self.options.seed,
            "wall_seconds": round(self._seconds, 3),
            "steps_per_second": round(self.model.steps / self._seconds, 1) if self._seconds else None,
            "last_evaluation": None if last is None else {"steps": last[0], **last[1].to_data()},
            "settings": self.settings.origin,
            "device": str(self._device),
            "threads": self.threads,
            "workers": self.loop.pool.workers,
            "mode": "compiled" if compiled else "eager",
            "action_masks": any(group.masked for group in self.loop.pool.layout.groups.values()),
            "versions": {"touchline": __version__, "python": platform.python_version(), **packages},
        }

    def _updaters(self) -> list[Updater]:
        return [updater for algorithm in self.loop.algorithms.values() for updater in algorithm.updaters]

    def _opening_line(self) -> str:
        facts = self.summary()
        masks = ", with the env's action masks" if facts["action_masks"] else ""
        groups = (f"{name} ({len(policy.group.agents)})" for name, policy in self.model.policies.items())
        teams = f"\npolicies (and their agents): {', '.join(groups)}" if self.model.agents else ""
        return (
            f"Training {facts['algo']} on {facts['env']} into {self.path}, with {facts['settings']}\n"
            f"seed {facts['seed']}, envs {self.loop.pool.n_envs}, workers {facts['workers']}, "
            f"threads {self.threads}, {facts['device']}, {facts['mode']}{masks}{teams}"
        )

    def _pool(self, recipe: EnvRecipe, make_env: MakeEnv, n_envs: int, seed: int, learning: bool) -> ArrayPool:
        workers = count_workers(recipe, n_envs, self.options.vec_env, self.options.workers)
        return ArrayPool(
            make_env, n_envs, seed, workers, self.settings.policy.needs(self.settings.run.action_masks, learning)
        )

    def _eval_pool(self, recipe: EnvRecipe) -> ArrayPool:
        run, seed = self.settings.run, seeds.for_evaluation(self.options.seed)
        with seeds.borrowing_globals(seed):
            make_env = with_backstop(recipe.factory())
            return self._pool(recipe, make_env, min(run.n_eval_envs, run.eval_episodes), seed, learning=False)

    def _build_loop(self, algo: str, recipe: EnvRecipe, pool: ArrayPool) -> Loop:
        run, seed = self.settings.run, self.options.seed
        self._device = choose_device(self.options.device)
        torch.manual_seed(seeds.derive(seed, "weights"))
        layout, variant = pool.layout, find_algorithm(algo)
        if layout.is_team and not isinstance(self.settings.policy, ActorCriticSettings):
            raise InputError(f"{algo} trains one agent, and this env has a team. Use mappo, rmappo or ippo.")
        with using_threads(1):  # orthogonal weights would otherwise depend on the machine's cores
            policies = {
                name: Policy(group, self.settings.policy, self._device, layout.state_space)
                for name, group in layout.groups.items()
            }
        compute_reward = partial(pool.call_first, "compute_reward") if pool.has("compute_reward") else None

        def build(name: str, feed: Feed) -> Algorithm:
            own_seed = seeds.derive(seed, "algorithm", name)
            plan = Plan(run.n_timesteps, run.n_envs, own_seed, self.options.compile, compute_reward)
            return variant.build(self.settings.algorithm, policies[name], feed, plan)

        return Loop(pool, Model(algo, policies, lambda: recipe, seed, layout.is_team), build, run.n_timesteps)

    @contextmanager
    def _observers(self, statistics: Statistics) -> Iterator[list[Observer]]:
        """In the order in which they see each step: those that add figures before those that show them."""
        options, name, run = self.options, self.model.recipe().name, self.settings.run
        observers: list[Observer] = [statistics, MonitorFiles(self.path, name, run.n_envs)]
        observers += [self._evaluator] if self._evaluator else []
        observers += [TensorBoardFile(self._curves or self.path)]
        observers += [Display(statistics, run.n_timesteps, options.progress)] if options.shows_progress else []
        with ExitStack() as stack:
            for observer in observers:
                stack.callback(observer.close)
            yield observers

    def _set_status(self, status: str) -> None:
        self.status = status
        self._write_summary()

    def _write_summary(self) -> None:
        write_whole(self.path / "summary.json", (json.dumps(self.summary(), indent=2) + "\n").encode())
