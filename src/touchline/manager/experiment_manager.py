"""One run, a stage at a time, as the Zoo's class of this name has it."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from touchline.algorithms import admit
from touchline.base import seeds
from touchline.base.errors import InputError
from touchline.envs.families.protocol import Family
from touchline.envs.recipe import EnvFactory, EnvRecipe
from touchline.envs.registry import family_of, find_source
from touchline.manager.arguments import (
    checked_callbacks,
    options_and_settings,
    take_callback_objects,
    take_trained_model,
)
from touchline.runs.options import RunOptions, SettingsSource
from touchline.runs.ranks.checks import check_for_ranks
from touchline.runs.signals import StopRequest
from touchline.runs.spec import RunSpec
from touchline.settings import per_team
from touchline.settings.entries import find_entry
from touchline.settings.faults import validated
from touchline.settings.named_objects import as_list
from touchline.settings.resolve import ResolvedSettings, resolve
from touchline.settings.zoo import sb3_habits
from touchline.studies.options import TuningOptions

if TYPE_CHECKING:
    from touchline.envs.pool.gym_style import Pool
    from touchline.models.model import Model
    from touchline.runs.training import Training
    from touchline.studies.results import Tuned
    from touchline.studies.tuning.search import Tuning


class ExperimentManager:
    """Carries out one run, a stage at a time.

    `algo` is an algorithm's name, "module:Name" or a class. `env` and `eval_env` are ids, or
    functions that make an env. The other arguments are the flags of `touchline train`, and any
    setting by its name. `docs/reference.md` lists them.
    """

    def __init__(
        self,
        algo: str | type,
        env: str | EnvFactory,
        *misplaced: Any,
        conf_file: str | os.PathLike[str] | None = None,
        preset: str | None = None,
        hyperparams: dict[str, Any] | None = None,
        callbacks: Sequence[Any] = (),
        eval_env: str | EnvFactory | None = None,
        **options: Any,
    ) -> None:
        self._algo = sb3_habits.algorithm_name(algo)
        sb3_habits.check_env(env)
        if eval_env is not None:
            sb3_habits.check_env(eval_env, "eval_env")
        self._env = env
        self._eval_env = eval_env
        if misplaced:
            raise InputError(
                f"All but the algorithm and the env is given by name, {sb3_habits.CALL}."
            )
        if not isinstance(hyperparams, Mapping | None):
            raise InputError(
                f"hyperparams must be a dict, as in {{'gamma': 0.9}}, not {hyperparams!r}."
            )
        self._source = validated(SettingsSource, {"conf_file": conf_file, "preset": preset})

        options, settings = options_and_settings(self._algo, sb3_habits.respelt(options))
        self._overrides = {**(hyperparams or {}), **settings}
        objects = take_callback_objects(self._overrides)
        self.callbacks = checked_callbacks([*as_list(callbacks), *objects])
        sb3_habits.check_schedules(self._overrides)

        self._trained_model = take_trained_model(options)
        tuning = {key: options.pop(key) for key in TuningOptions.model_fields if key in options}
        self._tuning = validated(TuningOptions, tuning)
        self._options = RunOptions.checked(options)
        self._has_seed = self._options.seed == options.get("seed")
        self._settings: ResolvedSettings | None = None
        self._training: Training | None = None

    @property
    def path(self) -> Path:
        """The run's folder, once `setup_experiment` has made it."""
        return self.training().path

    def read_hyperparameters(self) -> tuple[ResolvedSettings, dict[str, Any]]:
        """Return the validated settings, and the same as plain data.

        Neither the env nor its wrappers need be installed.
        """
        if self._settings is None:
            self._settings = self._resolve()
        return self._settings, self._settings.to_data()

    def create_envs(self, n_envs: int, eval_env: bool = False, no_log: bool = False) -> "Pool":
        """Return a pool of the run's envs with their wrappers, for the caller to close.

        It gives single, raw frames. `eval_env` gives evaluation's env, arguments and seeds. Once
        the run has a folder, episodes are logged in a numbered folder inside it, unless `no_log`
        or `eval_env`.
        """
        spec = self.spec()
        options = spec.options
        recipe = spec.recipe(eval_env=True) if eval_env else spec.training_recipe()
        arguments: dict[str, Any] = {
            "seed": seeds.for_evaluation(options.seed) if eval_env else options.seed,
            "vec_env": options.vec_env,
            "workers": options.workers,
        }
        if no_log or eval_env or self._training is None:
            from touchline.envs.pool.gym_style import Pool

            return Pool(recipe, n_envs, **arguments)
        from touchline.runs.observers.monitored_pool import MonitoredPool

        return MonitoredPool(self.path, recipe, n_envs, **arguments)

    def setup_experiment(self) -> "Model | None":
        """Start the envs, build the model, make the run's folder, and return the model.

        For tuning it only checks, and returns None.
        """
        if self._tuning.optimize_hyperparameters:
            self._search()
            return None
        if self._training is not None:
            raise InputError(
                "This manager has set up its run already. Make a new one for another run."
            )
        self._tuning.require_unused()
        spec = self.spec()
        from touchline.runs.ranks.restarts import start

        self._training = start(spec, self.callbacks, self._has_seed)
        return self._training.model

    def learn(self, model: "Model") -> None:
        """Train, and save the model.

        After Ctrl-C or SIGTERM it returns early, with a checkpoint to resume from.
        """
        self.training(model).run()

    def hyperparameters_optimization(self) -> "Tuned":
        """Search for better settings, or go on with the search that the log folder holds."""
        stop_request = StopRequest()
        tuned = self.tune(stop_request)
        stop_request.pass_on()
        assert tuned is not None
        return tuned

    def save_trained_model(self, model: "Model") -> Path:
        """Write the model into the run's folder, and return its path."""
        return self.training(model).save_model()

    def close(self) -> None:
        """Close the envs of a run that was set up but not trained. `learn` closes them itself."""
        if self._training is not None:
            self._training.close()

    # The rest is internal.

    def spec(self) -> RunSpec:
        """Return all that the run is made from, once its envs are found and its settings pass."""
        for env in (self._env, self._eval_env):
            if isinstance(env, str):
                # A misspelt id is likelier than a bad setting, and may be its cause.
                find_source(env, self._options.gym_packages)
        settings, _ = self.read_hyperparameters()
        spec = self._spec_with(settings)
        check_for_ranks(spec)
        return spec

    @property
    def is_for_ray(self) -> bool:
        """Whether it has one run, whose ranks are to be Ray's tasks."""
        is_one_run = not self._tuning.optimize_hyperparameters
        return is_one_run and self._tuning.ray is not None and self._options.ranks is not None

    def train_on_ray(self, stop_request: StopRequest) -> Path:
        """Carry out the run on Ray, until its end or a signal, and return its folder."""
        self._tuning.model_copy(update={"ray": None, "cpus_per_run": None}).require_unused()
        spec = self.spec()
        from touchline.studies.runners.ranks_on_ray import start_on_ray

        return start_on_ray(spec, self.callbacks, self._tuning, stop_request)

    def tune(self, stop_request: StopRequest) -> "Tuned | None":
        """Carry out the search. One that is stopped before a trial has finished gives None."""
        return self._search().run(stop_request)

    def dry_run(self) -> str:
        """Make all the checks that need no running env, and return the settings as a file."""
        spec = self.spec()
        from touchline.runs.assembly.checks import check_before_starting
        from touchline.runs.warm_start import with_warm_start

        if self._tuning.optimize_hyperparameters:
            self._search()  # which leaves the device to be checked where the trials run
        else:
            check_before_starting(spec, self.callbacks)
            self._tuning.require_unused()
        settings = with_warm_start(spec)[0].settings
        origin = " ".join(settings.origin.split())  # a path's line break would end the comment
        return f"# From {origin}\n{settings.to_yaml(spec.recipe().name)}"

    def training(self, model: "Model | None" = None) -> "Training":
        """Return the run that is set up. If a model is given, it must be that run's."""
        if self._training is None or model not in (None, self._training.model):
            raise InputError(
                "Call this manager's setup_experiment() first, "
                "and pass on the model that it returns."
            )
        return self._training

    def _resolve(self) -> ResolvedSettings:
        env_id = self._env if isinstance(self._env, str) else EnvRecipe(self._env).name
        source = self._source
        entry = find_entry(self._algo, env_id, self._family(), source.conf_file, source.preset)
        per_team.admit_algorithms(entry.values | self._overrides, admit)
        settings = resolve(self._algo, entry, self._overrides)
        if self._tuning.trial_id is not None:
            from touchline.studies.tuning.study import trial_values

            values = trial_values(self._spec_with(settings), self._tuning, self._overrides)
            settings = resolve(self._algo, entry, values)
        if self._options.save_replay_buffer and not settings.has_replay:
            raise InputError(f"{self._algo} has no replay buffer to save.")
        return settings

    def _spec_with(self, settings: ResolvedSettings) -> RunSpec:
        return RunSpec(
            self._algo, self._env, settings, self._options, self._eval_env, self._trained_model
        )

    def _search(self) -> "Tuning":
        spec = self.spec()
        from touchline.studies.tuning.search import Tuning

        return Tuning(spec, self._tuning, self.callbacks, self._has_seed, list(self._overrides))

    def _family(self) -> Family | None:
        if not isinstance(self._env, str):
            return None
        try:
            return family_of(self._env, self._options.gym_packages)
        except InputError:
            return None  # reported when the env is made
