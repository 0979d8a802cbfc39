"""The front door: from names and settings to a run."""

import os
import signal
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from touchline.algorithms import find_algorithm
from touchline.envs.array_pool import count_workers
from touchline.envs.pool import Pool
from touchline.envs.recipe import EnvFactory, EnvRecipe
from touchline.envs.registry import find_family, find_source
from touchline.errors import InputError, did_you_mean
from touchline.experiment import seeds
from touchline.experiment.model import Model
from touchline.experiment.monitored_pool import MonitoredPool
from touchline.experiment.options import RunOptions
from touchline.experiment.training import Training
from touchline.learning.hardware import choose_device
from touchline.references import import_object
from touchline.settings.entries import find_entry
from touchline.settings.faults import describe, faults_in
from touchline.settings.resolve import ResolvedSettings, resolve, setting_names

# Settings that have a flag of their own, and so an argument here.
_SHORTCUTS = ("n_timesteps", "env_kwargs", "eval_env_kwargs", "eval_freq", "eval_episodes", "n_eval_envs")


@dataclass(frozen=True)
class Run:
    """A run that has ended: its folder, its final model, and the content of its `summary.json`."""

    path: Path
    model: Model
    summary: dict[str, Any]


class ExperimentManager:
    """Carries out one run, a stage at a time. The options are the flags of `touchline train`: see `docs/python.md`."""

    def __init__(
        self,
        algo: str,
        env: str | EnvFactory,
        *,
        conf_file: str | os.PathLike[str] | None = None,
        preset: str | None = None,
        hyperparams: dict[str, Any] | None = None,
        **options: Any,
    ) -> None:
        find_algorithm(algo)
        if not (isinstance(env, str) or callable(env)):
            raise InputError(f"env must be an id, or a function that makes a new env each time, not {env!r}.")
        options = {key: value for key, value in options.items() if value is not None}
        self._algo = algo
        self._env = env
        self._conf_file = None if conf_file is None else Path(conf_file)
        self._preset = preset
        self._overrides = (hyperparams or {}) | {key: options.pop(key) for key in _SHORTCUTS if key in options}
        self._options = _validated(options)
        self._settings: ResolvedSettings | None = None
        self._training: Training | None = None

    @property
    def path(self) -> Path:
        """The run's folder, once `setup_experiment` has made it."""
        return self.training().path

    def read_hyperparameters(self) -> tuple[ResolvedSettings, dict[str, Any]]:
        """The validated settings, and the same as plain data. Neither the env nor its wrappers need be installed."""
        if self._settings is None:
            bare = EnvRecipe(self._env)
            env_id = self._env if isinstance(self._env, str) else bare.name
            entry = find_entry(self._algo, env_id, self._family(), self._conf_file, self._preset)
            settings = resolve(self._algo, entry, self._overrides)
            if self._options.save_replay_buffer and not settings.has_replay:
                raise InputError(f"{self._algo} has no replay buffer to save.")
            self._settings = settings
        return self._settings, self._settings.to_data()

    def create_envs(self, n_envs: int, eval_env: bool = False, no_log: bool = False) -> Pool:
        """A pool of the run's envs with their wrappers, for the caller to close. It gives single, raw frames.

        `eval_env` gives evaluation's arguments and seeds. Once the run has a folder, episodes are logged in
        a numbered folder inside it, unless `no_log` or `eval_env`.
        """
        options, recipe = self._options, self._recipe(eval_env)
        seed = seeds.for_evaluation(options.seed) if eval_env else options.seed
        arguments: dict[str, Any] = {"seed": seed, "vec_env": options.vec_env, "workers": options.workers}
        if no_log or eval_env or self._training is None:
            return Pool(recipe, n_envs, **arguments)
        return MonitoredPool(self.path, recipe, n_envs, **arguments)

    def setup_experiment(self) -> Model:
        """Start the envs, build the model and make the run's folder."""
        if self._training is not None:
            raise InputError("This manager has set up its run already. Make a new one for another run.")
        recipe, eval_recipe = self._recipe(), self._recipe(eval_env=True)
        self._training = Training(self._algo, recipe, eval_recipe, self.read_hyperparameters()[0], self._options)
        return self._training.model

    def learn(self, model: Model) -> None:
        """Train. After Ctrl-C or SIGTERM it returns early, so that the model can still be saved."""
        self.training(model).run()

    def save_trained_model(self, model: Model) -> Path:
        return self.training(model).save_model()

    def close(self) -> None:
        """Close the envs of a run that was set up but not trained. `learn` closes them itself."""
        if self._training is not None:
            self._training.close()

    # The rest is internal.

    def dry_run(self) -> str:
        """The settings as a file, after all the checks that need no running env."""
        recipe = self._recipe()
        settings, options = self.read_hyperparameters()[0], self._options
        recipe.factory()
        count_workers(recipe, settings.run.n_envs, options.vec_env, options.workers)
        choose_device(options.device)
        if encoder := settings.policy.policy_kwargs.own_encoder:
            import_object(encoder)
        return f"# From {' '.join(settings.origin.split())}\n{settings.to_yaml(recipe.name)}"

    def training(self, model: Model | None = None) -> Training:
        if self._training is None or model not in (None, self._training.model):
            raise InputError("Call this manager's setup_experiment() first, and pass on the model that it returns.")
        return self._training

    def _family(self) -> str | None:
        try:
            return find_family(self._env, self._options.gym_packages) if isinstance(self._env, str) else None
        except InputError:
            return None  # reported when the env is made

    def _recipe(self, eval_env: bool = False) -> EnvRecipe:
        if isinstance(self._env, str):
            find_source(self._env, self._options.gym_packages)  # a misspelt id is the likelier fault, so it comes first
        run = self.read_hyperparameters()[0].run
        kwargs = run.eval_env_kwargs if eval_env and run.eval_env_kwargs is not None else run.env_kwargs
        return EnvRecipe(self._env, kwargs, run.wrappers, self._options.gym_packages)


def train(algo: str, env: str | EnvFactory, **options: Any) -> Run:
    """Set up a run, train, and save the model. Takes `ExperimentManager`'s options, and any setting by its name.

    After Ctrl-C or SIGTERM it saves the model, and then lets the signal take its course.
    """
    known = {"conf_file", "preset", "hyperparams", *_SHORTCUTS, *RunOptions.model_fields}
    settings = {key: options.pop(key) for key in list(options) if key not in known}
    for key in settings.keys() - set(setting_names(algo)):
        if hint := did_you_mean(key, [*known, *setting_names(algo)]):
            raise InputError(f"There is no option or setting '{key}'.{hint}")
    options["hyperparams"] = (options.get("hyperparams") or {}) | settings
    manager = ExperimentManager(algo, env, **options)
    model = manager.setup_experiment()
    manager.learn(model)
    manager.save_trained_model(model)
    training = manager.training()
    if training.stop_request.signal is not None:
        signal.raise_signal(training.stop_request.signal)
    return Run(training.path, model, training.summary())


def _validated(options: dict[str, Any]) -> RunOptions:
    try:
        return RunOptions.model_validate(options)
    except ValidationError as error:
        raise InputError("\n".join(map(describe, faults_in(error, RunOptions)))) from None
